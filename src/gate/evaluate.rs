//! One rule's verdict on one node.

use crate::model::{Condition, FLIPS_KEPT, Mode, Node, Policy, RequiredCondition, Rule, Since, Status, Time, after};

/// What waits and silences are measured by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// What we saw, and before that the node's timestamps. It tells where a controller that has long been watching
    /// stands, so reports and previews use it.
    Timestamps,
    /// Only what we saw. No machine's wrong clock can mislead it, so writes use it.
    Observation,
}

/// One needed condition, as a rule reads it on a node.
#[derive(Clone, Copy, Debug)]
pub struct Check<'a> {
    pub need: &'a RequiredCondition,
    /// `None` is absent.
    pub condition: Option<&'a Condition>,
    /// When its heartbeat became, or will become, too old for `nodegate/stale-after`.
    pub stale_at: Option<Time>,
    /// It counts as Unknown, whatever it says.
    pub stale: bool,
    pub met: bool,
    /// We have not been watching for long enough to tell whether its heartbeat has stopped.
    unproven: bool,
    basis: Basis,
}

impl Check<'_> {
    /// What the node reports: its status, "absent" or "stale".
    pub fn reading(&self) -> &str {
        match self.condition {
            None => "absent",
            Some(_) if self.stale => "stale",
            Some(condition) => condition.status.as_str(),
        }
    }

    /// Since when it has read as it does.
    pub fn since(&self, node: &Node) -> Option<Time> {
        self.or_since_stale(self.reported_since(node))
    }

    fn reported_since(&self, node: &Node) -> Option<Time> {
        match self.basis {
            Basis::Timestamps => node.condition_since(self.condition),
            Basis::Observation => node.condition_surely_since(self.condition),
        }
    }

    /// Whether it is met if an unproven heartbeat turns out to have stopped.
    fn met_if_silent(&self) -> bool {
        if self.unproven { self.need.met_by(Some(&Status::Unknown)) } else { self.met }
    }

    /// Since when it has surely been met, or unmet. Going from False to Unknown changes neither.
    fn steady_since(&self, node: &Node) -> Option<Time> {
        let Some(condition) = self.condition else { return self.since(node) };
        let met = self.need.met_by(Some(&condition.status));
        let crossing = condition.flips.iter().rfind(|flip| self.need.met_by(flip.from.as_ref()) != met);
        let reported = match (crossing, condition.flips.first()) {
            (Some(flip), _) => Some(flip.at),
            (None, None) => self.reported_since(node),
            (None, Some(oldest)) if condition.flips.len() == FLIPS_KEPT => Some(oldest.at),
            (None, Some(oldest)) => node.seen.first.max(node.seen.condition_dropped).min(Some(oldest.at)),
        };
        let staleness_matters = self.stale_at.is_some() && self.need.met_by(Some(&Status::Unknown)) != met;
        self.or_since_stale(if staleness_matters { reported.max(condition.revived) } else { reported })
    }

    /// `reported`, unless it is staleness that decides.
    fn or_since_stale(&self, reported: Option<Time>) -> Option<Time> {
        let reported_as_read = self.need.met_by(self.condition.map(|condition| &condition.status)) == self.met;
        if reported_as_read { reported } else { reported.max(self.stale_at) }
    }

    /// Whether we ever saw it met before its present status.
    fn was_met(&self, node: &Node) -> bool {
        match self.condition {
            Some(condition) => self.stale || condition.flips.iter().any(|flip| self.need.met_by(flip.from.as_ref())),
            None => node.seen.condition_dropped.is_some(),
        }
    }
}

/// The rule's conditions on this node, in the rule's order.
pub fn checks<'a>(rule: &'a Rule, node: &'a Node, now: Time) -> impl Iterator<Item = Check<'a>> + Clone {
    checks_by(Basis::Timestamps, rule, node, now)
}

pub fn checks_by<'a>(
    basis: Basis,
    rule: &'a Rule,
    node: &'a Node,
    now: Time,
) -> impl Iterator<Item = Check<'a>> + Clone {
    rule.spec.conditions.iter().map(move |need| {
        let condition = node.condition(&need.kind);
        let timed = condition.zip(rule.brakes.stale_after);
        let stale_at = timed.and_then(|(condition, limit)| Some(after(last_beat(basis, node, condition)?, limit)));
        let stale = stale_at.is_some_and(|at| at <= now);
        // No heartbeat is older than its node.
        let may_be_stale = timed.is_some_and(|(condition, limit)| {
            condition.heard.or(node.joined()).is_none_or(|beat| after(beat, limit) <= now)
        });
        let unproven = basis == Basis::Observation && may_be_stale && !stale;
        let status = if stale { Some(&Status::Unknown) } else { condition.map(|condition| &condition.status) };
        Check { need, condition, stale_at, stale, met: need.met_by(status), unproven, basis }
    })
}

/// From when the reporter's silence counts.
fn last_beat(basis: Basis, node: &Node, condition: &Condition) -> Option<Time> {
    match basis {
        Basis::Observation => condition.heard.or(node.seen.first).max(node.seen.resumed),
        Basis::Timestamps => condition.heard.or_else(|| {
            let claimed = condition.heartbeat.map(|beat| node.by_our_clock(beat));
            claimed.or_else(|| node.condition_since(Some(condition))).into_iter().chain(node.seen.first).min()
        }),
    }
}

