//! A rule's status, cut to what the API server will store.

use chrono::SubsecRound;

use super::books::Book;
use crate::{gate, model::*};

/// etcd stores 1.5 MiB. The rest is left for the spec and other metadata.
pub const SIZE_BUDGET: usize = 1_400_000;

pub fn build(book: &Book, cluster: &Cluster, budget: usize, now: Time) -> RuleStatus {
    let (rule, now) = (&*book.rule, now.trunc_subsecs(0));
    let mut status = RuleStatus { observed_generation: Some(rule.generation.max(1)), ..RuleStatus::default() };
    let annotations: usize = rule.annotations.iter().map(|(key, value)| 2 * key.len() + value.len()).sum();
    let mut room = Room(budget.saturating_sub(2 * annotations));

    if rule.spec.dry_run {
        status.dry_run_results = Some(dry_run_results(rule, cluster, now));
    } else {
        status.failed_nodes = failures(book, cluster, now);
        room.limit_to(budget / 4, |room| {
            room.fit(&mut status.failed_nodes, |f| {
                220 + 2 * f.node_name.len() + f.message.as_ref().map_or(0, |m| m.len())
            });
        });
    }
    // A dry run lists only the nodes that still carry its taint from when it enforced: deleting it releases them.
    let listed = |node: &&Node| book.remembers(node) || !rule.spec.dry_run && rule.selects(node);
    let mut nodes: Vec<&Node> = cluster.nodes.values().map(|node| &**node).filter(listed).collect();
    let failed = |node: &Node| rule.defect.is_some() || book.failed.contains_key(&node.name);
    nodes.sort_by_cached_key(|node| (!failed(node), node.taint(&rule.spec.taint).is_none()));

    if !rule.spec.dry_run {
        let applied = nodes.iter().filter(|node| !failed(node) && rule.selects(node));
        status.applied_nodes = applied.map(|node| node.name.clone()).collect();
        room.limit_to(budget / 2, |room| room.fit(&mut status.applied_nodes, |name| 14 + 2 * name.len()));
        status.applied_nodes.sort();
    }
    let per_node: usize = 250 + rule.spec.conditions.iter().map(|need| 200 + 2 * need.kind.len()).sum::<usize>();
    room.fit(&mut nodes, |node| per_node + 2 * node.name.len());
    nodes.sort_by_key(|node| &node.name);
    status.node_evaluations = nodes.into_iter().map(|node| evaluation(rule, node, now)).collect();
    status
}

/// Bytes left. Each entry is charged twice over, since the server names it again in `managedFields`.
struct Room(usize);

impl Room {
    /// Keeps the leading entries that fit.
    fn fit<T>(&mut self, entries: &mut Vec<T>, size: impl Fn(&T) -> usize) {
        let fits = |entry: &&T| self.0.checked_sub(size(entry)).map(|left| self.0 = left).is_some();
        let kept = entries.iter().take(STATUS_LIST_LIMIT).take_while(fits).count();
        entries.truncate(kept);
    }

    fn limit_to(&mut self, most: usize, spend: impl FnOnce(&mut Room)) {
        let mut share = Room(self.0.min(most));
        self.0 -= share.0;
        spend(&mut share);
        self.0 += share.0;
    }
}

fn failures(book: &Book, cluster: &Cluster, now: Time) -> Vec<NodeFailure> {
    let failure = |name: &Str, reason: &Str, message: &Str| NodeFailure {
        node_name: name.clone(),
        reason: Some(reason.clone()),
        message: Some(message.clone()),
        last_evaluation_time: now,
    };
    let Some(defect) = &book.rule.defect else {
        return book.failed.iter().map(|(name, (reason, message))| failure(name, reason, message)).collect();
    };
    let (reason, message) = (Str::from("EvaluationError"), Str::from(clip(&defect.to_string(), 512)));
    let meant = book.rule.spec.node_selector.well_formed_part();
    let nodes = cluster.nodes.values().filter(|node| meant.matches(&node.labels));
    nodes.map(|node| failure(&node.name, &reason, &message)).collect()
}

fn evaluation(rule: &Rule, node: &Node, now: Time) -> NodeEvaluation {
    let results = gate::checks(rule, node, now).map(|check| {
        // The schema has three words; an absent, stale or misspelt condition is Unknown.
        let reported = check.condition.map(|condition| &condition.status);
        let current = reported.filter(|status| !check.stale && !matches!(status, Status::Other(_)));
        ConditionResult {
            kind: check.need.kind.clone(),
            current_status: current.cloned().unwrap_or(Status::Unknown),
            required_status: check.need.required_status.clone(),
            default_status: check.need.default_status.clone(),
        }
    });
    NodeEvaluation {
        node_name: node.name.clone(),
        condition_results: results.collect(),
        taint_status: if node.taint(&rule.spec.taint).is_some() { TaintStatus::Present } else { TaintStatus::Absent },
        last_evaluation_time: now,
    }
}

fn dry_run_results(rule: &Rule, cluster: &Cluster, now: Time) -> DryRunResults {
    let outcome = gate::outcome(cluster, rule, now);
    let selected = || cluster.nodes.values().filter(|node| rule.selects(node));
    let risky = selected().filter(|node| gate::checks(rule, node, now).any(|check| check.condition.is_none())).count();
    let (affected, add, remove) = (selected().count(), outcome.to_add.len(), outcome.to_remove.len());
    let mut summary = format!("Of {} selected, it would hold {add} and release {remove}", count(affected, "node"));
    if !outcome.spared.is_empty() {
        summary += &format!("; {MAX_HELD} would spare {}", outcome.spared.len());
    }
    if risky > 0 {
        summary += &format!("; a condition is absent on {risky}");
    }
    if let Some(defect) = &rule.defect {
        summary += &format!("; {}", clip(&defect.to_string(), 512));
    }
    let number = |n: usize| i32::try_from(n).unwrap_or(i32::MAX);
    DryRunResults {
        affected_nodes: number(affected),
        taints_to_add: number(add),
        taints_to_remove: number(remove),
        risky_operations: number(risky),
        summary,
    }
}
