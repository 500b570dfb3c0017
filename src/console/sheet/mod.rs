//! The text of pages, previews and the detail pane.

pub mod help;
mod objects;
mod wrap;

use std::sync::Arc;

pub use wrap::{Wrapped, wrap};

use super::item::Item;
use crate::{
    analysis::Scenario,
    lint::Problem,
    model::{Cluster, Kind, Rule, Time, printable},
    report::{self, FindingReport, Remark, Tone, fix_remarks},
};

/// A sheet names this many nodes. The Nodes view lists the rest.
const NAMES_SHOWN: usize = 12;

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
}

#[derive(Debug, Default, PartialEq)]
pub struct Sheet {
    pub title: String,
    pub remarks: Vec<Remark>,
    /// What the copy key takes, and what to call it.
    pub copy: Option<(&'static str, String)>,
    pub is_yaml: bool,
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

    /// Adds a fix, if there is one. It is then what gets copied.
    pub fn with_fix(mut self, fix: Option<&str>) -> Self {
        let Some(fix) = fix else { return self };
        self.remarks.extend(fix_remarks(fix));
        self.copying_lines("the fix", fix)
    }
}

impl Topic {
    pub fn item(&self) -> Option<&Item> {
        match self {
            Self::Detail(item) | Self::Yaml(item) | Self::BlastRadius(item, _) => Some(item),
            Self::Draft(..) | Self::Guards { .. } | Self::Help => None,
        }
    }

    /// Whether its sheet comes from [`Topic::compute`].
    pub fn is_computed(&self) -> bool {
        matches!(
            self,
            Self::Detail(Item::Node(_) | Item::Rule(_) | Item::Pod(_)) | Self::BlastRadius(..) | Self::Draft(..)
        )
    }

    pub fn compute(&self, cluster: &Cluster, now: Time) -> Sheet {
        let sheet = match self {
            Self::Detail(Item::Node(name)) => cluster.nodes.get(name).map(|node| objects::node(cluster, node, now)),
            Self::Detail(Item::Rule(name)) => cluster.rules.get(name).map(|rule| objects::rule(cluster, rule, now)),
            Self::Detail(Item::Pod(key)) => cluster.pods.get(key).map(|pod| {
                let why = report::why_pod(cluster, pod, now);
                let sheet = Sheet::new(format!("Why: pod {key}"), why.remarks);
                sheet.copying("the name", key.name.as_str()).with_fix(why.fix.as_deref())
            }),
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
    Sheet::new(format!("Why: {about}"), remarks)
        .copying("the finding", &finding.message)
        .with_fix(finding.fix.as_deref())
}
