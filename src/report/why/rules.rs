//! A rule's verdict on one node, condition by condition.

use std::slice;

use crate::{
    analysis::{
        ConditionState, ReporterState, ReporterStatus,
        findings::{enforcement::controller_namespace, unreported::misspelling},
        flaps, knows_the_rules, orphan_reason,
    },
    gate::{Standing, Verdict, checks, evaluate, held_since},
    model::{Cluster, MAX_HELD, Node, Policy, Rule, Time, age},
    report::{Link, Remark, Tone, conditions, finding, kubectl},
};

/// Fixes from the surest cure to the vaguest next step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    Cure,
    Lead,
    Aside,
}

/// An explanation under way.
#[derive(Default)]
pub(super) struct Explanation {
    pub remarks: Vec<Remark>,
    pub fixes: Vec<(Urgency, String)>,
}

impl Explanation {
    pub fn say(&mut self, label: &str, text: impl Into<String>, tone: Tone) {
        self.remarks.push(Remark::new(label, text, tone));
    }

    pub fn suggest(&mut self, fix: String) {
        self.fixes.push((Urgency::Aside, fix));
    }

    pub fn fix(&self) -> Option<String> {
        self.fixes.iter().min_by_key(|(urgency, _)| *urgency).map(|(_, fix)| fix.clone())
    }

    /// The rule's verdict, then each condition with its reporter: all of them, or only the unmet.
    pub fn rule(&mut self, cluster: &Cluster, rule: &Rule, node: &Node, in_full: bool, now: Time) {
        let Some(verdict) = evaluate(rule, node, now) else { return };
        let (standing, tone) = standing(rule, node, verdict, now);
        let any_of = if rule.spec.condition_policy == Some(Policy::AnyOf) { ", anyOf" } else { "" };
        self.say(
            "rule",
            format!("{} ({}{any_of}, {}): {standing}", rule.name, rule.spec.enforcement_mode, rule.spec.taint),
            tone,
        );
        if verdict.held && verdict.standing == Standing::Met && rule.is_enforcing() && cluster.live_lease(now).is_none()
        {
            self.fixes.push((Urgency::Lead, kubectl::start_controller(controller_namespace(cluster).as_ref())));
        }
        if let Some(failure) = rule.record.failed.iter().find(|failure| failure.node_name == node.name) {
            self.say("failed", format!("the controller's write: {}", failure.cause()), Tone::Bad);
        }
        let matters = !verdict.met && (verdict.held || !verdict.bootstrapped);
        for check in checks(rule, node, now).filter(|check| in_full || !check.met) {
            let changes = check.condition.and_then(|condition| flaps(condition, now));
            let flapping =
                changes.map(|changes| format!("; flapping, with {changes} changes lately")).unwrap_or_default();
            let tone = match (check.met, matters) {
                (true, _) => Tone::Good,
                (false, true) => Tone::Bad,
                (false, false) => Tone::Quiet,
            };
            self.say("condition", conditions::state(&ConditionState::of(&check, node), now) + &flapping, tone);
            let near = if check.condition.is_none() { misspelling(cluster, rule, check.need, &[node]) } else { None };
            if let Some(near) = &near {
                self.say("", format!("the node does report {}", conditions::meant_name(near)), Tone::Warning);
            }
            let reporter = ReporterStatus::of(cluster, rule, check.need, node);
            let pod = if let ReporterState::HasPod { pod, .. } = &reporter.state {
                Some(Link::Pod(pod.clone()))
            } else {
                None
            };
            self.remarks.push(conditions::reporter(&reporter).linked(pod));
            if matters && !check.met && !rule.spec.dry_run {
                self.fixes.extend(near.map(|near| (Urgency::Cure, conditions::meant_entry(&near))));
                let locked_out = matches!(reporter.state, ReporterState::LockedOut { .. });
                self.fixes.push((
                    if locked_out { Urgency::Cure } else { Urgency::Lead },
                    conditions::reporter_fix(&reporter),
                ));
            }
        }
    }

    pub fn orphans(&mut self, cluster: &Cluster, node: &Node) {
        for taint in &node.taints {
            let Some(reason) = orphan_reason(cluster, node, taint) else { continue };
            self.say("taint", format!("{taint}: {}", finding::orphan_reason(&reason)), Tone::Warning);
            if knows_the_rules(cluster) {
                self.fixes.push((Urgency::Lead, kubectl::untaint(slice::from_ref(&node.name), taint)));
            }
        }
    }
}

fn standing(rule: &Rule, node: &Node, verdict: Verdict, now: Time) -> (String, Tone) {
    let left = |until: Time| age(until - now);
    let held = || held_since(rule, node, now).map_or("held".into(), |since| format!("held for {}", since.age(now)));
    match (verdict.standing, verdict.held) {
        _ if rule.deleting => ("being deleted, which lifts its taint".into(), Tone::Quiet),
        (Standing::Unmet | Standing::HoldDue(_), _) if rule.spec.dry_run => {
            ("a dry run, which would hold it".into(), Tone::Warning)
        }
        _ if rule.spec.dry_run => ("a dry run, which would leave it open".into(), Tone::Quiet),
        (Standing::AwaitsHeartbeat, _) => ("it is left as it is until the next heartbeat".into(), Tone::Warning),
        (Standing::Met, false) => ("released".into(), Tone::Good),
        (Standing::Met, true) => ("it passes, but no controller has lifted the taint yet".into(), Tone::Warning),
        (Standing::ReleaseDue(at), _) => (format!("it passes, and is released in {}", left(at)), Tone::Warning),
        (Standing::HoldDue(at), _) => (format!("it fails, and is held in {}", left(at)), Tone::Warning),
        (Standing::Exempt(until), _) => (format!("it fails, but is exempt for {} more", left(until)), Tone::Warning),
        (Standing::Bootstrapped, false) => ("released for good, as its bootstrap is done".into(), Tone::Good),
        (Standing::RuleBroken, false) => {
            ("it fails, but the rule is malformed and adds no taint".into(), Tone::Warning)
        }
        (Standing::Unmet, false) if rule.brakes.max_held.is_some() => {
            (format!("it fails, but is open: {MAX_HELD} is reached, or no controller has acted yet"), Tone::Warning)
        }
        (Standing::Unmet, false) => ("it fails, but no controller has added the taint yet".into(), Tone::Warning),
        (Standing::Unmet | Standing::Bootstrapped | Standing::RuleBroken, true) => (held(), Tone::Bad),
    }
}
