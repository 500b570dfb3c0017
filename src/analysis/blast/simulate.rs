//! The one what-if: plan the fleet as edited, and work out evictions and placement once for all that changes.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{
    BlastRadius, Capacity, Eviction, Part, PodImpact, Replacement, Scenario, fleet, is_most, pods, pods::Hold,
};
use crate::{
    analysis::{
        Edit, Facts, Finding,
        edit::Edited,
        findings::{awaited::kept_off_by, deadlocks},
        placement::{Slot, Slots},
    },
    gate::{Plan, Standing, evaluate, plan_fleet},
    model::{Cluster, Effect, Key, Kind, Node, RequiredCondition, Rule, Severity, Status, Str, Taint, Time},
};

/// What a list of edits would do, once a controller has acted on them.
#[derive(Clone, Debug, Default)]
pub struct Impact {
    /// One for each rule that the edits write or delete, and then for each other rule that acts because of them.
    pub rules: Vec<BlastRadius>,
    /// The taints afterwards of each node that is written.
    pub taints: Vec<(Str, Vec<Taint>)>,
    /// Of all the rules together. `None` when a taint evicts and pods could not be read.
    pub pods: Option<Arc<PodImpact>>,
    pub capacity: Vec<Capacity>,
    /// That the rules together hold most of their nodes, where none does alone.
    pub holds_most: Option<Finding>,
    /// The nodes that are supposed to go, and each pool's part of them.
    pub lost: Vec<Str>,
    pub lost_by_pool: Vec<Part>,
}

impl Impact {
    /// The nodes that get a taint.
    pub fn held(&self) -> BTreeSet<&Str> {
        self.rules.iter().flat_map(|rule| &rule.to_add).collect()
    }

    /// The nodes that lose one.
    pub fn released(&self) -> BTreeSet<&Str> {
        self.rules.iter().flat_map(|rule| &rule.to_remove).collect()
    }

    /// The harm of losing nodes, for reports whose exit code should tell of it. A drain that only moves pods has none.
    pub fn loss_finding(&self) -> Option<Finding> {
        let is_harmless = |pods: &PodImpact| {
            let moves = |one: &Eviction| matches!(one.replacement, Replacement::Fits | Replacement::NodeBound);
            pods.live().all(moves) && pods.harm().breached_budgets == 0
        };
        if self.pods.as_deref().is_some_and(is_harmless) {
            return None;
        }
        let facts = Facts::Eviction { harm: self.pods.as_deref().map(PodImpact::harm) };
        Some(Finding { nodes: self.lost.clone(), ..Finding::new(Severity::Warning, facts) })
    }

    /// Whether it does harm that somebody who agreed to `before` has not seen.
    pub fn grew_since(&self, before: &Self) -> bool {
        self.rules.iter().any(|now| {
            let then = before.rules.iter().find(|then| then.rule == now.rule);
            then.map_or(!now.to_add.is_empty(), |then| now.grew_since(then))
        })
    }
}

/// One rule's part in the plans.
struct Share<'a> {
    rule: &'a Arc<Rule>,
    /// The edits put or replace it.
    is_written: bool,
    to_add: Vec<Str>,
    to_remove: Vec<Str>,
    spared: Vec<Str>,
}

