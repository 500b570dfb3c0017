//! Nodes that are stuck or failing, and conditions that are stale or flapping.

use std::{cell::LazyCell, collections::BTreeMap};

use chrono::TimeDelta;
use foldhash::HashSet;

use super::names;
use crate::{
    analysis::{
        Finding,
        conditions::{PATIENCE, describe, flaps, is_new},
        kubectl::kubectl,
        likeness::Census,
        reporters::report_on,
    },
    gate::{checks, evaluate, held_since, unmet_conditions},
    model::{
        Cluster, Condition, HOLD_AFTER, Mode, Node, RELEASE_AFTER, Remark, Rule, STALE_AFTER, Severity, Since, Status,
        Time, Tone, after, age,
    },
};

/// Three of the five-minute beats of upstream's reporter, and of the kubelet.
const SILENCE: TimeDelta = TimeDelta::minutes(15);

/// Held nodes, by the conditions that hold them. Those that an error in `known` explains are left to it.
pub fn held(cluster: &Cluster, rule: &Rule, selected: &[&Node], known: &[Finding], now: Time) -> Vec<Finding> {
    let explains = |finding: &&Finding| {
        let is_cause = matches!(finding.kind, "deadlock" | "unreported-condition");
        is_cause
            && finding.severity == Severity::Error
            && finding.since.is_some()
            && finding.rule.as_ref() == Some(&rule.name)
    };
    let explained: HashSet<_> = known.iter().filter(explains).flat_map(|finding| &finding.nodes).collect();
    let (held, released): (Vec<&Node>, Vec<&Node>) = selected.iter().partition(|node| rule.holds(node));
    let mut groups = BTreeMap::<_, Vec<&Node>>::new();
    for node in held {
        let failing = evaluate(rule, node, now).is_some_and(|verdict| !verdict.met);
        let stuck = held_since(rule, node, now).is_some_and(|since| now - since.at >= PATIENCE);
        if failing && (stuck || !is_new(node, now)) && !explained.contains(&node.name) {
            let dead = node.condition("Ready").is_some_and(|ready| ready.status == Status::Unknown);
            groups.entry((unmet_conditions(rule, node, now), stuck, dead)).or_default().push(node);
        }
    }
    let others = LazyCell::new(|| Census::of(released));
    let findings = groups.into_iter().map(|((unmet, stuck, dead), nodes)| {
        let unmet = if dead { format!("the kubelet has stopped reporting, and {unmet}") } else { unmet };
        let traits = Census::of(nodes.iter().copied()).set_apart_from(&others, "held");
        let message = traits.first().map_or(unmet.clone(), |likeness| format!("{unmet}; {likeness}"));
        let (kind, severity) = if stuck { ("stuck", Severity::Error) } else { ("failing", Severity::Warning) };
        let mut finding = Finding {
            rule: Some(rule.name.clone()),
            nodes: names(&nodes),
            since: nodes.iter().filter_map(|node| held_since(rule, node, now)).min(),
            ..Finding::new(kind, severity, message)
        };
        let example = nodes[0];
        finding.fix = dead.then(|| kubectl(["describe", "node", &example.name]));
        for check in checks(rule, example, now).filter(|check| !check.met).take(3) {
            let report = report_on(cluster, rule, check.need, example);
            let text = format!("on {}, {}", example.name, describe(&check, example, now));
            finding.details.extend([Remark::new("condition", text, Tone::Bad), report.remark]);
            finding.fix = finding.fix.or(report.fix);
        }
        finding.details.extend(Remark::block("in common", traits.into_iter().map(|text| (text, Tone::Plain))));
        finding
    });
    findings.collect()
}

/// The nodes on which the rule still reads its conditions.
fn watched<'a>(rule: &Rule, selected: &[&'a Node], now: Time) -> Vec<&'a Node> {
    let done = |node: &Node| evaluate(rule, node, now).is_some_and(|verdict| verdict.bootstrapped && !verdict.held);
    selected.iter().copied().filter(|node| rule.spec.enforcement_mode == Mode::Continuous || !done(node)).collect()
}

