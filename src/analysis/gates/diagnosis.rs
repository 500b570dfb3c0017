//! Why one startup taint is still on one node.

use std::{cell::RefCell, rc::Rc};

use chrono::TimeDelta;
use foldhash::HashMap;
use serde::Serialize;

use super::profile::{Profile, Remover, includes};
use crate::{
    analysis::agents::{AgentState, Agents, KeptOff},
    model::{Cluster, Key, Kind, KnownTaint, Node, Phase, Pod, Since, Status, Str, Taint, TaintClass, Time},
};

/// How long a remover that works may take once the agent is Ready.
const LIFTING: TimeDelta = TimeDelta::minutes(1);
/// An agent often fails once or twice while the node starts.
const STARTING_TROUBLE: TimeDelta = TimeDelta::minutes(2);
const TELLING_RESTARTS: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, strum::EnumDiscriminants)]
#[serde(tag = "cause", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[strum_discriminants(name(GateCauseKind), derive(Hash, PartialOrd, Ord))]
pub enum GateCause {
    /// The agent's state says why.
    AgentNotReady,
    /// The remover's pod is failing or Pending.
    RemoverDown,
    RemoverMissing,
    /// It is off unless somebody has switched it on.
    RemoverOff {
        how: String,
    },
    /// The agent lifts it itself, and only for a while after it starts.
    GaveUp,
    PutBack {
        sign: Reopening,
    },
    /// There is neither such a DaemonSet nor such a pod, but the tool may be on its way or go by another name.
    AgentMissing {
        agent: Str,
    },
    /// Nothing of the tool is left, and the node works without it.
    Uninstalled {
        agent: Str,
        /// They may hold only some namespaces.
        by_saved_files: bool,
    },
    DriverNotRegistered {
        driver: Str,
    },
    /// Nothing that we can see stands in the way.
    NotLifted,
    /// The agent became Ready a moment ago.
    Lifting,
    WaitsFor {
        gate: Str,
    },
    NodeNotReady,
    /// Pods or DaemonSets were not read.
    Unread,
}

/// What shows that the node once took pods.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "by", rename_all = "kebab-case")]
pub enum Reopening {
    /// The taint is younger than the agent's readiness.
    TimeAdded,
    /// Karpenter has seen every startup taint go.
    Initialized,
    /// It runs there without tolerating the taint.
    Pod { pod: Key },
    /// It changed the node's taints long after the agent became Ready.
    Writer { manager: Str },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub node: Str,
    pub taint: Taint,
    pub gate: Str,
    pub since: Option<Since>,
    #[serde(flatten)]
    pub cause: GateCause,
    pub agent: Option<AgentState>,
    /// Only the agent's name or its tolerations tie it to the taint.
    pub agent_is_guess: bool,
    pub remover: Option<Remover>,
    pub advice: Option<String>,
    #[serde(skip)]
    pub command: Option<String>,
    /// It has gone wrong, or on for too long. Otherwise the node is simply starting.
    pub is_stuck: bool,
    /// It has outlasted its patience.
    #[serde(skip)]
    pub is_overdue: bool,
    /// What lifts it may be among the pods that were not read.
    #[serde(skip)]
    pub is_remover_unread: bool,
}

impl Diagnosis {
    /// It would come right by itself once something else on the node does.
    pub fn is_symptom(&self) -> bool {
        matches!(self.cause, GateCause::WaitsFor { .. } | GateCause::NodeNotReady)
    }
}

pub struct Diagnoser<'a> {
    pub(super) cluster: &'a Cluster,
    pub agents: Agents<'a>,
    profiles: RefCell<HashMap<Str, Rc<Profile<'a>>>>,
    now: Time,
}

impl<'a> Diagnoser<'a> {
    pub fn new(cluster: &'a Cluster, now: Time) -> Self {
        Self { cluster, agents: Agents::new(cluster), profiles: RefCell::default(), now }
    }

