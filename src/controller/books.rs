//! What the controller remembers of each rule, kept current one node at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use crate::{
    gate::{self, Ledger, Plan, Verdict},
    model::{Cluster, Defect, Node, Rule, Str, Time},
};

/// How long other rules' changes to a node wait for a new rule's finalizer, so that all go in one write.
const FINALIZER_WAIT: Duration = Duration::from_secs(2);

/// By rule name.
#[derive(Default)]
pub struct Books(BTreeMap<Str, Book>);

pub struct Book {
    pub rule: Arc<Rule>,
    opened: Instant,
    members: HashMap<Str, Member>,
    held: usize,
    /// Nodes whose taint is this rule's to lift, even outside its selector: name to uid.
    remembered: HashMap<Str, Str>,
    /// Nodes that a write is tainting, which the watch has not shown yet.
    reserved: HashSet<Str>,
    /// Nodes that it has yet to release.
    owed: HashSet<Str>,
    pub spared: BTreeSet<Str>,
    /// Nodes whose writes keep failing: reason and message.
    pub failed: BTreeMap<Str, (Str, Str)>,
    /// The status may need writing.
    pub changed: bool,
}

/// A selected node.
#[derive(Clone, Copy, PartialEq)]
struct Member {
    held: bool,
    /// Of all else that the status says about it.
    digest: u64,
}

/// What a look at one node showed one rule.
pub struct Sighting {
    pub verdict: Verdict,
    pub changed: bool,
    /// The taint was there before the rule came to manage it.
    pub adopted: bool,
}

impl Books {
    pub fn iter(&self) -> impl Iterator<Item = &Book> {
        self.0.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Book> {
        self.0.values_mut()
    }

    pub fn of(&mut self, rule: &Rule) -> Option<&mut Book> {
        self.0.get_mut(&rule.name).filter(|book| book.rule.uid == rule.uid)
    }

    /// Opens and closes books to match the cluster's rules.
    pub fn follow(&mut self, cluster: &Cluster) {
        self.0.retain(|name, book| cluster.rules.get(name).is_some_and(|rule| rule.uid == book.rule.uid));
        for rule in cluster.rules.values() {
            let book = self.0.entry(rule.name.clone()).or_insert_with(|| Book::open(rule, cluster));
            book.rule = rule.clone();
        }
    }

    /// After a spell without the Lease: another enforcer may have held nodes, and our writes may be lost.
    pub fn resume(&mut self, cluster: &Cluster) {
        self.follow(cluster);
        for book in self.iter_mut() {
            let earlier = std::mem::replace(book, Book::open(&book.rule.clone(), cluster));
            book.remembered.extend(earlier.remembered);
        }
    }

    /// Every node that any book mentions.
    pub fn mentioned(&self) -> impl Iterator<Item = &Str> {
        self.iter().flat_map(|book| book.members.keys().chain(book.remembered.keys()))
    }

    pub fn plan(&self, node: &Node, now: Time) -> Plan {
        gate::plan(node, self.iter().map(|book| &book.rule), self, now)
    }

    /// Until when `plan` should wait for a new rule that is about to hold the same node.
    pub fn awaits_finalizer_until(&self, plan: &Plan, now: Instant) -> Option<Instant> {
        let new = plan.spared.iter().filter(|rule| !rule.has_finalizer()).filter_map(|rule| self.0.get(&rule.name));
        new.map(|book| book.opened + FINALIZER_WAIT).filter(|until| now < *until).min()
    }

    /// Notes what `plan` leaves to be done on the node.
    pub fn note_plan(&mut self, node: &Node, plan: &Plan) {
        for book in self.iter_mut() {
            let among = |rules: &[Arc<Rule>]| rules.iter().any(|rule| rule.name == book.rule.name);
            if among(&plan.release) {
                book.owed.insert(node.name.clone());
            } else {
                book.owed.remove(&node.name);
                // Outside the selector with nothing to lift: the taint is another rule's now.
                if book.rule.is_enforcing() && !book.members.contains_key(&node.name) {
                    book.changed |= book.remembered.remove(&node.name).is_some();
                }
            }
            if among(&plan.spared) {
                book.spared.insert(node.name.clone());
            } else {
                book.spared.remove(&node.name);
            }
            if !plan.rules().any(|rule| rule.name == book.rule.name) {
                book.changed |= book.failed.remove(&node.name).is_some();
            }
        }
    }

    /// The node cannot be judged yet, so no rule that is being deleted may count it as released.
    pub fn leave_open(&mut self, name: &Str) {
        self.iter_mut().filter(|book| book.rule.deleting).for_each(|book| _ = book.owed.insert(name.clone()));
    }

    /// The write for this node has shown in the watch, or has failed.
    pub fn unreserve(&mut self, name: &Str) {
        self.iter_mut().for_each(|book| _ = book.reserved.remove(name));
    }
}

impl Ledger for Books {
    fn remembers(&self, rule: &Rule, node: &Node) -> bool {
        self.0.get(&rule.name).is_some_and(|book| book.remembers(node))
    }

