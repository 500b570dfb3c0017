//! What the controller remembers of each rule, kept current one node at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::reservations::Reservations;
use crate::{
    gate::{self, Basis, Ledger, Plan, Verdict},
    model::{Cluster, Defect, Kind, Node, Rule, Str, Time},
};

/// How long other rules' changes to a node wait for a new rule's finalizer, so that all go in one write.
const FINALIZER_WAIT: Duration = Duration::from_secs(2);

/// By rule name.
#[derive(Default)]
pub struct RuleStates(BTreeMap<Str, RuleState>);

pub struct RuleState {
    pub rule: Arc<Rule>,
    first_seen: Instant,
    /// The selected nodes.
    members: HashMap<Str, Member>,
    /// Nodes that carry its taint, or may be about to, even outside its selector: name to uid.
    held: HashMap<Str, Str>,
    pub reservations: Reservations,
    /// An earlier leader's write may still land, on any node.
    inherits_doubt: bool,
    /// Nodes that it has yet to release, or to hand to another rule.
    owed: HashSet<Str>,
    pub spared: BTreeSet<Str>,
    /// Nodes whose writes keep failing or being undone: reason and message.
    pub failed: BTreeMap<Str, (Str, Str)>,
    /// The status may need writing.
    pub changed: bool,
}

/// A digest of all that the status says about a selected node.
#[derive(Clone, Copy, PartialEq)]
struct Member(u64);

/// What a look at one node showed one rule.
pub struct Observation {
    pub verdict: Verdict,
    pub changed: bool,
    /// The taint was there before the rule came to manage it.
    pub adopted: bool,
}

impl RuleStates {
    pub fn iter(&self) -> impl Iterator<Item = &RuleState> {
        self.0.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut RuleState> {
        self.0.values_mut()
    }

    pub fn of(&mut self, rule: &Rule) -> Option<&mut RuleState> {
        self.0.get_mut(&rule.name).filter(|state| state.rule.uid == rule.uid)
    }

    fn get(&self, rule: &Rule) -> Option<&RuleState> {
        self.0.get(&rule.name).filter(|state| state.rule.uid == rule.uid)
    }

    /// Matches the cluster's rules. True if one gained or lost its finalizer, which changes what it may do.
    pub fn follow(&mut self, cluster: &Cluster) -> bool {
        self.0.retain(|name, state| cluster.rules.get(name).is_some_and(|rule| rule.uid == state.rule.uid));
        let mut finalizer_changed = false;
        for rule in cluster.rules.values() {
            let state = self.0.entry(rule.name.clone()).or_insert_with(|| RuleState::new(rule, cluster));
            finalizer_changed |= state.rule.has_finalizer() != rule.has_finalizer();
            state.rule = rule.clone();
        }
        finalizer_changed
    }

    /// After a spell of not enforcing, in which another leader may have held nodes. Our own writes of unknown outcome
    /// stay on record.
    pub fn resume(&mut self, cluster: &Cluster, inherits_doubt: bool) {
        self.follow(cluster);
        for state in self.iter_mut() {
            let earlier = std::mem::replace(state, RuleState::new(&state.rule.clone(), cluster));
            state.held.extend(earlier.held);
            state.reservations = earlier.reservations;
            // Without its finalizer, a rule has given no leader a reason to write.
            state.inherits_doubt = inherits_doubt && state.rule.has_finalizer();
        }
    }

    /// Every node that any rule's state mentions.
    pub fn mentioned(&self) -> impl Iterator<Item = &Str> {
        self.iter().flat_map(|state| state.members.keys().chain(state.held.keys()).chain(&state.owed))
    }

    pub fn plan(&self, node: &Node, cluster: &Cluster, now: Time) -> Plan {
        // The join webhook of a replica that had not yet heard of a deletion, or a request that took very long.
        let deleted = cluster.lately_deleted_rules(now);
        let late = deleted.filter(|rule| gate::put_there(rule, node) || gate::is_noted(rule, node));
        let mut plan = gate::plan(node, self.iter().map(|state| &state.rule).chain(late), self, now);
        if !cluster.feed(Kind::Rules).unreadable.is_empty() {
            // A rule that can no longer be read may still want the taint that it marked.
            let is_known =
                |uid: &Str| self.iter().any(|state| state.rule.uid == *uid) || cluster.deleted_rules.contains_key(uid);
            let strangers = || node.marks.iter().filter(|(uid, _)| !is_known(uid));
            plan.release
                .retain(|rule| strangers().all(|(_, value)| **value != *gate::mark(&rule.uid, &rule.spec.taint).1));
        }
        plan
    }

    /// Until when `plan` should wait for a new rule that is about to hold the same node.
    pub fn awaits_finalizer_until(&self, plan: &Plan, now: Instant) -> Option<Instant> {
        let new = plan.spared.iter().filter(|rule| !rule.has_finalizer()).filter_map(|rule| self.get(rule));
        new.map(|state| state.first_seen + FINALIZER_WAIT).filter(|until| now < *until).min()
    }

    /// Notes what `plan` leaves to be done on the node.
    pub fn note_plan(&mut self, node: &Node, plan: &Plan) {
        for state in self.iter_mut() {
            let among = |rules: &[Arc<Rule>]| rules.iter().any(|rule| rule.uid == state.rule.uid);
            if among(&plan.release) || among(&plan.disown) || among(&plan.awaiting_heir) {
                state.owed.insert(node.name.clone());
            } else {
                state.owed.remove(&node.name);
                // Outside the selector with nothing to lift: the taint is another rule's now.
                let is_member = state.members.contains_key(&node.name);
                if state.rule.is_enforcing() && !is_member && !state.reservations.covers(&node.name) {
                    state.changed |= state.held.remove(&node.name).is_some();
                }
            }
            if among(&plan.spared) {
                state.spared.insert(node.name.clone());
            } else {
                state.spared.remove(&node.name);
            }
            if !plan.rules().any(|rule| rule.uid == state.rule.uid) {
                state.changed |= state.failed.remove(&node.name).is_some();
            }
        }
    }

    /// The node cannot be judged yet, so no rule that is being deleted may count it as released.
    pub fn leave_open(&mut self, name: &Str) {
        for state in self.iter_mut().filter(|state| state.rule.deleting) {
            state.owed.insert(name.clone());
        }
    }
}

impl Ledger for RuleStates {
    fn remembers(&self, rule: &Rule, node: &Node) -> bool {
        self.get(rule).is_some_and(|state| state.remembers(node))
    }