    pub(super) fn profile(&self, taint: &Taint) -> Rc<Profile<'a>> {
        let mut profiles = self.profiles.borrow_mut();
        profiles.entry(taint.key.clone()).or_insert_with(|| Rc::new(Profile::of(self.cluster, taint))).clone()
    }

    /// One for each of the node's startup taints, causes before their symptoms.
    pub fn diagnose(&self, node: &Node) -> Vec<Diagnosis> {
        let taints = self.cluster.gates_on(node).filter(|taint| !taint.is_readiness());
        let mut all: Vec<_> = taints.map(|taint| self.alone(node, taint)).collect();
        for i in 0..all.len() {
            let Some(cause) = self.awaited(node, &all[i], &all) else { continue };
            // Gates that wait for each other are a deadlock, and the last of them is left as its cause.
            let is_circular = matches!(&cause, GateCause::WaitsFor { gate } if *root_of(gate, &all) == all[i].gate);
            if !is_circular {
                all[i].cause = cause;
            }
        }
        for i in 0..all.len() {
            if let GateCause::WaitsFor { gate } = &all[i].cause {
                all[i].cause = GateCause::WaitsFor { gate: root_of(gate, &all).clone() };
            }
            all[i].is_stuck = self.is_stuck(&all[i]);
        }
        all.sort_by_key(|one| (GateCauseKind::from(&one.cause), one.gate.clone()));
        all
    }

    /// Without regard to the node's other gates.
    fn alone(&self, node: &Node, taint: &Taint) -> Diagnosis {
        let profile = self.profile(taint);
        let known = profile.known;
        let is_other_agent = |pod: &&Pod| {
            known.is_some_and(|known| includes(&known.agent, pod)) && !profile.agents.iter().any(|set| set.owns(pod))
        };
        let others = self.agents.pods_for(node).filter(is_other_agent).map(AgentState::of_pod);
        let agent = self.agents.worst_of(&profile.agents, node).into_iter().chain(others).min_by_key(AgentState::kind);
        let remover = profile.remover().cloned();
        let mut cause = match (&agent, &profile.agent_name) {
            (Some(AgentState::PodsUnread { .. }), _) => GateCause::Unread,
            (Some(AgentState::Ready { since, .. }), _) => self.beside_ready_agent(node, taint, &profile, *since),
            (Some(_), _) => GateCause::AgentNotReady,
            (None, Some(name)) if self.cluster.feed(Kind::DaemonSets).listed && self.knows_all_pods_on(node) => {
                GateCause::AgentMissing { agent: name.clone() }
            }
            (None, Some(_)) => GateCause::Unread,
            (None, None) if remover.as_ref().is_some_and(Remover::is_down) => GateCause::RemoverDown,
            (None, None) => GateCause::NotLifted,
        };
        let since = self.since(node, taint, known, agent.as_ref(), &cause);
        let is_overdue = since.is_some_and(|since| self.now - since.at >= self.cluster.knowledge.patience(&taint.key));
        if let (GateCause::AgentMissing { agent }, true) = (&cause, is_overdue)
            && !self.is_needed(node, &profile)
        {
            cause = GateCause::Uninstalled { agent: agent.clone(), by_saved_files: self.cluster.is_from_files() };
        }
        Diagnosis {
            is_overdue,
            is_remover_unread: remover.is_none() && known.is_some_and(|known| !known.remover.is_empty()),
            node: node.name.clone(),
            taint: taint.clone(),
            gate: self.cluster.gate_name(node, taint),
            since,
            cause,
            agent,
            agent_is_guess: profile.is_guess,
            remover,
            advice: known.and_then(|known| known.advice.clone()),
            command: known.and_then(|known| known.command.clone()),
            is_stuck: false,
        }
    }

    /// Whether anything shows that a tool whose agent is missing is still in use, or that the node cannot do without it.
    fn is_needed(&self, node: &Node, profile: &Profile) -> bool {
        let Some(known) = profile.known else { return true };
        let is_registered = |driver: &Str| self.cluster.tables.csi_nodes.values().any(|own| own.has(driver));
        let may_have_a_remover = match profile.remover() {
            Some(remover) => matches!(remover, Remover::Found(_)),
            None => !known.remover.is_empty() && self.cluster.feed(Kind::Pods).is_withheld(),
        };
        !node.is_ready() || may_have_a_remover || known.waits_for_more || known.csi_driver.iter().any(is_registered)
    }

    /// Saved files with DaemonSets and no pods are taken at their word.
    fn knows_all_pods_on(&self, node: &Node) -> bool {
        self.cluster.knows_pods_on(&node.name, &Str::default()) || !self.cluster.feed(Kind::Pods).is_withheld()
    }

    fn beside_ready_agent(
        &self,
        node: &Node,
        taint: &Taint,
        profile: &Profile,
        ready_since: Option<Time>,
    ) -> GateCause {
        let ready_since = ready_since.map(|at| node.by_our_clock(at));
        let ready_for = ready_since.map_or(TimeDelta::MAX, |at| self.now - at);
        let added_lately = taint.time_added.is_some_and(|at| self.now - node.by_our_clock(at) < LIFTING);
        let known = profile.known;
        if let Some(driver) = known.and_then(|known| self.unregistered_driver(node, known)) {
            return GateCause::DriverNotRegistered { driver };
        }
        match profile.remover() {
            Some(remover) if remover.is_down() => return GateCause::RemoverDown,
            _ if ready_for < LIFTING || added_lately => return GateCause::Lifting,
            Some(Remover::Missing { .. }) if known.is_some_and(|known| known.opt_in.is_none()) => {
                return GateCause::RemoverMissing;
            }
            _ => {}
        }
        // A guess is no ground for lifting a taint.
        if !profile.is_guess
            && known.is_some_and(|known| !known.waits_for_more)
            && let Some(sign) = self.reopening(node, taint).or_else(|| late_write(node, taint, ready_since?))
        {
            return GateCause::PutBack { sign };
        }
        match known {
            Some(KnownTaint { opt_in: Some(how), .. }) => GateCause::RemoverOff { how: how.clone() },
            Some(KnownTaint { gives_up_after: Some(span), .. }) if ready_for >= span.0 => GateCause::GaveUp,
            _ => GateCause::NotLifted,
        }
    }

    fn unregistered_driver(&self, node: &Node, known: &KnownTaint) -> Option<Str> {
        let driver = known.csi_driver.as_ref()?;
        let csi_node = self.cluster.tables.csi_nodes.get(&Key::global(&node.name));
        let is_registered =
            csi_node.is_some_and(|own| if known.csi_limit { own.limit(driver).is_some() } else { own.has(driver) });
        // Where no node has a CSINode, no kubelet is writing them.
        (!is_registered && !self.cluster.tables.csi_nodes.is_empty()).then(|| driver.clone())
    }

    fn reopening(&self, node: &Node, taint: &Taint) -> Option<Reopening> {
        // Karpenter waits only for the taints that its NodeClaims call startup taints.
        let was_awaited = self.cluster.is_claimed_for_startup(taint);
        if was_awaited && node.labels.get("karpenter.sh/initialized").is_some_and(|value| value == "true") {
            return Some(Reopening::Initialized);
        }
        let mut pods = self.cluster.pods.on_node(&node.name).iter();
        // A pod with no controller may have named its node itself, and so got past the scheduler.
        let was_scheduled = |pod: &Pod| !pod.mirror && pod.owner.is_some() && pod.phase == Phase::Running;
        let pod = pods.find(|pod| was_scheduled(pod) && pod.shape.is_barred_by(taint))?;
        Some(Reopening::Pod { pod: pod.key.clone() })
    }

    /// A pool's taint is as old as the node, unless something shows that it was once gone.
    fn since(
        &self,
        node: &Node,
        taint: &Taint,
        known: Option<&KnownTaint>,
        agent: Option<&AgentState>,
        cause: &GateCause,
    ) -> Option<Since> {
        if let Some(at) = taint.time_added {
            return Some(Since { at: node.by_our_clock(at), estimate: false });
        }
        let pod = agent.and_then(AgentState::pod).and_then(|key| self.cluster.pods.get(key));
        let failed = pod.filter(|pod| !pod.ready).and_then(|pod| pod.ready_changed.or(pod.created));
        let failed = failed.map(|at| node.by_our_clock(at));
        let came_back = if matches!(cause, GateCause::PutBack { .. }) || self.reopening(node, taint).is_some() {
            node.taints_written().or(failed)
        } else if known.is_some_and(|known| known.comes_back) {
            failed
        } else {
            None
        };
        node.joined().max(came_back).map(|at| Since { at, estimate: true })
    }

    /// What else on the node must come right before this gate's agent can.
    fn awaited(&self, node: &Node, one: &Diagnosis, all: &[Diagnosis]) -> Option<GateCause> {
        let waits_for = |taint: &Taint| Some(GateCause::WaitsFor { gate: self.cluster.gate_name(node, taint) });
        let others = || all.iter().filter(|other| other.taint.key != one.taint.key);
        let is_network = |gate: &Diagnosis| self.profile(&gate.taint).known.is_some_and(|known| known.network);
        let ready = node.condition("Ready").map(|ready| &ready.status);
        match &one.agent {
            // What its pods last said may be long out of date.
            _ if ready == Some(&Status::Unknown) => Some(GateCause::NodeNotReady),
            Some(AgentState::Starting { host_network: false, waiting: Some(_), .. }) if !is_network(one) => {
                let network = others().find(|other| is_network(other) && other.cause == GateCause::AgentNotReady);
                match network {
                    Some(network) => waits_for(&network.taint),
                    None => (!node.is_ready()).then_some(GateCause::NodeNotReady),
                }
            }
            Some(AgentState::KeptOff(KeptOff { taints, .. })) => {
                let will_go = |taint: &Taint| {
                    taint.key != one.taint.key
                        && (self.cluster.is_gate(taint)
                            || self.cluster.class_of(taint) == TaintClass::Mirror && !is_network(one))
                };
                if !taints.iter().all(will_go) {
                    return None;
                }
                taints.iter().find(|taint| self.cluster.is_gate(taint)).map_or(Some(GateCause::NodeNotReady), waits_for)
            }
            // A provisioner sets the node's labels as it lifts its own taint.
            Some(AgentState::NotSelected { .. }) => {
                let provisioner =
                    others().find(|other| !other.agent_is_guess && self.profile(&other.taint).agent_name.is_none());
                waits_for(&provisioner?.taint)
            }
            _ => None,
        }
    }

    fn is_stuck(&self, Diagnosis { since, cause, agent, agent_is_guess, remover, is_overdue, .. }: &Diagnosis) -> bool {
        let age = since.map_or(TimeDelta::zero(), |since| self.now - since.at);
        let is_sure = match (cause, agent) {
            (GateCause::Lifting, _) => return false,
            (GateCause::AgentNotReady, _)
                if remover.as_ref().is_some_and(Remover::is_down) && age >= STARTING_TROUBLE =>
            {
                true
            }
            (GateCause::AgentNotReady, Some(AgentState::Failing { container, .. })) => {
                container.restarts >= TELLING_RESTARTS || !container.crashes() || age >= STARTING_TROUBLE
            }
            (GateCause::AgentNotReady, Some(AgentState::KeptOff(_) | AgentState::NotSelected { .. })) => {
                !agent_is_guess || age >= STARTING_TROUBLE
            }
            (GateCause::AgentNotReady, Some(AgentState::Unscheduled { pod })) => {
                self.cluster.pods.get(pod).is_some_and(|pod| pod.scheduler_message().is_some()) && age >= LIFTING
            }
            (GateCause::RemoverDown | GateCause::RemoverMissing | GateCause::AgentMissing { .. }, _) => true,
            (GateCause::GaveUp | GateCause::PutBack { .. } | GateCause::Uninstalled { .. }, _) => true,
            _ => false,
        };
        is_sure || *is_overdue
    }
}

/// The gate at the end of the chain of those that wait for another.
fn root_of<'a>(mut gate: &'a Str, all: &'a [Diagnosis]) -> &'a Str {
    for _ in all {
        match all.iter().find(|one| one.gate == *gate).map(|one| &one.cause) {
            Some(GateCause::WaitsFor { gate: next }) => gate = next,
            _ => break,
        }
    }
    gate
}

fn late_write(node: &Node, taint: &Taint, ready_since: Time) -> Option<Reopening> {
    /// They rewrite the whole list for their own taints.
    const BYSTANDERS: [&str; 7] =
        ["kube-controller-manager", "kubelet", "nodegate", "karpenter", "cilium", "csi", "pilot"];
    if let Some(added) = taint.time_added {
        return (node.by_our_clock(added) - ready_since > LIFTING).then_some(Reopening::TimeAdded);
    }
    let (manager, written) = (node.taints_writer()?, node.taints_written()?);
    // The write that made the node is not a later one, whatever the agent's clock says.
    let is_late = written - ready_since.max(node.joined()?) > TimeDelta::minutes(15);
    (is_late && !BYSTANDERS.iter().any(|name| manager.contains(name)))
        .then(|| Reopening::Writer { manager: manager.clone() })
}
