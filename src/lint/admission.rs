//! What a validating webhook says of a rule, among the rules that are already there.

use super::{Problem, Refuser, overlap::contradiction, sense};
use crate::model::{Effect, REPLACES, Rule, Severity};

/// Errors refuse the write; the rest are warnings for the writer.
///
/// `existing` may include the stored version of `rule`, which makes this an update. The spec of a stored rule cannot
/// be mended, so only an update that starts to enforce it can be refused: finalizers and brakes must stay writable.
pub fn admission<'a>(rule: &Rule, existing: impl Iterator<Item = &'a Rule>) -> Vec<Problem> {
    if rule.deleting {
        return vec![];
    }
    let (namesakes, others): (Vec<_>, Vec<_>) = existing.partition(|other| other.name == rule.name);
    let stored = namesakes.into_iter().find(|stored| stored.uid == rule.uid);
    let mut problems = sense::check(rule);
    problems.extend(others.into_iter().filter_map(|other| conflict(rule, other)));
    if rule.spec.taint.effect == Effect::NoExecute && !problems.iter().any(|problem| problem.kind == "no-execute") {
        let message = "NoExecute evicts the running pods of a held node, unless they tolerate the taint";
        problems.push(Problem::warning("no-execute", message).field("spec.taint.effect"));
    }
    for problem in &mut problems {
        let refuses = match (problem.refused_by, stored) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(_), Some(stored)) => {
                stored.spec.dry_run && !rule.spec.dry_run && problem.kind != "bootstrap-conflict"
            }
        };
        problem.severity = if refuses { Severity::Error } else { problem.severity.min(Severity::Warning) };
    }
    problems
}

/// Whether the two could both want a say on one taint of one node.
pub(super) fn conflict(rule: &Rule, other: &Rule) -> Option<Problem> {
    let replaces = |new: &Rule, old: &Rule| new.annotations.get(REPLACES) == Some(&old.name);
    if !rule.spec.taint.same_as(&other.spec.taint)
        || other.deleting
        || replaces(rule, other)
        || replaces(other, rule)
        || contradiction(&[&rule.spec.node_selector, &other.spec.node_selector]).is_some()
    {
        return None;
    }
    let message = format!("the rule {} has the same taint key and effect, and may select the same nodes", other.name);
    let problem = if rule.spec.dry_run || other.spec.dry_run {
        Problem::warning("conflict", message).mend("only one of the two can be enforced")
    } else {
        let mend = "use another key, or selectors that exclude each other";
        Problem::error("conflict", message).mend(mend).refused_by(Refuser::Webhook)
    };
    Some(problem.field("spec.taint.key"))
}
