//! Each node's standing with the rules, and the sums over all nodes. A node's change costs work for that node only.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use chrono::TimeDelta;
use foldhash::{HashMap, HashSet};
use strum::EnumCount;

use crate::{
    analysis::{Finding, PATIENCE, is_new, joining, knows_the_rules, orphan_reason, trust},
    gate::{Standing, checks, evaluate, held_since},
    model::{Cluster, Mode, Node, NodeState, Rule, Severity, Since, Str, Taint, Time, Touched, after},
};

/// A sparkline has this many bars, each for [`SAMPLE_SPAN`].
pub const SAMPLES: usize = 16;
const SAMPLE_SPAN: TimeDelta = TimeDelta::seconds(5);

/// Ordered from worst to best. A node has the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumCount, strum::EnumIter)]
pub enum NodeHealth {
    Held,
    /// It carries a readiness taint that no rule owns.
    Orphaned,
    /// It carries a readiness taint whose rule we cannot read, or is about to lift it.
    Tainted,
    NotReady,
    /// It fails an enforcing rule and is not held: it is exempt or spared, or nobody enforces.
    Failing,
    Leaving,
    Cordoned,
    /// It is new, and held or not ready as new nodes are. No finding is about it.
    Joining,
    Open,
}

impl NodeHealth {
    pub fn word(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Leaving => "leaving",
            Self::Joining => "joining",
            Self::Orphaned => "orphan taint",
            Self::Tainted => "tainted",
            Self::NotReady => "not ready",
            Self::Failing => "failing",
            Self::Cordoned => "cordoned",
            Self::Open => "open",
        }
    }
}

/// How many nodes are in each state of [`NodeHealth`].
#[derive(Clone, Copy, Debug, Default)]
pub struct HealthCounts([usize; NodeHealth::COUNT]);

impl HealthCounts {
    pub fn of(&self, health: NodeHealth) -> usize {
        self.0[health as usize]
    }

    pub fn of_mut(&mut self, health: NodeHealth) -> &mut usize {
        &mut self.0[health as usize]
    }

    pub fn total(&self) -> usize {
        self.0.iter().sum()
    }
}

#[derive(Debug)]
pub struct NodeRow {
    pub node: Arc<Node>,
    pub state: NodeState,
    pub health: NodeHealth,
    /// The other tools' gates that hold it.
    pub gates: Box<[Str]>,
    /// One for each rule that selects it.
    pub verdicts: Box<[RuleVerdict]>,
    pub held_since: Option<Since>,
    /// The readiness taints that nothing will lift.
    pub orphans: Box<[Taint]>,
    /// The labels and annotations that it should not have been able to give itself.
    pub flags: Vec<Str>,
    recheck: Option<Time>,
}

#[derive(Debug)]
pub struct RuleVerdict {
    pub rule: Arc<Rule>,
    pub held: bool,
    pub standing: Standing,
    /// A bit for each of the rule's conditions that keeps the node from passing.
    unmet: u64,
}

impl RuleVerdict {
    pub fn unmet_conditions(&self) -> impl Iterator<Item = &Str> {
        self.only_unmet(&self.rule.spec.conditions).map(|need| &need.kind)
    }

    /// Of one item for each of the rule's conditions, those that go with an unmet one.
    fn only_unmet<T>(&self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().zip(0..u64::BITS).filter(|(_, i)| self.unmet >> i & 1 == 1).map(|(item, _)| item)
    }
}

/// What a node is judged by.
struct Judge<'a> {
    cluster: &'a Cluster,
    rules: &'a [Arc<Rule>],
    trusted: &'a [String],
    troubled: &'a HashSet<Str>,
    is_joining: &'a dyn Fn(&Node) -> bool,
    now: Time,
}