pub fn simulate(cluster: &Cluster, edits: &[Edit], now: Time) -> Impact {
    let edited = Edited::new(cluster, edits);
    let plans = plans_caused_by(cluster, &edited, edits, now);
    let shares = shares(&edited, &plans);

    let mut slots = Slots::of(&edited.cluster);
    let mut holds: HashMap<&Str, Vec<Hold>> = HashMap::default();
    let evicting: Vec<&Rule> = shares.iter().map(|share| &**share.rule).filter(|rule| evicts(rule)).collect();
    let written = plans.iter().filter(|(_, plan)| !plan.is_empty());
    let taints: Vec<_> = written.map(|(node, plan)| (node.name.clone(), plan.taints(node, now))).collect();
    for (name, taints) in &taints {
        if let Some(at) = slots.position(name) {
            slots[at].taints = taints.into();
        }
    }
    for (node, plan) in &plans {
        for (index, rule) in evicting.iter().enumerate() {
            if plan.hold.iter().any(|holder| holder.name == rule.name) {
                holds.entry(&node.name).or_default().push(Hold::Taint { rule: index, wait: wait(rule, node, now) });
            }
        }
    }
    for name in &edited.lost {
        if let Some(at) = slots.position(name) {
            slots[at].lose();
            holds.entry(name).or_default().push(Hold::Loss);
        }
    }
    let pods_read = cluster.feed(Kind::Pods).is_live();
    let mut capacity = fleet::capacity(cluster, &slots, pods_read);
    let held: Vec<_> = shares.iter().map(|share| held_afterwards(share.rule, &slots)).collect();
    let together = held_together(&shares, &slots);
    let pods = if evicting.is_empty() && edited.lost.is_empty() || pods_read && holds.is_empty() {
        Some(Arc::new(PodImpact::none()))
    } else if pods_read {
        add_waiting_holds(&mut slots, &edited, now);
        let mut pods = pods::impact(&edited.cluster, &evicting, slots, &holds);
        pods.by_chance = shares.iter().flat_map(|share| at_risk(&edited.cluster, share)).collect();
        fleet::add_replacements(&mut capacity, &pods);
        Some(Arc::new(pods))
    } else {
        None
    };

    let is_only_evictor = evicting.len() == 1 && edited.lost.is_empty();
    let rules = shares.into_iter().zip(held).map(|(share, held)| {
        let own_pods = match &pods {
            _ if !evicts(share.rule) => Some(Arc::new(PodImpact::none())),
            Some(all) if !is_only_evictor => {
                let by_chance = at_risk(&edited.cluster, &share);
                Some(Arc::new(PodImpact { by_chance, ..all.caused_by(&edited.cluster, share.rule, &share.to_add) }))
            }
            all => all.clone(),
        };
        blast_radius_of(share, held, own_pods, &capacity, &edited, now)
    });
    let mut impact = Impact {
        rules: rules.collect(),
        taints,
        pods,
        capacity,
        lost_by_pool: lost_by_pool(&edited),
        lost: edited.lost.iter().cloned().collect(),
        holds_most: None,
    };
    if let Some((held, selected)) = together
        && is_most(held, selected)
        && !impact.rules.iter().any(|rule| rule.holds_most() || rule.scenario == Scenario::AllFail)
    {
        let finding = Finding::new(Severity::Warning, Facts::HoldsMost { held, selected });
        impact.holds_most = Some(Finding { nodes: impact.held().into_iter().cloned().collect(), ..finding });
    }
    impact
}

fn lost_by_pool(Edited { cluster, lost, .. }: &Edited) -> Vec<Part> {
    if lost.is_empty() {
        return vec![];
    }
    let nodes: Vec<_> = cluster.nodes.values().map(AsRef::as_ref).collect();
    fleet::parts(&nodes, Node::pool, &lost.iter().collect(), &HashSet::default(), |node| {
        cluster.gates_on(node).next().is_some()
    })
}

/// Where several rules add taints: how many nodes one of them holds afterwards, and how many one of them selects.
fn held_together(shares: &[Share], slots: &[Slot]) -> Option<(usize, usize)> {
    let rules: Vec<_> = shares.iter().filter(|share| !share.to_add.is_empty()).map(|share| share.rule).collect();
    if rules.len() < 2 {
        return None;
    }
    let selected = slots.iter().filter(|slot| rules.iter().any(|rule| rule.selects(slot.node)));
    let held = slots.iter().filter(|slot| rules.iter().any(|rule| is_held(rule, slot)));
    Some((held.count(), selected.count()))
}

