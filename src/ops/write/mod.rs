//! The writes that are carried out only after a person has seen what they would do.

mod perform;
mod preview;
mod remedy;

use std::sync::Arc;

use chrono::TimeDelta;
pub use perform::Outcome;
pub use preview::Preview;

use crate::{
    analysis::{Edit, Remedy},
    model::{Mode, Node, REPLACES, Rule, RuleSpec, Str, Taint, Time, after, count},
};

/// Each holds its objects as the user saw them.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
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
    /// Refused unless a finding still calls for it.
    Remedy(Remedy),
}

/// Exactly, as it was typed.
fn span_text(span: TimeDelta) -> String {
    humantime::format_duration(span.to_std().unwrap_or_default()).to_string()
}

impl Write {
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
            Self::Remedy(own) => remedy::title(own),
        }
    }

    /// The one choice that the dialog offers, and whether it is taken.
    pub fn option(&self) -> Option<(&'static str, bool)> {
        match self {
            Self::DryRun { lift, .. } => Some(("lift its taints too", *lift)),
            Self::Replace { regate, new, .. } if new.spec.enforcement_mode == Mode::BootstrapOnly => {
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

    /// What it does to the cluster. Its preview, and so every check for danger, comes from these.
    pub fn edits(&self, now: Time) -> Vec<Edit> {
        let on_each = |nodes: &[Arc<Node>], edit: &dyn Fn(Str) -> Edit| {
            nodes.iter().map(|node| edit(node.name.clone())).collect()
        };
        let with_dry_run =
            |rule: &Rule, dry_run| Arc::new(Rule { spec: RuleSpec { dry_run, ..rule.spec.clone() }, ..rule.clone() });
        match self {
            Self::Enforce(rule) => vec![Edit::PutRule(with_dry_run(rule, false))],
            Self::DryRun { rule, lift: false } | Self::Create(rule, _) => vec![Edit::PutRule(with_dry_run(rule, true))],
            // Nodes fare the same whether the rule stays as a dry run or goes.
            Self::DryRun { rule, lift: true } | Self::Delete(rule) => vec![Edit::DeleteRule(rule.name.clone())],
            Self::Amend { new, .. } => vec![Edit::PutRule(new.clone())],
            Self::Replace { old, new, regate } => {
                vec![Edit::ReplaceRule {
                    old: old.name.clone(),
                    new: with_dry_run(new, old.spec.dry_run),
                    regate: *regate,
                }]
            }
            // The twin is enforcing already, and what is left is to take the old rule away.
            Self::Resume(twin) => twin.annotations.get(REPLACES).cloned().map(Edit::DeleteRule).into_iter().collect(),
            Self::Exempt(rules, span) => {
                let pairs = rules.iter().flat_map(|(rule, nodes)| nodes.iter().map(move |node| (rule, node)));
                let until = after(now, *span);
                pairs.map(|(rule, node)| Edit::Exempt { rule: rule.name.clone(), node: node.clone(), until }).collect()
            }
            Self::Cordon(nodes, on) => on_each(nodes, &|node| Edit::Cordon { node, on: *on }),
            Self::RemoveTaints(nodes) => nodes
                .iter()
                .map(|(node, taints)| Edit::RemoveTaints { node: node.name.clone(), taints: taints.clone() })
                .collect(),
            Self::RemoveLabel(nodes, key) => on_each(nodes, &|node| Edit::RemoveKey { node, key: key.clone() }),
            Self::Remedy(own) => remedy::edits(own),
            Self::Vouch(..) | Self::InstallCrd => vec![],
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