/// A reporter that writes once leaves its heartbeat at its transition.
fn has_beaten(condition: &Condition) -> bool {
    condition.heartbeat.zip(condition.transition).is_some_and(|(beat, change)| beat - change >= TimeDelta::minutes(1))
}

pub fn stale(cluster: &Cluster, rule: &Rule, selected: &[&Node], now: Time) -> Vec<Finding> {
    let watched = watched(rule, selected, now);
    // A heartbeat that we saw arrive beats the reporter's own clock.
    let last_beat = |condition: &Condition| {
        let claimed = condition.heartbeat.map(|beat| after(beat, TimeDelta::seconds(-cluster.server_ahead)));
        condition.heard.or(claimed)
    };
    let is_silent = |condition: &Condition| last_beat(condition).is_some_and(|beat| now - beat > SILENCE);
    let findings = rule.spec.conditions.iter().enumerate().filter_map(|(i, need)| {
        let reported: Vec<_> = watched.iter().filter_map(|node| Some((*node, node.condition(&need.kind)?))).collect();
        let beaten = reported.iter().filter(|(_, condition)| has_beaten(condition));
        let (beaten, beating) = (beaten.clone().count(), beaten.filter(|(_, it)| !is_silent(it)).count());
        let is_stale = |(node, condition): &&(&Node, &Condition)| {
            if rule.brakes.stale_after.is_some() {
                return checks(rule, node, now).nth(i).is_some_and(|check| check.stale);
            }
            // One that writes once also moves its heartbeat when it restarts, so the other nodes have a say.
            let should_beat = if has_beaten(condition) {
                beating > 0 || beaten * 2 >= reported.len()
            } else {
                beating * 2 > reported.len()
            };
            should_beat && is_silent(condition) && condition.status != Status::Unknown
        };
        let (nodes, conditions): (Vec<&Node>, Vec<&Condition>) = reported.iter().filter(is_stale).copied().unzip();
        let report = report_on(cluster, rule, need, nodes.first()?);
        let effect = match rule.brakes.stale_after {
            Some(limit) => format!("{STALE_AFTER} is {}, so it counts as Unknown", age(limit)),
            None => format!("the rule goes on believing its last word; {STALE_AFTER} would hold such nodes"),
        };
        Some(Finding {
            nodes: names(&nodes),
            since: conditions.iter().filter_map(|it| last_beat(it)).min().map(|at| Since { at, estimate: false }),
            details: vec![Remark::plain("effect", effect), report.remark],
            fix: report.fix,
            ..Finding::new("stale", Severity::Warning, format!("the heartbeat of {} has stopped", need.kind))
        })
    });
    findings.collect()
}

pub fn flapping(cluster: &Cluster, rule: &Rule, selected: &[&Node], now: Time) -> Vec<Finding> {
    let watched = watched(rule, selected, now);
    let findings = rule.spec.conditions.iter().filter_map(|need| {
        let (nodes, changes): (Vec<&Node>, Vec<_>) =
            watched.iter().filter_map(|node| Some((*node, flaps(node.condition(&need.kind)?, now)?))).unzip();
        let report = report_on(cluster, rule, need, nodes.first()?);
        let message = format!("{} changed {} times or more in {}", need.kind, changes.iter().min()?, age(PATIENCE));
        let damp = || {
            let [hold, release] = [format!("{HOLD_AFTER}=30s"), format!("{RELEASE_AFTER}=2m")];
            kubectl(["annotate", "nodereadinessrule", &rule.name, &hold, &release])
        };
        let damped = rule.brakes.hold_after.or(rule.brakes.release_after).is_some();
        Some(Finding {
            nodes: names(&nodes),
            details: vec![report.remark],
            fix: if damped { report.fix } else { Some(damp()) },
            ..Finding::new("flapping", Severity::Warning, message)
        })
    });
    findings.collect()
}