impl NodeRow {
    fn new(node: &Arc<Node>, judge: &Judge) -> Self {
        let &Judge { cluster, rules, trusted, now, .. } = judge;
        let others = || cluster.gates_on(node).filter(|taint| !taint.is_readiness());
        let mut recheck = None;
        let verdicts = rules.iter().filter_map(|rule| {
            let verdict = evaluate(rule, node, now)?;
            recheck = recheck.into_iter().chain(verdict.recheck).min();
            let matters = !verdict.met && (verdict.held || verdict.standing != Standing::Bootstrapped);
            let failing = checks(rule, node, now).zip(0..u64::BITS).filter(|(check, _)| matters && !check.met);
            let unmet = failing.fold(0, |bits, (_, i)| bits | 1 << i);
            Some(RuleVerdict { rule: rule.clone(), held: verdict.held, standing: verdict.standing, unmet })
        });
        let is_orphan = |taint: &&Taint| knows_the_rules(cluster) && orphan_reason(cluster, node, taint).is_some();
        let mut row = Self {
            orphans: node.taints.iter().filter(|taint| taint.is_readiness()).filter(is_orphan).cloned().collect(),
            node: node.clone(),
            state: cluster.state_of(node),
            health: NodeHealth::Open,
            gates: others().map(|taint| cluster.gate_name(node, taint)).collect(),
            verdicts: verdicts.collect(),
            held_since: None,
            flags: trust::flags(node, trusted),
            recheck,
        };
        let of_others = others().filter_map(|taint| match taint.time_added {
            Some(at) => Some(Since { at: node.by_our_clock(at), estimate: false }),
            None => Some(Since { at: node.taints_written().or(node.joined())?, estimate: true }),
        });
        row.held_since = row.holders().filter_map(|rule| held_since(rule, node, now)).chain(of_others).min();
        row.health = row.health(judge);
        if row.health == NodeHealth::Joining {
            row.recheck = row.recheck.into_iter().chain(node.created.map(|at| after(at, PATIENCE))).min();
        }
        row
    }

    fn is_joining(&self, judge: &Judge) -> bool {
        let is_closed = matches!(self.state, NodeState::Held | NodeState::NotReady);
        if !is_closed
            || !self.orphans.is_empty()
            || !is_new(&self.node, judge.now)
            || judge.troubled.contains(&self.node.name)
        {
            return false;
        }
        // A continuous rule also holds a node that has started well and then failed.
        self.holders().all(|rule| rule.spec.enforcement_mode == Mode::BootstrapOnly) || (judge.is_joining)(&self.node)
    }

    fn health(&self, judge: &Judge) -> NodeHealth {
        if self.is_joining(judge) {
            NodeHealth::Joining
        } else if self.holders().next().is_some() || !self.gates.is_empty() {
            NodeHealth::Held
        } else if !self.orphans.is_empty() {
            NodeHealth::Orphaned
        } else if self.node.taints.iter().any(Taint::is_readiness) {
            NodeHealth::Tainted
        } else if self.state == NodeState::NotReady {
            NodeHealth::NotReady
        } else if self.verdicts.iter().any(|verdict| verdict.rule.is_enforcing() && verdict.unmet != 0) {
            NodeHealth::Failing
        } else if self.state == NodeState::Leaving {
            NodeHealth::Leaving
        } else if self.state == NodeState::Cordoned {
            NodeHealth::Cordoned
        } else {
            NodeHealth::Open
        }
    }

    pub fn holders(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.verdicts.iter().filter(|verdict| verdict.held).map(|verdict| &verdict.rule)
    }
}

/// One rule's progress.
#[derive(Debug, Default)]
pub struct RuleProgress {
    pub selected: usize,
    pub held: usize,
    /// They fail it and are not held.
    pub failing: usize,
    /// By the index of the condition.
    unmet: Vec<usize>,
    /// The most nodes held in each span, oldest first.
    pub history: VecDeque<usize>,
}

impl RuleProgress {
    /// The index of the condition that most nodes fail, and how many do.
    pub fn worst_condition(&self) -> Option<(usize, usize)> {
        self.unmet.iter().copied().enumerate().rev().filter(|(_, nodes)| *nodes > 0).max_by_key(|(_, nodes)| *nodes)
    }
}

/// A node's row before and after.
pub type RowChange = (Option<Arc<NodeRow>>, Option<Arc<NodeRow>>);

#[derive(Debug, Default)]
pub struct FleetStatus {
    pub rows: HashMap<Str, Arc<NodeRow>>,
    pub progress: HashMap<Str, RuleProgress>,
    pub counts: HealthCounts,
    /// How many nodes are behind a gate, with those that are joining.
    pub held: usize,
    /// The label that groups the map. `None`: the pool.
    pub group_by: Option<Str>,
    pub groups: BTreeMap<Option<Str>, HealthCounts>,
    rules: Vec<Arc<Rule>>,
    knows_the_rules: bool,
    /// The new nodes that a finding is about.
    troubled: HashSet<Str>,
    recheck: Option<Time>,
    sampled: Option<Time>,
}