/// All that is planned for a rule that the edits name, and for other rules what was not already waiting to be done.
fn plans_caused_by(before: &Cluster, edited: &Edited, edits: &[Edit], now: Time) -> Vec<(Arc<Node>, Plan)> {
    let going = || edited.going.iter().map(|(_, rule)| rule);
    let all = || edited.cluster.rules.values().chain(going());
    let starts_controller = edits.iter().any(|edit| matches!(edit, Edit::StartController));
    let is_named = |rule: &Rule| {
        starts_controller || edited.written.contains(&rule.name) || going().any(|other| other.name == rule.name)
    };
    // Rules bear on each other only through a shared taint.
    let is_about_rules = |edit: &Edit| {
        !matches!(
            edit,
            Edit::Exempt { .. }
                | Edit::RemoveKey { .. }
                | Edit::RemoveTaints { .. }
                | Edit::Cordon { .. }
                | Edit::StartController
        )
    };
    let is_concerned = |rule: &&Arc<Rule>| {
        !edits.iter().all(is_about_rules)
            || all().any(|other| is_named(other) && other.spec.taint.same_as(&rule.spec.taint))
    };
    let rules: Vec<_> =
        all().filter(is_concerned).map(|rule| acting(rule, edited.failing.contains(&rule.name))).collect();
    let mut plans = plan_fleet(&edited.cluster, &rules, now);
    if rules.iter().all(|rule| is_named(rule)) {
        return plans;
    }
    let rules: Vec<_> = before.rules.values().filter(is_concerned).map(|rule| acting(rule, false)).collect();
    let waiting: HashMap<_, _> =
        plan_fleet(before, &rules, now).into_iter().map(|(node, plan)| (node.name.clone(), plan)).collect();
    for (node, plan) in &mut plans {
        let Some(earlier) = waiting.get(&node.name) else { continue };
        for (rules, earlier) in [(&mut plan.hold, &earlier.hold), (&mut plan.release, &earlier.release)] {
            rules.retain(|rule| is_named(rule) || !earlier.iter().any(|other| other.name == rule.name));
        }
    }
    plans
}

/// The controller that acts on the edits also does what other rules are waiting for. That is not laid to the edits, but
/// it leaves less room for the pods that they evict.
fn add_waiting_holds(slots: &mut Slots, edited: &Edited, now: Time) {
    let others =
        edited.cluster.rules.values().filter(|rule| rule.is_enforcing() && !edited.written.contains(&rule.name));
    let others: Vec<_> = others.map(|rule| acting(rule, false)).collect();
    if others.is_empty() {
        return;
    }
    for (node, plan) in plan_fleet(&edited.cluster, &others, now) {
        if let Some(at) = slots.position(&node.name) {
            slots[at].taints.to_mut().extend(plan.hold.iter().map(|rule| rule.spec.taint.clone()));
        }
    }
}

/// The rule as the planner should take it. A node that is waited for is held all the same, only later. With
/// `fails_all` no node can pass, so that the planner itself says what the brakes allow.
fn acting(rule: &Rule, fails_all: bool) -> Arc<Rule> {
    let mut rule = rule.clone();
    rule.brakes.hold_after = None;
    if fails_all {
        let never = Status::Other("never".into());
        rule.spec.conditions =
            vec![RequiredCondition { kind: Str::default(), required_status: never, default_status: None }];
    }
    Arc::new(rule)
}

fn shares<'a>(edited: &'a Edited, plans: &[(Arc<Node>, Plan)]) -> Vec<Share<'a>> {
    let rules = &edited.cluster.rules;
    let written = edited.written.iter().filter_map(|name| rules.get(name));
    let deleted = edited.going.iter().filter(|(successor, _)| !rules.contains_key(successor)).map(|(_, rule)| rule);
    let named = written.clone().count() + deleted.clone().count();
    let others = rules.values().filter(|rule| !edited.written.contains(&rule.name));
    let shares = written.chain(deleted).chain(others).enumerate().filter_map(|(index, rule)| {
        // What the deletion of a replaced rule lifts goes to its successor's account.
        let replaced = edited.going.iter().find(|(successor, _)| *successor == rule.name).map(|(_, old)| &old.name);
        let is_its = |other: &Arc<Rule>| other.name == rule.name || Some(&other.name) == replaced;
        let nodes = |list: fn(&Plan) -> &[Arc<Rule>]| -> Vec<Str> {
            plans.iter().filter(|(_, plan)| list(plan).iter().any(is_its)).map(|(node, _)| node.name.clone()).collect()
        };
        let (to_add, to_remove) = (nodes(|plan| &plan.hold), nodes(|plan| &plan.release));
        let acts = index < named || !to_add.is_empty() || !to_remove.is_empty();
        let is_written = edited.written.contains(&rule.name);
        acts.then(|| Share { rule, is_written, to_add, to_remove, spared: nodes(|plan| &plan.spared) })
    });
    shares.collect()
}

