//! Whose each taint is, and so whether a node takes pods.

use serde::Serialize;

use super::{AgentRole, Cluster, DaemonSet, Effect, KnownTaint, Node, Str, Taint, TaintClass};

/// The taint that follows `spec.unschedulable`.
pub const CORDON_KEY: &str = "node.kubernetes.io/unschedulable";

/// A key that nobody has told us of is a gate if it has one of these in it, punctuation aside.
const GATE_WORDS: [&str; 6] = ["notready", "unready", "uninitialized", "uninitialised", "initializing", "initialising"];

/// A node has the first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum NodeState {
    Held,
    /// `Ready` is not True, or Kubernetes has tainted it for pressure or for its network.
    #[strum(to_string = "not ready")]
    NotReady,
    Leaving,
    Cordoned,
    Open,
}

impl Cluster {
    pub fn known_taint(&self, taint: &Taint) -> Option<&KnownTaint> {
        self.knowledge.taint(&taint.key)
    }

    /// Whether a NodeClaim names it as a startup taint.
    pub fn is_claimed_for_startup(&self, taint: &Taint) -> bool {
        self.startup_taint_keys.contains(&taint.key)
    }

    pub fn role_of(&self, set: &DaemonSet) -> Option<AgentRole> {
        self.knowledge.role(&set.key, &set.labels)
    }

    pub fn class_of(&self, taint: &Taint) -> TaintClass {
        let looks_like_a_gate = || {
            let letters: String = taint.key.to_lowercase().matches(char::is_alphabetic).collect();
            let says_startup = taint.key.split(|c: char| !c.is_alphabetic()).any(|word| word == "startup");
            says_startup || self.is_claimed_for_startup(taint) || GATE_WORDS.iter().any(|word| letters.contains(word))
        };
        if taint.is_readiness() {
            TaintClass::Rule
        } else if let Some(known) = self.known_taint(taint) {
            known.class
        } else if looks_like_a_gate() {
            TaintClass::Startup
        } else {
            TaintClass::Standing
        }
    }

    /// A taint that should lift once the node is ready. Another tool's counts only if it keeps pods off.
    pub fn is_gate(&self, taint: &Taint) -> bool {
        taint.is_readiness() || taint.keeps_pods_off() && self.class_of(taint) == TaintClass::Startup
    }

    /// The rule or the tool, if that is known.
    pub fn owner_of(&self, node: &Node, taint: &Taint) -> Option<Str> {
        if !taint.is_readiness() {
            return self.known_taint(taint)?.owner.clone();
        }
        let owners = self.rules.values().filter(|rule| rule.spec.taint.same_as(taint));
        owners.min_by_key(|rule| (!rule.selects(node), rule.spec.dry_run)).map(|rule| rule.name.clone())
    }

    /// What people call the gate: its owner, or else its key.
    pub fn gate_name(&self, node: &Node, taint: &Taint) -> Str {
        match (self.owner_of(node, taint), taint.key.split_once('/').and_then(|(_, name)| name.split_once('.'))) {
            // Such an owner has a gate for each of many agents.
            (Some(owner), Some((_, agent))) if self.known_taint(taint).is_some_and(|known| known.agent_in_key) => {
                format!("{owner}/{agent}").into()
            }
            (owner, _) => owner.unwrap_or_else(|| taint.key.clone()),
        }
    }

    pub fn gates_on<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Taint> + Clone {
        node.taints.iter().filter(|taint| self.is_gate(taint))
    }

    pub fn leaving_taint<'a>(&self, node: &'a Node) -> Option<&'a Taint> {
        node.taints.iter().find(|taint| taint.keeps_pods_off() && self.class_of(taint) == TaintClass::Leaving)
    }

    /// One that Kubernetes keeps on an unhealthy node.
    pub fn is_health_taint(&self, taint: &Taint) -> bool {
        taint.key != CORDON_KEY && self.class_of(taint) == TaintClass::Mirror
    }

    pub fn state_of(&self, node: &Node) -> NodeState {
        self.state_with(node, &node.taints)
    }

    /// The state that the node would have with these taints.
    pub fn state_with(&self, node: &Node, taints: &[Taint]) -> NodeState {
        let by_taint = taints.iter().map(|taint| match self.class_of(taint) {
            TaintClass::Rule => NodeState::Held,
            _ if taint.effect == Effect::PreferNoSchedule => NodeState::Open,
            TaintClass::Startup => NodeState::Held,
            TaintClass::Mirror if taint.key == CORDON_KEY => NodeState::Cordoned,
            TaintClass::Mirror => NodeState::NotReady,
            TaintClass::Leaving => NodeState::Leaving,
            TaintClass::Standing => NodeState::Open,
        });
        let by_field = if !node.is_ready() {
            NodeState::NotReady
        } else if node.deleted.is_some() {
            NodeState::Leaving
        } else if node.cordoned {
            NodeState::Cordoned
        } else {
            NodeState::Open
        };
        by_taint.fold(by_field, NodeState::min)
    }
}