impl FleetStatus {
    /// Returns the rows that changed, or `None` if all may have.
    pub fn follow(
        &mut self,
        cluster: &Cluster,
        touched: &Touched,
        trusted: &[String],
        now: Time,
    ) -> Option<Vec<RowChange>> {
        let knew_the_rules = std::mem::replace(&mut self.knows_the_rules, knows_the_rules(cluster));
        let is_all =
            touched.all_nodes || touched.rule_intent || touched.taint_classes || knew_the_rules != self.knows_the_rules;
        if is_all {
            self.rules = cluster.rules.values().cloned().collect();
        }
        let is_joining = &joining(cluster, now);
        let judge = Judge { cluster, rules: &self.rules, trusted, troubled: &self.troubled, is_joining, now };
        let row = |node| Arc::new(NodeRow::new(node, &judge));
        if is_all {
            self.rows = cluster.nodes.iter().map(|(name, node)| (name.clone(), row(node))).collect();
            self.recount();
            self.sample(now);
            return None;
        }
        let mut due = Vec::new();
        if self.recheck.is_some_and(|at| at <= now) {
            due.extend(self.rows.values().filter(|row| row.recheck.is_some_and(|at| at <= now)).cloned());
            self.recheck = self.rows.values().filter_map(|row| row.recheck).filter(|at| *at > now).min();
        }
        let names = touched.nodes.iter().chain(due.iter().map(|row| &row.node.name));
        let judged: Vec<_> = names.map(|name| (name, cluster.nodes.get(name).map(row))).collect();
        let changes = judged.into_iter().map(|(name, new)| {
            let old = match &new {
                Some(new) => self.rows.insert(name.clone(), new.clone()),
                None => self.rows.remove(name),
            };
            if let Some(row) = &old {
                self.count(row, -1);
            }
            if let Some(row) = &new {
                self.count(row, 1);
            }
            (old, new)
        });
        let changes = changes.collect();
        self.sample(now);
        Some(changes)
    }

    pub fn regroup(&mut self, label: Option<Str>) {
        self.group_by = label;
        self.recount();
    }

    /// Returns the nodes that may have ceased to count as joining, or begun to.
    pub fn hear_of<'a>(&mut self, findings: impl Iterator<Item = &'a Finding>, now: Time) -> Touched {
        let grave = findings
            .filter(|finding| finding.severity > Severity::Info && finding.since.is_some() && finding.label.is_none());
        let is_new = |name: &&Str| self.rows.get(*name).is_some_and(|row| is_new(&row.node, now));
        let troubled: HashSet<_> = grave.flat_map(|finding| &finding.nodes).filter(is_new).cloned().collect();
        let nodes = troubled.symmetric_difference(&self.troubled).cloned().collect();
        self.troubled = troubled;
        Touched { nodes, ..Touched::default() }
    }

    fn recount(&mut self) {
        let mut before = std::mem::take(&mut self.progress);
        for rule in &self.rules {
            let history = before.remove(&rule.name).unwrap_or_default().history;
            let progress =
                RuleProgress { unmet: vec![0; rule.spec.conditions.len()], history, ..RuleProgress::default() };
            self.progress.insert(rule.name.clone(), progress);
        }
        (self.counts, self.held) = (HealthCounts::default(), 0);
        self.groups.clear();
        self.recheck = None;
        let rows = std::mem::take(&mut self.rows);
        for row in rows.values() {
            self.count(row, 1);
        }
        self.rows = rows;
    }

    fn count(&mut self, row: &NodeRow, sign: isize) {
        let step = |sum: &mut usize| *sum = sum.saturating_add_signed(sign);
        step(self.counts.of_mut(row.health));
        if row.state == NodeState::Held {
            step(&mut self.held);
        }
        let group = self.group_by.as_ref().map_or_else(|| row.node.pool(), |key| row.node.labels.get(key)).cloned();
        let counts = self.groups.entry(group.clone()).or_default();
        step(counts.of_mut(row.health));
        if counts.total() == 0 {
            self.groups.remove(&group);
        }
        for verdict in &row.verdicts {
            let Some(progress) = self.progress.get_mut(&verdict.rule.name) else { continue };
            step(&mut progress.selected);
            if verdict.held {
                step(&mut progress.held);
            } else if verdict.unmet != 0 {
                step(&mut progress.failing);
            }
            for nodes in verdict.only_unmet(&mut progress.unmet) {
                step(nodes);
            }
        }
        if sign > 0 {
            self.recheck = self.recheck.into_iter().chain(row.recheck).min();
        }
    }

    fn sample(&mut self, now: Time) {
        let opens = self.sampled.is_none_or(|at| (now - at).abs() >= SAMPLE_SPAN);
        if opens {
            self.sampled = Some(now);
        }
        for RuleProgress { history, held, .. } in self.progress.values_mut() {
            match history.back_mut() {
                Some(most) if !opens => *most = (*most).max(*held),
                _ => history.push_back(*held),
            }
            if history.len() > SAMPLES {
                history.pop_front();
            }
        }
    }
}