fn evicts(rule: &Rule) -> bool {
    rule.spec.taint.effect == Effect::NoExecute && rule.is_enforcing()
}

fn held_afterwards(rule: &Rule, slots: &[Slot]) -> usize {
    slots.iter().filter(|slot| is_held(rule, slot)).count()
}

fn is_held(rule: &Rule, slot: &Slot) -> bool {
    slot.taints.iter().any(|taint| taint.same_as(&rule.spec.taint)) && rule.selects(slot.node)
}

/// The pods on the failing nodes that could be held in place of those that are.
fn at_risk(cluster: &Cluster, share: &Share) -> Vec<Key> {
    if share.to_add.is_empty() { vec![] } else { pods::exposed(cluster, &share.rule.spec.taint, &share.spared) }
}

/// The seconds until `nodegate/hold-after` lets the rule hold the node.
fn wait(rule: &Rule, node: &Node, now: Time) -> u64 {
    let Some(hold_after) = rule.brakes.hold_after else { return 0 };
    let wait = match evaluate(rule, node, now).map(|verdict| verdict.standing) {
        Some(Standing::HoldDue(at)) => at - now,
        Some(Standing::Met | Standing::ReleaseDue(_)) => hold_after,
        _ => return 0,
    };
    wait.as_seconds_f64().ceil() as u64
}

fn blast_radius_of(
    Share { rule, is_written, to_add, to_remove, spared }: Share,
    held: usize,
    pods: Option<Arc<PodImpact>>,
    capacity: &[Capacity],
    edited: &Edited,
    now: Time,
) -> BlastRadius {
    let cluster = &edited.cluster;
    let fails_all = edited.failing.contains(&rule.name);
    let selected: Vec<_> = cluster.selected_by(rule).collect();
    let acting = acting(rule, fails_all);
    let immune = selected.iter().filter(|node| {
        let verdict = evaluate(&acting, node, now);
        verdict.is_some_and(|own| !own.held && matches!(own.standing, Standing::Exempt(_) | Standing::Bootstrapped))
    });
    let is_held_now = |node: &Node| node.taint(&rule.spec.taint).is_some();
    let [adding, removing] = [&to_add, &to_remove].map(|names| names.iter().collect::<HashSet<_>>());
    let can_harm = rule.is_enforcing() && (is_written || !to_add.is_empty());
    let kept_off = if can_harm { kept_off_by(cluster, rule, &selected) } else { vec![] };
    BlastRadius {
        rule: rule.name.clone(),
        taint: rule.spec.taint.clone(),
        scenario: if fails_all { Scenario::AllFail } else { Scenario::Now },
        needs_replacement: is_written && edited.going.iter().any(|(successor, _)| *successor == rule.name),
        can_harm,
        selected: selected.len(),
        held,
        due: selected.iter().filter(|node| adding.contains(&node.name) && wait(rule, node, now) > 0).count(),
        immune: immune.map(|node| node.name.clone()).collect(),
        by_pool: fleet::parts(&selected, Node::pool, &adding, &removing, is_held_now),
        by_zone: fleet::parts(&selected, Node::zone, &adding, &removing, is_held_now),
        to_add,
        to_remove,
        spared,
        capacity: capacity.to_vec(),
        steadiness: fleet::steadiness(rule, &selected, now),
        pods,
        deadlocks: if can_harm { deadlocks(cluster, Some(rule), now) } else { vec![] },
        kept_off: kept_off.into_iter().map(|set| set.key.clone()).collect(),
        reporters_read: cluster.feed(Kind::DaemonSets).listed,
        now,
    }
}
