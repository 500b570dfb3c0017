//! On one node: which rules can never let go, because a taint keeps their reporter out.

use serde::Serialize;

use crate::{
    analysis::{
        conditions::is_new,
        reporters::{Reporter, Reporters},
    },
    gate::{Standing, Verdict, checks, evaluate},
    model::{Cluster, Effect, Node, Policy, RequiredCondition, Rule, Taint, TaintClass, Time},
};

/// A rule, with the reporters of each of its conditions.
pub struct RuleReporters<'a> {
    pub rule: &'a Rule,
    pub reporters: Vec<Reporters<'a>>,
    /// The taint of some rule would keep out one of those reporters.
    pub exposed: bool,
}

/// Ordered from worst to mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeadlockState {
    /// The node is held, or about to be, and will stay so.
    Deadlocked,
    /// The reporter will come once another rule lets go.
    Waiting,
    /// The node is held, and its reporter runs only because it was there before the taint.
    Irreplaceable,
    /// It would deadlock if the node were held with no reporter on it.
    Latent,
}

pub struct Lock<'a> {
    pub rule: &'a Rule,
    pub need: &'a RequiredCondition,
    pub reporter: Reporter<'a>,
    /// What keeps the reporter out, each with its rule. Empty when its own nodeSelector or affinity does.
    pub blocking: Vec<BlockingTaint<'a>>,
    pub state: DeadlockState,
    /// The rules wait for each other, or the rule for itself.
    pub circular: bool,
}

/// A taint that keeps a reporter out, and the rule that it belongs to.
pub type BlockingTaint<'a> = (&'a Taint, Option<&'a Rule>);

/// A node as it is or, for `worst`, as it would be with every rule failing and no reporter on it.
struct NodeState<'a, 's> {
    cluster: &'a Cluster,
    node: &'a Node,
    holding: Vec<&'s RuleReporters<'a>>,
    /// Taints that are no rule's, and that nothing is about to lift.
    foreign_taints: Vec<&'a Taint>,
    worst: bool,
    now: Time,
}

pub fn locks<'a>(cluster: &'a Cluster, gates: &[RuleReporters<'a>], node: &'a Node, now: Time) -> Vec<Lock<'a>> {
    let judged: Vec<_> = gates.iter().filter_map(|gate| Some((gate, evaluate(gate.rule, node, now)?))).collect();
    let holds = |verdict: &Verdict| {
        !verdict.met && (verdict.held || matches!(verdict.standing, Standing::Unmet | Standing::HoldDue(_)))
    };
    let passes = |taint: &Taint| {
        taint.key.starts_with("node.kubernetes.io/")
            || cluster.class_of(taint) == TaintClass::Startup
            || judged.iter().any(|(gate, _)| gate.rule.spec.taint.same_as(taint))
            || cluster
                .rules
                .values()
                .any(|rule| !rule.spec.dry_run && rule.spec.taint.same_as(taint) && rule.selects(node))
    };
    let present = NodeState {
        cluster,
        node,
        holding: judged.iter().filter(|(_, verdict)| holds(verdict)).map(|(gate, _)| *gate).collect(),
        foreign_taints: node.taints.iter().filter(|taint| !passes(taint)).collect(),
        worst: false,
        now,
    };
    let exposed = judged.iter().map(|(gate, _)| *gate).filter(|gate| gate.exposed);
    let worst = NodeState { holding: exposed.collect(), foreign_taints: vec![], worst: true, ..present };

    let mut locks = present.deadlocked();
    let is_first_of_rule = |locks: &[Lock], lock: &Lock| locks.iter().all(|known| known.rule.name != lock.rule.name);
    for gate in &present.holding {
        let waiting = present.lock(gate, &present.holding).filter(|lock| is_first_of_rule(&locks, lock));
        let waiting = waiting.filter(|lock| !present.is_starting_in_order(lock));
        locks.extend(waiting.map(|lock| Lock { state: DeadlockState::Waiting, ..lock }));
    }
    for lock in worst.deadlocked().into_iter().filter(|lock| lock.circular) {
        if is_first_of_rule(&locks, &lock) {
            let held = lock
                .blocking
                .iter()
                .any(|(taint, _)| present.holding.iter().any(|gate| gate.rule.spec.taint.same_as(taint)));
            let running = held && lock.reporter.pod_on(cluster, node).is_some();
            locks.push(Lock {
                state: if running { DeadlockState::Irreplaceable } else { DeadlockState::Latent },
                ..lock
            });
        }
    }
    locks
}

