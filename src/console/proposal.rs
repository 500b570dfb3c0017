//! What the console does only after showing it and asking.

use std::sync::Arc;

use crate::{
    analysis::{Edit, EnforcedBy},
    model::{Cluster, Kind, Node, Rule, Time, age, some_of},
    ops::{Preview, Write},
    report::Tone,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Proposal {
    Write(Write),
    Probe(Arc<Node>),
    Host,
    Leave { to: Departure, enforcing: bool, writing: bool },
}

// With this, two `Arc`s of one proposal compare by address, not node by node.
impl Eq for Proposal {}

impl From<Write> for Proposal {
    fn from(write: Write) -> Self {
        Self::Write(write)
    }
}

/// A way to stop hosting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Departure {
    Watch,
    Quit,
    Suspend,
    Context(String),
}

impl Proposal {
    pub fn title(&self) -> String {
        match self {
            Self::Write(write) => write.title(),
            Self::Probe(node) => format!("Probe as {}?", node.name),
            Self::Host => "Enforce the rules from this console?".into(),
            Self::Leave { to: Departure::Watch, .. } => "Stop enforcing?".into(),
            Self::Leave { to: Departure::Quit, .. } => "Quit?".into(),
            Self::Leave { to: Departure::Suspend, .. } => "Suspend?".into(),
            Self::Leave { to: Departure::Context(name), .. } => format!("Switch to {name}?"),
        }
    }

    pub fn rule_to_enforce(&self) -> Option<&Arc<Rule>> {
        if let Self::Write(Write::Enforce(rule)) = self { Some(rule) } else { None }
    }

    /// The one choice that the dialog offers, and whether it is taken.
    pub fn option(&self) -> Option<(&'static str, bool)> {
        if let Self::Write(write) = self { write.option() } else { None }
    }

    pub fn switch_option(&mut self) {
        if let Self::Write(write) = self {
            write.switch_option();
        }
    }

    pub fn preview(&self, cluster: &Cluster, now: Time) -> Preview {
        match self {
            Self::Write(write) => write.preview(cluster, now),
            Self::Probe(node) => {
                let mut preview = Preview::of(cluster, &[], &[Kind::Nodes], now);
                let text =
                    format!("Asks the server, as node {}, for a dry run that sets a protected label.", node.name);
                preview.say("", text + " Nothing is stored, but the attempt shows in the audit log.", Tone::Plain);
                preview
            }
            Self::Host => hosting(cluster, now),
            Self::Leave { to, enforcing, writing } => {
                let mut preview = Preview::default();
                if *enforcing {
                    let rules = cluster.rules.values().filter(|rule| rule.is_enforcing()).map(|rule| &rule.name);
                    let until = if *to == Departure::Suspend { "you come back or another" } else { "another" };
                    preview.say("rules", some_of(rules, Preview::NAMES_SHOWN), Tone::Warning);
                    let text = format!(
                        "This console is their enforcer. Until {until} takes over, held nodes stay held and failing nodes stay open."
                    );
                    preview.say("", text, Tone::Plain);
                }
                if *writing {
                    preview.say("writes", "A change that you confirmed has not finished yet.", Tone::Warning);
                }
                preview
            }
        }
    }
}

fn hosting(cluster: &Cluster, now: Time) -> Preview {
    let mut preview = Preview::of(cluster, &[Edit::StartController], &[Kind::Nodes, Kind::Rules], now);
    match EnforcedBy::of(cluster, now) {
        EnforcedBy::Holder(lease) => {
            let text = format!("{} holds the Lease; this console stands by until it lets go", lease.holder_name());
            preview.say("enforcer", text, Tone::Plain);
        }
        EnforcedBy::Unseen(manager, at) => {
            let text = format!(
                "{manager} wrote a rule's status {} ago and holds no Lease that you can see; if it still runs, two \
                 controllers will act at once",
                age(now - at)
            );
            preview.say("danger", text, Tone::Bad);
        }
        EnforcedBy::Unknown => preview.say("enforcer", "unknown: the Leases cannot be read", Tone::Warning),
        EnforcedBy::Nobody => preview.say("enforcer", "nobody is enforcing the rules", Tone::Warning),
    }
    let impact = preview.impact.clone();
    preview.name("holds", impact.held(), Tone::Warning);
    preview.name("releases", impact.released(), Tone::Good);
    preview.remarks.extend(impact.pod_remarks());
    preview.say("", "Enforcement lasts while this console runs.", Tone::Quiet);
    preview
}
