//! What a change would do to nodes, pods and workloads.

mod fleet;
mod losses;
mod pods;
mod simulate;

use std::sync::Arc;

use foldhash::HashSet;
use serde::Serialize;

pub use self::{
    fleet::{Capacity, Part, Steadiness},
    losses::{Breach, EvictedAgent, FailedJob},
    pods::{Eviction, PodImpact, Replacement},
    simulate::{Impact, simulate},
};
use super::{Edit, Facts, Finding, Harm};
use crate::model::{Cluster, Key, Rule, Severity, Str, Taint, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scenario {
    /// With the conditions as they are.
    #[default]
    Now,
    /// If every selected node fails.
    AllFail,
}

/// One rule's part of an [`Impact`].
#[derive(Clone, Debug)]
pub struct BlastRadius {
    pub rule: Str,
    pub taint: Taint,
    pub scenario: Scenario,
    /// The rule of its name has another spec, which cannot be patched.
    pub needs_replacement: bool,
    /// It enforces, and either the change writes it or it holds more nodes because of the change.
    pub can_harm: bool,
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
    pub immune: Vec<Str>,
    pub by_pool: Vec<Part>,
    pub by_zone: Vec<Part>,
    pub capacity: Vec<Capacity>,
    pub steadiness: Steadiness,
    /// The pods that its taint evicts, and what becomes of them amid the whole change. `None` when the taint evicts
    /// and pods could not be read.
    pub pods: Option<Arc<PodImpact>>,
    pub deadlocks: Vec<Finding>,
    /// The DaemonSets that its taint would keep off a new node.
    pub kept_off: Vec<Key>,
    /// Whether DaemonSets were read, without which no deadlock shows.
    pub reporters_read: bool,
    pub now: Time,
}

/// Why a change should take more than a key press.
#[derive(Clone, Copy, Debug)]
pub enum Danger<'a> {
    PodsUnread,
    Evicts(usize),
    MayEvict(usize),
    FailsJob(&'a FailedJob),
    EvictsAgent(&'a EvictedAgent),
    Deadlock { finding: &'a Finding, now: Time },
    HoldsMost { held: usize, selected: usize },
}

impl Scenario {
    /// The edits that have these rules enforced, each in place of any rule of its name.
    pub fn edits<'a>(self, cluster: &Cluster, rules: impl IntoIterator<Item = &'a Rule>) -> Vec<Edit> {
        let mut edits = Vec::new();
        for rule in rules {
            edits.push(Edit::enforce(cluster, rule));
            if self == Self::AllFail {
                edits.push(Edit::FailAll(rule.name.clone()));
            }
        }
        edits
    }
}

/// [`simulate`] for one rule.
pub fn blast_radius(cluster: &Cluster, rule: &Rule, scenario: Scenario, now: Time) -> BlastRadius {
    simulate(cluster, &scenario.edits(cluster, [rule]), now).rules.swap_remove(0)
}

impl BlastRadius {
    /// How many running pods go. `None` when that could not be read.
    pub fn evictions(&self) -> Option<usize> {
        self.pods.as_ref().map(|pods| pods.live().count())
    }

    pub fn dangers(&self) -> Vec<Danger<'_>> {
        if !self.can_harm {
            return vec![];
        }
        let mut dangers = Vec::new();
        match self.pods.as_ref().map(|pods| (pods.live().count(), pods.maybe().count())) {
            None => dangers.push(Danger::PodsUnread),
            Some((0, 0)) => {}
            Some((0, maybe)) => dangers.push(Danger::MayEvict(maybe)),
            Some((sure, _)) => dangers.push(Danger::Evicts(sure)),
        }
        if let Some(pods) = &self.pods {
            dangers.extend(
                pods.failed_jobs.iter().map(Danger::FailsJob).chain(pods.agents.iter().map(Danger::EvictsAgent)),
            );
        }
        dangers.extend(self.deadlocks.iter().map(|finding| Danger::Deadlock { finding, now: self.now }));
        if self.holds_most() {
            dangers.push(Danger::HoldsMost { held: self.held, selected: self.selected });
        }
        dangers
    }

    pub fn holds_most(&self) -> bool {
        is_most(self.held, self.selected)
    }

    /// The harm done, for reports whose exit code should tell of it.
    pub fn findings(&self) -> Vec<Finding> {
        if self.to_add.is_empty() {
            return vec![];
        }
        let harm = self.pods.as_deref().map(PodImpact::harm);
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

fn is_most(held: usize, selected: usize) -> bool {
    held * 2 > selected
}

impl PodImpact {
    pub fn harm(&self) -> Harm {
        Harm {
            evicted: self.live().count(),
            maybe_evicted: self.maybe().count(),
            stranded: self.with(Replacement::Stranded).count(),
            breached_budgets: self.breached_budgets.as_ref().map_or(0, Vec::len),
            failed_jobs: self.failed_jobs.len(),
            evicted_agents: self.agents.len(),
        }
    }
}
