//! A rule's status, cut to what the API server will store.

use chrono::SubsecRound;

use super::rule_state::RuleState;
use crate::{
    gate,
    model::{
        Cluster, ConditionResult, DryRunResults, MAX_HELD, Node, NodeEvaluation, NodeFailure, Rule, RuleStatus,
        STATUS_LIST_LIMIT, Status, Str, TaintStatus, Time, clip, count,
    },
};

/// etcd stores 1.5 MiB. The rest is left for the spec and other metadata.
pub const SIZE_BUDGET: usize = 1_400_000;

pub fn build(state: &RuleState, cluster: &Cluster, budget: usize, now: Time) -> RuleStatus {
    let rule = &*state.rule;
    let mut status = RuleStatus { observed_generation: Some(rule.generation.max(1)), ..RuleStatus::default() };
    let annotations: usize = rule.annotations.iter().map(|(key, value)| 2 * key.len() + value.len()).sum();
    let mut room = Room(budget.saturating_sub(2 * annotations));

    if rule.spec.dry_run {
        status.dry_run_results = Some(dry_run_results(rule, cluster, now));
    } else {
        status.failed_nodes = failures(state, cluster, now);
        room.limit_to(budget / 4, |room| {
            room.fit(&mut status.failed_nodes, |f| {
                220 + 2 * f.node_name.len() + f.message.as_ref().map_or(0, |m| m.len())
            });
        });
    }
    // A dry run lists only the nodes that still carry its taint from when it enforced: deleting it releases them.
    let listed = |node: &&Node| state.remembers(node) || !rule.spec.dry_run && rule.selects(node);
    let mut nodes: Vec<&Node> = cluster.nodes.values().map(|node| &**node).filter(listed).collect();
    let failed = |node: &Node| rule.defect.is_some() || state.failed.contains_key(&node.name);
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

fn failures(state: &RuleState, cluster: &Cluster, now: Time) -> Vec<NodeFailure> {
    let failure = |name: &Str, reason: &Str, message: &Str| NodeFailure {
        node_name: name.clone(),
        reason: Some(reason.clone()),
        message: Some(message.clone()),
        last_evaluation_time: now.trunc_subsecs(0),
    };
    let Some(defect) = &state.rule.defect else {
        return state.failed.iter().map(|(name, (reason, message))| failure(name, reason, message)).collect();
    };
    let (reason, message) = (Str::from("EvaluationError"), Str::from(clip(&defect.to_string(), 512)));
    let meant = state.rule.spec.node_selector.well_formed_part();
    let nodes = cluster.nodes.values().filter(|node| meant.matches(&node.labels));
    nodes.map(|node| failure(&node.name, &reason, &message)).collect()
}

fn evaluation(rule: &Rule, node: &Node, now: Time) -> NodeEvaluation {
    let results = gate::checks_by(gate::Basis::Observation, rule, node, now).map(|check| {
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
        last_evaluation_time: now.trunc_subsecs(0),
    }
}

fn dry_run_results(rule: &Rule, cluster: &Cluster, now: Time) -> DryRunResults {
    let outcome = gate::outcome(cluster, rule, now);
    let selected = || cluster.selected_by(rule);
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::rule_state::RuleStates, *};

    /// The status for `nodes` nodes, of which the last `held` are held and the `failed` before those have failed.
    fn status_of(nodes: usize, held: usize, failed: usize, name_length: usize, budget: usize) -> RuleStatus {
        let taint = json!({"key": "readiness.k8s.io/r", "effect": "NoSchedule"});
        let conditions = json!([{"type": "A", "requiredStatus": "True"}]);
        let spec =
            json!({"conditions": conditions, "taint": taint, "enforcementMode": "continuous", "nodeSelector": {}});
        let name = |number: usize| format!("{number:0name_length$}");
        let node = |number: usize| {
            let taints = Vec::from_iter((number >= nodes - held).then_some(&taint));
            serde_json::from_value(json!({"metadata": {"name": name(number)}, "spec": {"taints": taints}})).unwrap()
        };
        let mut cluster = Cluster::default();
        cluster.load::<Node>((0..nodes).map(node).collect());
        cluster.load::<Rule>(vec![serde_json::from_value(json!({"metadata": {"name": "r"}, "spec": spec})).unwrap()]);
        let mut rules = RuleStates::default();
        rules.follow(&cluster);
        let state = rules.iter_mut().next().unwrap();
        let failure = |number| (name(number).into(), ("AddTaintError".into(), "x".repeat(512).into()));
        state.failed = (nodes - held - failed..nodes - held).map(failure).collect();
        build(state, &cluster, budget, Time::UNIX_EPOCH)
    }

    #[test]
    fn a_status_fits_and_keeps_failed_and_held_nodes_first() {
        // Nodes, held, failed, name length and budget; then whether each list is whole.
        for (case @ (nodes, held, failed, name_length, budget), whole) in [
            ((0, 0, 0, 8, SIZE_BUDGET), [true, true, true]),
            ((2000, 100, 100, 40, SIZE_BUDGET), [true, true, true]),
            ((5000, 1000, 100, 40, SIZE_BUDGET), [true, true, false]),
            ((5200, 1000, 100, 8, SIZE_BUDGET), [true, false, false]),
            ((5000, 100, 100, 253, SIZE_BUDGET), [true, false, false]),
            ((1500, 100, 1000, 8, SIZE_BUDGET), [false, true, true]),
            ((500, 20, 5, 8, 50_000), [true, true, false]),
        ] {
            let status = status_of(nodes, held, failed, name_length, budget);
            let lengths = [status.failed_nodes.len(), status.applied_nodes.len(), status.node_evaluations.len()];
            assert_eq!([lengths[0] == failed, lengths[1] == nodes - failed, lengths[2] == nodes], whole, "{case:?}");
            assert!(lengths.iter().all(|length| *length <= STATUS_LIST_LIMIT), "{case:?}");
            assert!(serde_json::to_vec(&status).unwrap().len() < budget * 3 / 4, "{case:?}");
            let is_urgent =
                |entry: &&NodeEvaluation| entry.node_name.parse::<usize>().unwrap() >= nodes - held - failed;
            assert_eq!(status.node_evaluations.iter().filter(is_urgent).count(), held + failed, "{case:?}");
        }
    }
}
