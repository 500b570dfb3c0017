//! Conditions that cannot be believed: their heartbeat has stopped, or they flap.

use chrono::TimeDelta;
use serde::Serialize;

use super::{RuleScope, names};
use crate::{
    analysis::{About, Facts, Finding, ReporterStatus, conditions::flaps},
    gate::{checks, evaluate},
    model::{Condition, Mode, Node, Rule, Severity, Since, Status, Str, Time, after},
};

/// Three of the five-minute beats of upstream's reporter, and of the kubelet.
const SILENCE: TimeDelta = TimeDelta::minutes(15);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stale {
    pub condition: Str,
    /// The rule's `nodegate/stale-after`.
    pub stale_after_seconds: Option<i64>,
    pub reporter: ReporterStatus,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Flapping {
    pub condition: Str,
    /// The fewest on any of the nodes.
    pub changes: usize,
    /// The rule already waits before it holds or releases.
    pub damped: bool,
    pub reporter: ReporterStatus,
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

pub(super) fn stale(&RuleScope { cluster, rule, selected, now, .. }: &RuleScope) -> Vec<Finding> {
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
        let (beaten, beating) = (beaten.clone().count(), beaten.filter(|(_, condition)| !is_silent(condition)).count());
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
        let facts = Facts::Stale(Stale {
            condition: need.kind.clone(),
            stale_after_seconds: rule.brakes.stale_after.map(|limit| limit.num_seconds()),
            reporter: ReporterStatus::of(cluster, rule, need, nodes.first()?),
        });
        Some(Finding {
            nodes: names(&nodes),
            since: conditions.into_iter().filter_map(last_beat).min().map(|at| Since { at, estimate: false }),
            ..Finding::new(Severity::Warning, facts).about(About::Name(need.kind.clone()))
        })
    });
    findings.collect()
}

pub(super) fn flapping(&RuleScope { cluster, rule, selected, now, .. }: &RuleScope) -> Vec<Finding> {
    let watched = watched(rule, selected, now);
    let findings = rule.spec.conditions.iter().filter_map(|need| {
        let (nodes, changes): (Vec<&Node>, Vec<_>) =
            watched.iter().filter_map(|node| Some((*node, flaps(node.condition(&need.kind)?, now)?))).unzip();
        let facts = Facts::Flapping(Flapping {
            condition: need.kind.clone(),
            changes: changes.into_iter().min()?,
            damped: rule.brakes.hold_after.or(rule.brakes.release_after).is_some(),
            reporter: ReporterStatus::of(cluster, rule, need, nodes.first()?),
        });
        let finding = Finding::new(Severity::Warning, facts).about(About::Name(need.kind.clone()));
        Some(Finding { nodes: names(&nodes), ..finding })
    });
    findings.collect()
}
