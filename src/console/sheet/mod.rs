//! The text of pages, previews and the detail pane.

pub mod help;
mod lists;
mod objects;
mod scroll;
mod wrap;

use std::sync::Arc;

pub use lists::log;
pub use scroll::Scroll;
pub use wrap::{Wrapped, wrap};

use super::item::Item;
use crate::{
    analysis::{Remedy, Scenario},
    cluster::LogSource,
    lint::Problem,
    model::{Cluster, Key, Kind, Regarding, Rule, Str, Time, printable},
    report::{Destination, FindingReport, Link, Listing, Remark, Tone, fix_remarks, remarks_text},
};

/// A sheet names this many nodes. The Nodes view lists the rest.
pub const NAMES_SHOWN: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub enum Topic {
    Detail(Item),
    /// Of a node, a rule or a pod.
    Yaml(Item),
    /// Of a rule.
    BlastRadius(Item, Scenario),
    Draft(Arc<Rule>, Scenario),
    /// The node that a probe acts as.
    Guards {
        probe: Option<Item>,
    },
    Help,
    /// What a count stands for.
    List(Arc<Listing>),
    /// If these nodes go. The text says which they are.
    Loss(String, Arc<[Str]>),
    Events(Regarding),
    /// With no source, the one that says most.
    Log(Key, Option<LogSource>),
}

impl From<Link> for Topic {
    fn from(link: Link) -> Self {
        match link {
            Link::Node(name) => Self::Detail(Item::Node(name)),
            Link::Pod(key) => Self::Detail(Item::Pod(key)),
            Link::List(listing) => Self::List(listing),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sheet {
    pub title: String,
    pub remarks: Vec<Remark>,
    /// What the copy key takes, and what to call it.
    pub copy: Option<(&'static str, String)>,
    pub is_yaml: bool,
    pub has_fix: bool,
    /// The fix, if it is one safe write.
    pub remedy: Option<Remedy>,
    /// The pod whose log is likeliest to say more.
    pub suspect: Option<Key>,
    /// Of a log: all that its pod has.
    pub log_sources: Vec<LogSource>,
    /// For the editor to mark at their lines.
    pub doubts: Vec<Problem>,
}

impl Sheet {
    pub fn new(title: impl Into<String>, remarks: Vec<Remark>) -> Self {
        Self { title: title.into(), remarks, ..Self::default() }
    }

    pub fn note(title: impl Into<String>, text: impl Into<String>, tone: Tone) -> Self {
        Self::new(title, vec![Remark::new("", text, tone)])
    }

    pub fn yaml(title: impl Into<String>, object: &serde_json::Value) -> Self {
        let text = serde_saphyr::to_string(object).unwrap_or_else(|_| format!("{object:#}"));
        let remarks = text.lines().map(|line| Remark::plain("", line)).collect();
        Self { is_yaml: true, ..Self::new(title, remarks) }.copying_lines("the YAML", text)
    }

    /// One line, whatever is in it: a line break would run what follows it when pasted in a shell.
    pub fn copying(self, what: &'static str, text: impl AsRef<str>) -> Self {
        self.copying_lines(what, printable(text.as_ref()))
    }

    pub fn copying_lines(self, what: &'static str, text: impl Into<String>) -> Self {
        Self { copy: Some((what, text.into())), ..self }
    }

    pub fn copying_remarks(self, what: &'static str, remarks: &[Remark]) -> Self {
        self.copying_lines(what, remarks_text(remarks, ""))
    }

    /// Adds a fix, if there is one. It is then what gets copied.
    pub fn with_fix(mut self, fix: Option<&str>) -> Self {
        let Some(fix) = fix else { return self };
        self.remarks.extend(fix_remarks(fix));
        Self { has_fix: true, ..self }.copying_lines("the fix", fix)
    }

    /// With the flags that take its commands to the cluster on screen.
    pub fn addressed(mut self, destination: &Destination) -> Self {
        destination.address_remarks(&mut self.remarks);
        if let (true, Some((_, fix))) = (self.has_fix, &mut self.copy) {
            destination.address(fix);
        }
        self
    }
}

impl Topic {
    pub fn item(&self) -> Option<&Item> {
        match self {
            Self::Detail(item) | Self::Yaml(item) | Self::BlastRadius(item, _) => Some(item),
            _ => None,
        }
    }

    /// Whether its sheet comes from [`Topic::compute`].
    pub fn is_computed(&self) -> bool {
        match self {
            Self::Detail(item) => item.is_object(),
            Self::BlastRadius(..) | Self::Draft(..) | Self::List(_) | Self::Loss(..) | Self::Events(_) => true,
            Self::Yaml(_) | Self::Guards { .. } | Self::Help | Self::Log(..) => false,
        }
    }

    pub fn compute(&self, cluster: &Cluster, now: Time) -> Sheet {
        let sheet = match self {
            Self::Detail(Item::Node(name)) => cluster.nodes.get(name).map(|node| objects::node(cluster, node, now)),
            Self::Detail(Item::Rule(name)) => cluster.rules.get(name).map(|rule| objects::rule(cluster, rule, now)),
            Self::Detail(Item::Pod(key)) => cluster.pods.get(key).map(|pod| objects::pod(cluster, pod, now)),
            Self::List(listing) => Some(lists::list(cluster, listing, now)),
            Self::Events(regarding) => Some(lists::events(cluster, regarding, now)),
            Self::Loss(which, nodes) => Some(objects::loss(cluster, which, nodes, now)),
            Self::BlastRadius(Item::Rule(name), scenario) => {
                cluster.rules.get(name).map(|rule| objects::blast_radius(cluster, rule, *scenario, now))
            }
            Self::Draft(..) if !cluster.feed(Kind::Nodes).listed => {
                Some(Sheet::note("Preview", "The nodes have not been read, so there is no preview.", Tone::Warning))
            }
            Self::Draft(rule, scenario) => Some(objects::blast_radius(cluster, rule, *scenario, now)),
            _ => None,
        };
        sheet.unwrap_or_else(gone)
    }
}

pub fn gone() -> Sheet {
    Sheet::note("Gone", "This is no longer in the cluster.", Tone::Quiet)
}

pub fn finding(finding: &FindingReport, now: Time) -> Sheet {
    let about = finding.rule.as_ref().or(finding.label.as_ref()).map_or(finding.kind().name(), |name| name);
    let mut remarks = vec![Remark::new(finding.severity.to_string(), &finding.message, finding.severity.into())];
    remarks.extend(finding.remarks(now));
    let sheet = Sheet { remedy: finding.remedy.clone(), ..Sheet::new(format!("Why: {about}"), remarks) };
    sheet.copying("the finding", &finding.message).with_fix(finding.fix.as_deref())
}
