//! Rules that are not enforced. Some controllers hold no Lease that can be seen, so its absence alone proves nothing.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;
use foldhash::HashMap;

use crate::{
    analysis::{Finding, conditions::PATIENCE, kubectl::kubectl},
    gate::{Plan, evaluate, plan_fleet, steady_since},
    model::{
        CONTESTED, Cluster, GUEST_PREFIX, Kind, Lease, Node, Remark, Rule, Severity, Time, Tone, after, age, count,
        some_of,
    },
};

/// How long a controller that holds the Lease may take over a change, with a whole fleet to write to.
const BUSY: TimeDelta = TimeDelta::seconds(60);
/// How long to wait for a controller of which there is no sign.
const UNSEEN: TimeDelta = TimeDelta::seconds(5);

/// Taints that should have changed and have not: the server refuses the write, another writer undoes it, or nobody tries.
pub fn undone(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let rules: Vec<_> = cluster.rules.values().cloned().collect();
    let mut plans = plan_fleet(cluster, &rules, now);
    let mut found = Vec::new();
    for rule in rules.iter().filter(|rule| !rule.record.failed.is_empty()) {
        let failures: HashMap<_, _> = rule.record.failed.iter().map(|failure| (&failure.node_name, failure)).collect();
        let is_listed = |(node, plan): &mut (Arc<Node>, Plan)| {
            failures.contains_key(&node.name) && plan.rules().any(|other| other.name == rule.name)
        };
        let (contested, refused): (Vec<_>, Vec<_>) = plans
            .extract_if(.., is_listed)
            .map(|(node, _)| node.name.clone())
            .partition(|name| failures[name].reason.as_deref() == Some(CONTESTED));
        if let Some(first) = refused.first() {
            let message = format!("the controller cannot write to {first}: {}", failures[first].cause());
            let fix = Some(kubectl(["get", "validatingadmissionpolicies,validatingwebhookconfigurations"]));
            let finding = Finding::new("write-failed", Severity::Error, message);
            found.push(Finding { rule: Some(rule.name.clone()), nodes: refused, fix, ..finding });
        }
        if let Some(first) = contested.first() {
            let finding = Finding::new("contested-taint", Severity::Error, failures[first].cause());
            let note = "the controller tries less and less often; make that writer leave the taint to the rule";
            found.push(Finding {
                rule: Some(rule.name.clone()),
                details: vec![Remark::plain("note", note)],
                fix: Some(kubectl(["get", "node", first, "-o", "yaml", "--show-managed-fields"])),
                nodes: contested,
                ..finding
            });
        }
    }
    found.extend(not_enforced(cluster, &rules, plans, now));
    found
}

/// How to get a controller running.
pub fn enforcer_fix(cluster: &Cluster) -> String {
    let in_cluster =
        cluster.leases.values().find(|lease| !lease.holder.is_empty() && !lease.holder.starts_with(GUEST_PREFIX));
    in_cluster.map_or("nodegate --controller".into(), |lease| kubectl(["-n", &lease.namespace, "get", "pods"]))
}

fn not_enforced(cluster: &Cluster, rules: &[Arc<Rule>], plans: Vec<(Arc<Node>, Plan)>, now: Time) -> Option<Finding> {
    let saved = cluster.saved_at.is_some();
    // Files are not all saved at the same moment.
    let leader = cluster.live_lease(if saved { after(now, -PATIENCE) } else { now });
    let is_overdue = |rule: &Rule, node: &Node| {
        let seen = rule.seen_changed.max(node.seen.changed);
        let claimed = evaluate(rule, node, now).and_then(|verdict| {
            let wait = if verdict.met { rule.brakes.release_after } else { rule.brakes.hold_after };
            Some(after(steady_since(rule, node, verdict.met, now)?, wait.unwrap_or_default()))
        });
        // A controller counts waits and silences from what it saw, and it may have started a moment ago.
        let waits = [rule.brakes.hold_after, rule.brakes.release_after, rule.brakes.stale_after];
        let longest_wait = waits.into_iter().flatten().fold(TimeDelta::zero(), |sum, wait| sum + wait);
        let still_watching = |lease: &Lease| lease.acquired.is_some_and(|at| now < after(at, longest_wait));
        match leader {
            Some(lease) if !longest_wait.is_zero() && still_watching(lease) => false,
            Some(_) => seen.max(claimed).max(rule.created).is_none_or(|cause| now - cause >= BUSY),
            None if saved || !rule.has_finalizer() => seen.is_none_or(|cause| now - cause >= UNSEEN),
            None => seen.max(claimed).is_none_or(|cause| now - cause >= UNSEEN),
        }
    };
    let (mut idle, mut to_hold, mut to_release) = (BTreeSet::new(), vec![], vec![]);
    for (node, Plan { hold, release, .. }) in plans {
        for (rules, nodes) in [(hold, &mut to_hold), (release, &mut to_release)] {
            let overdue: Vec<_> = rules.into_iter().filter(|rule| is_overdue(rule, &node)).collect();
            nodes.extend(overdue.first().map(|_| node.name.clone()));
            idle.extend(overdue.into_iter().map(|rule| rule.name.clone()));
        }
    }
    let leases_read = if saved { !cluster.leases.is_empty() } else { cluster.feed(Kind::Leases).is_live() };
    if leader.is_none() && leases_read {
        let settled = |rule: &Rule| rule.seen_changed.is_none_or(|changed| now - changed >= UNSEEN);
        let untouched = |rule: &Rule| !rule.has_finalizer() && rule.record.observed_generation.is_none();
        let abandoned = rules.iter().filter(|rule| !rule.spec.dry_run && settled(rule));
        let abandoned = abandoned.filter(|rule| !cluster.leases.is_empty() || untouched(rule));
        idle.extend(abandoned.map(|rule| rule.name.clone()));
    }
    let first = idle.first()?;

    let lease = match (leader, cluster.leases.values().next()) {
        (Some(lease), _) => format!("{} holds it in {}, and is not keeping up", lease.holder_name(), lease.namespace),
        (None, Some(lease)) if lease.holder.is_empty() => format!("it was given up in {}", lease.namespace),
        (None, Some(lease)) => {
            let when = lease.renewed.map_or("never".into(), |at| format!("{} ago", age(now - at)));
            format!("{} last renewed it {when}", lease.holder_name())
        }
        (None, None) if leases_read => "there is none in any namespace".into(),
        (None, None) => "not read".into(),
    };
    let mut details = vec![Remark::plain("lease", lease)];
    for (nodes, state) in
        [(&to_release, "still held, though no rule wants it"), (&to_hold, "still open, though they fail")]
    {
        details.extend(
            nodes.first().map(|_| Remark::new("overdue", format!("{state}: {}", some_of(nodes, 4)), Tone::Bad)),
        );
    }
    let nodes: Vec<_> = to_hold.into_iter().chain(to_release).collect::<BTreeSet<_>>().into_iter().collect();
    let (severity, sign) = match nodes.len() {
        0 => (Severity::Warning, "no controller holds the Lease".to_owned()),
        overdue => (Severity::Error, format!("the taints of {} are overdue", count(overdue, "node"))),
    };
    Some(Finding {
        rule: (idle.len() == 1).then(|| first.clone()),
        nodes,
        details,
        fix: Some(enforcer_fix(cluster)),
        ..Finding::new("not-enforced", severity, format!("nobody is enforcing {}: {sign}", some_of(&idle, 4)))
    })
}