impl<'a> NodeState<'a, '_> {
    /// Lets go of every rule whose reporters can run, which may let in the reporters of others. The rest are deadlocked.
    fn deadlocked(&self) -> Vec<Lock<'a>> {
        let mut left = self.holding.clone();
        loop {
            let (gates, mut locks): (Vec<_>, Vec<_>) =
                left.iter().filter_map(|gate| Some((*gate, self.lock(gate, &left)?))).unzip();
            if gates.len() == left.len() {
                for i in 0..locks.len() {
                    locks[i].circular = waits_for_itself(&locks, locks[i].rule);
                }
                return locks;
            }
            left = gates;
        }
    }

    /// What keeps the gate from passing while the taints of `holding` are on.
    fn lock(&self, gate: &RuleReporters<'a>, holding: &[&RuleReporters<'a>]) -> Option<Lock<'a>> {
        let unmet =
            checks(gate.rule, self.node, self.now).zip(&gate.reporters).filter(|(check, _)| self.worst || !check.met);
        let locks = unmet.map(|(check, reporters)| {
            let absent = check.condition.is_none();
            let mut meant =
                reporters.for_node(self.node).map(|reporter| (reporter, self.blocking(reporter, holding, absent)));
            let (reporter, blocking) = match meant.next() {
                Some(first) if first.1.is_empty() || meant.any(|(_, blocking)| blocking.is_empty()) => return None,
                Some(first) => first,
                None if absent && !self.worst => (*reporters.all().first()?, vec![]),
                None => return None,
            };
            Some(Lock {
                rule: gate.rule,
                need: check.need,
                reporter,
                blocking,
                state: DeadlockState::Deadlocked,
                circular: false,
            })
        });
        match gate.rule.spec.condition_policy.unwrap_or_default() {
            Policy::AllOf => locks.flatten().next(),
            Policy::AnyOf => locks.collect::<Option<Vec<_>>>()?.into_iter().next(),
        }
    }

    fn blocking(
        &self,
        reporter: Reporter,
        holding: &[&RuleReporters<'a>],
        never_reported: bool,
    ) -> Vec<BlockingTaint<'a>> {
        let of_rules = holding.iter().map(|gate| (&gate.rule.spec.taint, Some(gate.rule))).map(|(taint, rule)| {
            // The value on the node may differ from the rule's, and tolerations read the one on the node.
            (self.node.taint(taint).unwrap_or(taint), rule)
        });
        let all = of_rules.chain(self.foreign_taints.iter().map(|taint| (*taint, None)));
        let blocking: Vec<BlockingTaint> = all.filter(|(taint, _)| reporter.set.shape.is_barred_by(taint)).collect();
        if self.worst || blocking.is_empty() || blocking.iter().any(|(taint, _)| taint.effect == Effect::NoExecute) {
            return blocking;
        }
        let pods_read = self.cluster.knows_pods_on(&self.node.name, &reporter.set.key.namespace);
        let running = if pods_read { reporter.pod_on(self.cluster, self.node).is_some() } else { !never_reported };
        if running { vec![] } else { blocking }
    }

    /// On a new node, one reporter often waits for another's rule, as a driver waits for the network.
    fn is_starting_in_order(&self, lock: &Lock) -> bool {
        let is_on_its_way = |rule: &Rule| {
            let gate = self.holding.iter().find(|gate| gate.rule.name == rule.name);
            gate.is_some_and(|gate| {
                gate.reporters.iter().any(|reporters| reporters.for_node(self.node).next().is_some())
            })
        };
        is_new(self.node, self.now) && lock.blocking.iter().all(|(_, rule)| rule.is_some_and(is_on_its_way))
    }
}

fn waits_for_itself(locks: &[Lock], rule: &Rule) -> bool {
    let (mut reached, mut next) = (vec![&rule.name], 0);
    while let Some(&name) = reached.get(next) {
        let blocking = locks.iter().filter(|lock| lock.rule.name == *name).flat_map(|lock| &lock.blocking);
        for awaited in blocking.filter_map(|(_, rule)| *rule) {
            if awaited.name == rule.name {
                return true;
            }
            if !reached.contains(&&awaited.name) {
                reached.push(&awaited.name);
            }
        }
        next += 1;
    }
    false
}