/// "A is False, B is absent": the conditions that keep the node from passing.
pub fn unmet_conditions(rule: &Rule, node: &Node, now: Time) -> String {
    let unmet = checks(rule, node, now).filter(|check| !check.met);
    crate::model::some_of(unmet.map(|check| format!("{} is {}", check.need.kind, check.reading())), 3)
}

/// Where a selected node stands with a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Met,
    Unmet,
    /// Met, but not yet for as long as `nodegate/release-after` asks.
    ReleaseDue(Time),
    /// Unmet, but not yet for as long as `nodegate/hold-after` asks.
    HoldDue(Time),
    /// Unmet, but released until then by `nodegate/exempt`.
    Exempt(Time),
    /// Unmet, but bootstrap is done, so the rule never taints it again.
    Bootstrapped,
    /// Unmet, but the rule has a defect or a malformed brake, and so adds no taint.
    RuleBroken,
    /// It depends on whether a reporter is alive, and we have not watched for long enough to know.
    AwaitsHeartbeat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The conditions pass, under the rule's policy.
    pub met: bool,
    /// The node carries the rule's taint.
    pub held: bool,
    /// The node carries a bootstrap-completed annotation that this bootstrap-only rule honours.
    pub bootstrapped: bool,
    pub standing: Standing,
    /// When time alone can change this verdict.
    pub recheck: Option<Time>,
}

/// What `rule`, if it were enforcing, makes of `node`. `None` when it does not select it.
pub fn evaluate(rule: &Rule, node: &Node, now: Time) -> Option<Verdict> {
    evaluate_by(Basis::Timestamps, rule, node, now)
}

pub fn evaluate_by(basis: Basis, rule: &Rule, node: &Node, now: Time) -> Option<Verdict> {
    if !rule.selects(node) {
        return None;
    }
    let brakes = &rule.brakes;
    let checks = checks_by(basis, rule, node, now);
    let passes = |is_met: fn(&Check) -> bool| match rule.spec.condition_policy.unwrap_or_default() {
        Policy::AllOf => checks.clone().all(|check| is_met(&check)),
        Policy::AnyOf => checks.clone().any(|check| is_met(&check)),
    };
    let met = passes(|check| check.met);
    let undecided = brakes.stale_after.is_some() && met != passes(|check| check.met_if_silent());
    let held = node.taint(&rule.spec.taint).is_some();
    let bootstrapped = rule.spec.enforcement_mode == Mode::BootstrapOnly
        && rule.bootstrap_keys.iter().any(|key| node.annotations.contains(key));
    let exempt_until =
        brakes.exempt.get(&node.name).map(|until| node.by_our_clock(*until)).filter(|until| now < *until);
    let due = |wait| Some(after(steady_since_by(basis, rule, node, met, now)?, wait)).filter(|due| now < *due);

    let standing = if undecided {
        exempt_until.map_or(Standing::AwaitsHeartbeat, Standing::Exempt)
    } else if met {
        let wait = if held && exempt_until.is_none() { brakes.release_after } else { None };
        wait.and_then(due).map_or(Standing::Met, Standing::ReleaseDue)
    } else if let Some(until) = exempt_until {
        Standing::Exempt(until)
    } else if bootstrapped {
        Standing::Bootstrapped
    } else if rule.defect.is_some() || !brakes.malformed.is_empty() {
        Standing::RuleBroken
    } else {
        let just_joined = |wait| {
            let young = node.joined().is_none_or(|joined| now < after(joined, wait));
            young
                && checks.clone().any(|check| !check.met && !check.was_met(node))
                // Under anyOf, one condition that was met shows that the node once passed.
                && !(rule.spec.condition_policy == Some(Policy::AnyOf) && checks.clone().any(|check| check.was_met(node)))
        };
        let wait = brakes.hold_after.filter(|wait| !held && !just_joined(*wait));
        wait.and_then(due).map_or(Standing::Unmet, Standing::HoldDue)
    };
    let deadline = match standing {
        Standing::ReleaseDue(at) | Standing::HoldDue(at) | Standing::Exempt(at) => Some(at),
        _ => None,
    };
    let goes_stale = brakes.stale_after.and_then(|_| checks.filter(|c| !c.stale).filter_map(|c| c.stale_at).min());
    Some(Verdict { met, held, bootstrapped, standing, recheck: deadline.into_iter().chain(goes_stale).min() })
}

/// Since when the conditions as a whole have surely been `met`, or unmet.
pub fn steady_since(rule: &Rule, node: &Node, met: bool, now: Time) -> Option<Time> {
    steady_since_by(Basis::Timestamps, rule, node, met, now)
}

fn steady_since_by(basis: Basis, rule: &Rule, node: &Node, met: bool, now: Time) -> Option<Time> {
    let deciding =
        checks_by(basis, rule, node, now).filter(|check| check.met == met).filter_map(|check| check.steady_since(node));
    let takes_all = met == (rule.spec.condition_policy.unwrap_or_default() == Policy::AllOf);
    if takes_all { deciding.max() } else { deciding.min() }
}

/// Since when the node has carried the rule's taint. Without `timeAdded` it is inferred from the conditions.
pub fn held_since(rule: &Rule, node: &Node, now: Time) -> Option<Since> {
    if let Some(at) = node.taint(&rule.spec.taint)?.time_added {
        return Some(Since { at: node.by_our_clock(at), estimate: false });
    }
    let failing_since = checks(rule, node, now).filter(|check| !check.met).filter_map(|check| check.since(node)).min();
    failing_since.or(node.joined().max(rule.created)).map(|at| Since { at, estimate: true })
}