    fn has_room(&self, rule: &Rule) -> bool {
        self.0.get(&rule.name).is_some_and(|book| book.room() > 0)
    }
}

impl Book {
    fn open(rule: &Arc<Rule>, cluster: &Cluster) -> Self {
        let recorded = rule.record.held.iter().filter_map(|name| cluster.nodes.get(name));
        let remembered =
            recorded.filter(|node| rule.recorded_as_held(node)).map(|node| (node.name.clone(), node.uid.clone()));
        Self {
            rule: rule.clone(),
            opened: Instant::now(),
            members: HashMap::default(),
            held: 0,
            remembered: remembered.collect(),
            reserved: HashSet::default(),
            owed: HashSet::default(),
            spared: BTreeSet::new(),
            failed: BTreeMap::new(),
            changed: true,
        }
    }

    pub fn remembers(&self, node: &Node) -> bool {
        self.remembered.get(&node.name) == Some(&node.uid)
    }

    pub fn selected(&self) -> usize {
        self.members.len()
    }

    /// How many more nodes it may taint. None until its finalizer is on, or a deletion could strand them.
    pub fn room(&self) -> usize {
        match self.rule.brakes.max_held {
            _ if !self.rule.has_finalizer() => 0,
            Some(limit) => limit.of(self.selected()).saturating_sub(self.held + self.reserved.len()),
            None => usize::MAX,
        }
    }

    /// No node carries, or is about to carry, a taint that this rule must lift.
    pub fn is_clear(&self) -> bool {
        self.owed.is_empty() && self.reserved.is_empty()
    }

    pub fn reserve(&mut self, node: &Node) {
        self.reserved.insert(node.name.clone());
        self.remembered.insert(node.name.clone(), node.uid.clone());
    }

    pub fn forget(&mut self, name: &Str) {
        self.set_member(name, None);
        self.changed |= self.remembered.remove(name).is_some() | self.failed.remove(name).is_some();
        self.changed |= self.lists_non_members();
        self.owed.remove(name);
        self.spared.remove(name);
    }

    /// `None` if the rule does not select the node.
    pub fn look_at(&mut self, node: &Node, now: Time) -> Option<Sighting> {
        let rule = self.rule.clone();
        let verdict = gate::evaluate(&rule, node, now);
        let member = verdict.map(|verdict| {
            let mut hasher = foldhash::fast::FixedState::default().build_hasher();
            (std::mem::discriminant(&verdict.standing), &node.uid).hash(&mut hasher);
            gate::checks(&rule, node, now).for_each(|check| check.reading().hash(&mut hasher));
            Member { held: verdict.held, digest: hasher.finish() }
        });
        let changed = self.set_member(&node.name, member);
        self.changed |= self.lists_non_members();

        let held = node.taint(&rule.spec.taint).is_some();
        let newly_held = held && verdict.is_some() && rule.is_enforcing() && !self.remembers(node);
        if newly_held {
            self.remembered.insert(node.name.clone(), node.uid.clone());
        } else if !held || !self.remembers(node) {
            self.changed |= self.remembered.remove(&node.name).is_some();
        }
        verdict.map(|verdict| Sighting { verdict, changed, adopted: newly_held && !gate::put_there(&rule, node) })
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
        let held = |member: Option<Member>| usize::from(member.is_some_and(|member| member.held));
        self.held = self.held + held(member) - held(before);
        self.changed |= before != member;
        before != member
    }
}