    fn has_room(&self, rule: &Rule, node: &Node) -> bool {
        // Trying a write again takes no more room than the first try did.
        self.get(rule).is_some_and(|state| state.room_after(usize::from(state.remembers(node))) > 0)
    }

    fn basis(&self) -> Basis {
        Basis::Observation
    }
}

impl RuleState {
    fn new(rule: &Arc<Rule>, cluster: &Cluster) -> Self {
        let recorded = rule.record.held.iter().filter_map(|name| cluster.nodes.get(name));
        let held =
            recorded.filter(|node| rule.recorded_as_held(node)).map(|node| (node.name.clone(), node.uid.clone()));
        Self {
            rule: rule.clone(),
            first_seen: Instant::now(),
            members: HashMap::default(),
            held: held.collect(),
            reservations: Reservations::default(),
            inherits_doubt: false,
            owed: HashSet::default(),
            spared: BTreeSet::new(),
            failed: BTreeMap::new(),
            changed: true,
        }
    }

    pub fn remembers(&self, node: &Node) -> bool {
        self.held.get(&node.name) == Some(&node.uid)
    }

    /// How many more nodes it may taint.
    pub fn room(&self) -> usize {
        self.room_after(0)
    }

    /// None until its finalizer is on, or a deletion could strand them.
    fn room_after(&self, freed: usize) -> usize {
        match self.rule.brakes.max_held {
            _ if !self.rule.has_finalizer() => 0,
            None => usize::MAX,
            Some(_) if self.inherits_doubt => 0,
            Some(limit) => limit.of(self.members.len()).saturating_sub(self.held.len() - freed),
        }
    }

    /// How many failing nodes stay open because `nodegate/max-held` is reached.
    pub fn spared_by_limit(&self) -> usize {
        if self.rule.has_finalizer() && !self.inherits_doubt { self.spared.len() } else { 0 }
    }

    /// No node carries, or may come to carry, a taint that this rule must lift.
    pub fn is_clear(&self) -> bool {
        self.owed.is_empty() && self.reservations.is_empty() && !self.inherits_doubt
    }

    /// A write that adds its taint is about to leave.
    pub fn reserve(&mut self, node: &Node) {
        self.reservations.add(node);
        self.held.insert(node.name.clone(), node.uid.clone());
    }

    /// Its deletion need not wait for this node.
    pub fn write_off(&mut self, name: &Str) {
        self.owed.remove(name);
    }

    pub fn forget(&mut self, name: &Str) {
        self.set_member(name, None);
        self.changed |= self.held.remove(name).is_some() | self.failed.remove(name).is_some();
        self.changed |= self.lists_non_members();
        self.reservations.settle(name, None);
        self.owed.remove(name);
        self.spared.remove(name);
    }

    /// `None` if the rule does not select the node.
    pub fn look_at(&mut self, node: &Node, now: Time) -> Option<Observation> {
        let rule = self.rule.clone();
        let verdict = gate::evaluate_by(Basis::Observation, &rule, node, now);
        let member = verdict.map(|verdict| {
            let mut hasher = foldhash::fast::FixedState::default().build_hasher();
            (std::mem::discriminant(&verdict.standing), verdict.held, &node.uid).hash(&mut hasher);
            for check in gate::checks_by(Basis::Observation, &rule, node, now) {
                check.reading().hash(&mut hasher);
            }
            Member(hasher.finish())
        });
        let changed = self.set_member(&node.name, member);
        self.changed |= self.lists_non_members();

        self.reservations.settle(&node.name, Some(&node.version));
        let is_tainted = node.taint(&rule.spec.taint).is_some();
        let (was_known, is_marked) = (self.remembers(node), gate::put_there(&rule, node));
        let manages = verdict.is_some() && rule.is_enforcing();
        let is_held = is_tainted && (was_known || is_marked || manages);
        if is_held && !was_known {
            self.held.insert(node.name.clone(), node.uid.clone());
        } else if !is_held && !self.reservations.covers(&node.name) {
            self.changed |= self.held.remove(&node.name).is_some();
        }
        let adopted = is_held && !was_known && !is_marked && !gate::is_noted(&rule, node);
        verdict.map(|verdict| Observation { verdict, changed, adopted })
    }

    /// A broken selector has no members, yet its status lists the nodes that it was meant for.
    fn lists_non_members(&self) -> bool {
        matches!(self.rule.defect, Some(Defect::Selector(_)))
    }

    fn set_member(&mut self, name: &Str, member: Option<Member>) -> bool {
        let before = match member {
            Some(member) => self.members.insert(name.clone(), member),
            None => self.members.remove(name),
        };
        self.changed |= before != member;
        before != member
    }
}
