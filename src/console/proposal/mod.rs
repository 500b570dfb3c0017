//! What the console does only after showing it and asking.

mod perform;
mod preview;

use std::sync::Arc;

use chrono::TimeDelta;
pub use perform::Outcome;
pub use preview::Preview;

use crate::model::{Node, Rule, Str, Taint, count};

/// Each holds its objects as the user saw them.
#[derive(Clone, Debug, PartialEq)]
pub enum Proposal {
    Enforce(Arc<Rule>),
    DryRun {
        rule: Arc<Rule>,
        lift: bool,
    },
    Delete(Arc<Rule>),
    /// With the warnings from the server's own dry run.
    Create(Arc<Rule>, Vec<String>),
    /// Only what can be patched differs.
    Amend {
        old: Arc<Rule>,
        new: Arc<Rule>,
    },
    Replace {
        old: Arc<Rule>,
        new: Arc<Rule>,
        regate: bool,
    },
    Resume(Arc<Rule>),
    /// Each rule with its nodes. A span of zero ends their exemptions.
    Exempt(Vec<(Arc<Rule>, Vec<Str>)>, TimeDelta),
    Cordon(Vec<Arc<Node>>, bool),
    RemoveTaints(Vec<(Arc<Node>, Vec<Taint>)>),
    RemoveLabel(Vec<Arc<Node>>, Str),
    Vouch(Vec<Arc<Node>>, Str),
    InstallCrd,
    Probe(Arc<Node>),
    Host,
    Leave {
        to: Departure,
        enforcing: bool,
        writing: bool,
    },
}

// With this, two `Arc`s of one proposal compare by address, not node by node.
impl Eq for Proposal {}

/// Exactly, as it was typed.
fn span_text(span: TimeDelta) -> String {
    humantime::format_duration(span.to_std().unwrap_or_default()).to_string()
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
        let nodes = |nodes: &[Arc<Node>]| match nodes {
            [only] => only.name.to_string(),
            _ => count(nodes.len(), "node"),
        };
        match self {
            Self::Enforce(rule) => format!("Enforce {}?", rule.name),
            Self::DryRun { rule, .. } => format!("Make {} a dry run?", rule.name),
            Self::Delete(rule) => format!("Delete {}?", rule.name),
            Self::Create(rule, _) => format!("Create {} as a dry run?", rule.name),
            Self::Amend { old, .. } => format!("Change {}?", old.name),
            Self::Replace { old, .. } => format!("Replace {}?", old.name),
            Self::Resume(twin) => format!("Finish the replacement that {} began?", twin.name),
            Self::Exempt(_, span) if span.is_zero() => "End the exemption?".into(),
            Self::Exempt(_, span) => format!("Exempt for {}?", span_text(*span)),
            Self::Cordon(all, on) => format!("{} {}?", if *on { "Cordon" } else { "Uncordon" }, nodes(all)),
            Self::RemoveTaints(_) => "Remove orphan taints?".into(),
            Self::RemoveLabel(all, _) => format!("Remove a label from {}?", nodes(all)),
            Self::Vouch(all, _) => format!("Vouch for a label on {}?", nodes(all)),
            Self::InstallCrd => "Install the CRD?".into(),
            Self::Probe(node) => format!("Probe as {}?", node.name),
            Self::Host => "Enforce the rules from this console?".into(),
            Self::Leave { to: Departure::Watch, .. } => "Stop enforcing?".into(),
            Self::Leave { to: Departure::Quit, .. } => "Quit?".into(),
            Self::Leave { to: Departure::Suspend, .. } => "Suspend?".into(),
            Self::Leave { to: Departure::Context(name), .. } => format!("Switch to {name}?"),
        }
    }

    /// The one choice that the dialog offers, and whether it is taken.
    pub fn option(&self) -> Option<(&'static str, bool)> {
        match self {
            Self::DryRun { lift, .. } => Some(("lift its taints too", *lift)),
            Self::Replace { regate, new, .. } if new.spec.enforcement_mode == crate::model::Mode::BootstrapOnly => {
                Some(("gate the nodes that finished bootstrap again", *regate))
            }
            _ => None,
        }
    }

    pub fn switch_option(&mut self) {
        if self.option().is_some()
            && let Self::DryRun { lift: taken, .. } | Self::Replace { regate: taken, .. } = self
        {
            *taken = !*taken;
        }
    }

    /// The rules that must be as they were seen.
    fn seen_rules(&self) -> Vec<&Arc<Rule>> {
        match self {
            Self::Enforce(rule) | Self::DryRun { rule, .. } | Self::Delete(rule) | Self::Resume(rule) => vec![rule],
            Self::Amend { old, .. } | Self::Replace { old, .. } => vec![old],
            Self::Exempt(rules, _) => rules.iter().map(|(rule, _)| rule).collect(),
            _ => vec![],
        }
    }

    /// The rule that will be enforcing afterwards, whose progress is then shown.
    pub fn rolls_out(&self) -> Option<&Arc<Rule>> {
        match self {
            Self::Enforce(rule) => Some(rule),
            Self::Amend { new, .. } if !new.spec.dry_run => Some(new),
            // A dry run that is replaced stays one.
            Self::Replace { old, new, .. } if !old.spec.dry_run && !new.spec.dry_run => Some(new),
            _ => None,
        }
    }
}
