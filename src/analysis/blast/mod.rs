//! What enforcing a rule would do to nodes, pods and workloads.

mod fleet;
mod pods;

use chrono::TimeDelta;
use foldhash::HashSet;
use serde::Serialize;

pub use self::{
    fleet::{Capacity, Part, Steadiness},
    pods::{Breach, Eviction, PodImpact, Replacement},
};
use super::{Facts, Finding, Harm, as_enforced, findings::deadlocks, placement::Slot};
use crate::{
    gate::{Outcome, Standing, evaluate, outcome, selected_and_held},
    model::{Cluster, Effect, Kind, Need, Node, Rule, Severity, Status, Str, Taint, Time, count},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scenario {
    /// With the conditions as they are.
    #[default]
    Now,
    /// If every selected node fails.
    AllFail,
}

#[derive(Clone, Debug)]
pub struct BlastRadius {
    pub rule: Str,
    pub taint: Taint,
    pub scenario: Scenario,
    pub selected: usize,
    /// How many selected nodes would then be held, with those that already are.
    pub held: usize,
    pub to_add: Vec<Str>,
    pub to_remove: Vec<Str>,
    /// Failing, but beyond `nodegate/max-held`.
    pub spared: Vec<Str>,
    /// How many of `to_add` are held only once `nodegate/hold-after` has passed.
    pub due: usize,
    /// Failing, but exempt or done with their bootstrap.
    pub immune: usize,
    pub by_pool: Vec<Part>,
    pub by_zone: Vec<Part>,
    pub capacity: Vec<Capacity>,
    pub steadiness: Steadiness,
    /// `None` when the taint evicts and pods could not be read.
    pub pods: Option<PodImpact>,
    pub deadlocks: Vec<Finding>,
    /// Whether DaemonSets were read, without which no deadlock shows.
    pub reporters_read: bool,
    pub now: Time,
}

/// What `rule` would do if it were enforcing, in place of any rule of the same name.
pub fn blast_radius(cluster: &Cluster, rule: &Rule, scenario: Scenario, now: Time) -> BlastRadius {
    let rule = &as_enforced(cluster, rule);
    let mut acting = if scenario == Scenario::Now { rule.clone() } else { unsatisfiable(rule) };
    // A node that is waited for is held all the same, only later.
    acting.brakes.hold_after = None;
    let wait = |node: &Node| match evaluate(rule, node, now).map(|verdict| verdict.standing) {
        Some(Standing::HoldDue(at)) => at - now,
        Some(Standing::Met | Standing::ReleaseDue(_)) => rule.brakes.hold_after.unwrap_or_default(),
        _ => TimeDelta::zero(),
    };
    let wait = |node: &Node| wait(node).as_seconds_f64().ceil() as u64;
    let Outcome { to_add, to_remove, spared } = outcome(cluster, &acting, now);
    let selected: Vec<_> = cluster.selected_by(rule).collect();
    let open = selected.iter().filter_map(|node| evaluate(&acting, node, now)).filter(|verdict| !verdict.held);
    let immune =
        open.filter(|verdict| matches!(verdict.standing, Standing::Exempt(_) | Standing::Bootstrapped)).count();

    let taint = &rule.spec.taint;
    let mut slots = Slot::all(cluster);
    let [adding, removing] = [&to_add, &to_remove].map(|names| names.iter().collect::<HashSet<_>>());
    for slot in &mut slots {
        if adding.contains(&slot.node.name) {
            slot.taints.to_mut().push(taint.clone());
        } else if removing.contains(&slot.node.name) {
            slot.taints.to_mut().retain(|other| !other.same_as(taint));
        }
    }
    let due = selected.iter().filter(|node| adding.contains(&node.name) && wait(node) > 0).count();
    let pods_read = cluster.feed(Kind::Pods).is_live();
    let capacity = fleet::capacity(&slots, pods_read);
    let lifted = selected.iter().filter(|node| removing.contains(&node.name)).count();
    let pods = match taint.effect {
        Effect::NoExecute if !pods_read => None,
        Effect::NoExecute if !to_add.is_empty() => Some(PodImpact {
            by_chance: pods::exposed(cluster, taint, &spared),
            ..pods::impact(cluster, rule, slots, &adding, wait)
        }),
        _ => Some(PodImpact::none()),
    };
    BlastRadius {
        rule: rule.name.clone(),
        taint: taint.clone(),
        scenario,
        selected: selected.len(),
        held: selected_and_held(cluster, rule).1 + to_add.len() - lifted,
        by_pool: fleet::parts(&selected, Node::pool, &adding, &removing),
        by_zone: fleet::parts(&selected, Node::zone, &adding, &removing),
        to_add,
        to_remove,
        spared,
        due,
        immune,
        capacity,
        steadiness: fleet::steadiness(rule, &selected, now),
        pods,
        deadlocks: if rule.deleting { vec![] } else { deadlocks(cluster, Some(rule), now) },
        reporters_read: cluster.feed(Kind::DaemonSets).listed,
        now,
    }
}

/// The rule as if every node were failing it, so that the planner itself says what the brakes allow.
fn unsatisfiable(rule: &Rule) -> Rule {
    let mut rule = rule.clone();
    let never = Status::Other("never".into());
    rule.spec.conditions = vec![Need { kind: Str::default(), required_status: never, default_status: None }];
    rule
}

impl BlastRadius {
    /// How many running pods go. `None` when that could not be read.
    pub fn evictions(&self) -> Option<usize> {
        self.pods.as_ref().map(|pods| pods.live().count())
    }

    /// "would hold 4, evict 12 pods".
    pub fn summary(&self) -> String {
        let mut effects = Vec::new();
        for (verb, nodes) in [("hold", &self.to_add), ("release", &self.to_remove)] {
            let more = if verb == "hold" && self.held > nodes.len() { " more" } else { "" };
            effects.extend((!nodes.is_empty()).then(|| format!("{verb} {}{more}", nodes.len())));
        }
        match self.evictions() {
            None if !self.to_add.is_empty() => effects.push("evict an unknown number of pods".into()),
            Some(pods @ 1..) => effects.push(format!("evict {}", count(pods, "pod"))),
            _ => {}
        }
        if let Some(pods @ 1..) = self.pods.as_ref().map(|pods| pods.maybe().count()) {
            effects.push(format!("put {} at risk", count(pods, "pod")));
        }
        if effects.is_empty() { "would change nothing".into() } else { format!("would {}", effects.join(", ")) }
    }

    pub fn holds_most(&self) -> bool {
        self.held * 2 > self.selected
    }

    /// The harm done, for reports whose exit code should tell of it.
    pub fn findings(&self) -> Vec<Finding> {
        if self.to_add.is_empty() {
            return vec![];
        }
        let harm = self.pods.as_ref().map(|pods| Harm {
            evicted: pods.live().count(),
            maybe_evicted: pods.maybe().count(),
            stranded: pods.with(Replacement::Stranded).count(),
            breached_budgets: pods.breached_budgets.as_ref().map_or(0, Vec::len),
        });
        let mut found = Vec::new();
        if harm != Some(Harm::default()) {
            found.push(Facts::Eviction { harm });
        }
        // When every node fails, that most are held is no news.
        if self.holds_most() && self.scenario == Scenario::Now {
            found.push(Facts::HoldsMost { held: self.held, selected: self.selected });
        }
        let (rule, nodes) = (Some(self.rule.clone()), &self.to_add);
        let finding =
            |facts| Finding { rule: rule.clone(), nodes: nodes.clone(), ..Finding::new(Severity::Warning, facts) };
        found.into_iter().map(finding).collect()
    }

    /// Whether it does harm that somebody who agreed to `before` has not seen.
    pub fn grew_since(&self, before: &BlastRadius) -> bool {
        let agreed: HashSet<_> = before.to_add.iter().collect();
        let worse_for_pods = match (&self.pods, &before.pods) {
            (Some(now), Some(before)) => now.harms().into_iter().zip(before.harms()).any(|(now, before)| now > before),
            (Some(now), None) => now.harms().iter().any(|harm| *harm > 0),
            (None, before) => before.is_some(),
        };
        self.to_add.iter().any(|node| !agreed.contains(node))
            || worse_for_pods
            || self.deadlocks.len() > before.deadlocks.len()
            || self.dangers().len() > before.dangers().len()
    }
}
