//! What a validating webhook says of a rule, among the rules that are already there.

use super::{Flaw, Problem, ProblemKind, Refuser, overlap::contradiction, semantics};
use crate::model::{Effect, REPLACES, Rule, Severity};

/// Errors refuse the write; the rest are warnings for the writer.
///
/// `existing` may include the stored version of `rule`, which makes this an update. The spec of a stored rule cannot
/// be changed, so only an update that starts to enforce it can be refused: finalizers and brakes must stay writable.
pub fn admission<'a>(rule: &Rule, existing: impl Iterator<Item = &'a Rule>) -> Vec<Problem> {
    if rule.deleting {
        return vec![];
    }
    let (namesakes, others): (Vec<_>, Vec<_>) = existing.partition(|other| other.name == rule.name);
    let stored = namesakes.into_iter().find(|stored| stored.uid == rule.uid);
    let mut problems = semantics::check(rule);
    problems.extend(others.into_iter().filter_map(|other| conflict(rule, other)));
    if rule.spec.taint.effect == Effect::NoExecute
        && !problems.iter().any(|problem| problem.kind() == ProblemKind::NoExecute)
    {
        problems.push(Problem::warning(Flaw::NoExecute { unbraked: false }).field("spec.taint.effect"));
    }
    for problem in &mut problems {
        let refuses = match (problem.refused_by, stored) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(_), Some(stored)) => {
                stored.spec.dry_run && !rule.spec.dry_run && problem.kind() != ProblemKind::BootstrapConflict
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
    let dry_run = rule.spec.dry_run || other.spec.dry_run;
    let flaw = Flaw::Conflict { rule: other.name.clone(), dry_run };
    let problem = if dry_run { Problem::warning(flaw) } else { Problem::error(flaw).refused_by(Refuser::Webhook) };
    Some(problem.field("spec.taint.key"))
}
