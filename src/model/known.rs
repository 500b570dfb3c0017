//! What is known of other tools' taints, agents and conditions: `known.toml`, under what the user's config adds.

use std::sync::{Arc, LazyLock};

use chrono::TimeDelta;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Key, Labels, Status, Str, matches_pattern, parse_span};

/// A test checks that it parses.
static BUILT_IN: LazyLock<Known> = LazyLock::new(|| toml::from_str(include_str!("known.toml")).unwrap_or_default());

/// Cheap to clone. The user's entries are tried first.
#[derive(Clone, Debug, Default)]
pub struct Knowledge(Option<Arc<Known>>);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Known {
    pub patience: Option<Span>,
    pub taints: Vec<KnownTaint>,
    pub agents: KnownAgents,
    pub conditions: KnownConditions,
}

/// What a taint is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TaintClass {
    /// A NodeReadinessRule's.
    #[serde(skip_deserializing)]
    Rule,
    /// It should go within minutes of the node's start.
    #[default]
    Startup,
    /// The node is on its way out.
    Leaving,
    /// It follows a field of the node.
    Mirror,
    /// It is meant to stay.
    Standing,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownTaint {
    /// `*` stands for any text.
    pub key: Str,
    #[serde(default)]
    pub class: TaintClass,
    pub owner: Option<Str>,
    pub patience: Option<Span>,
    /// The DaemonSets whose pods on the node must be Ready.
    #[serde(default)]
    pub agent: Workloads,
    /// Until that agent is Ready, no other pod gets a network.
    #[serde(default)]
    pub network: bool,
    /// The key ends in the agent's `NAMESPACE.NAME`.
    #[serde(default)]
    pub agent_in_key: bool,
    /// What lifts it, if the agent does not.
    #[serde(default)]
    pub remover: Workloads,
    /// The agent stops trying this long after it starts.
    pub gives_up_after: Option<Span>,
    /// How to switch on a remover that is off by default.
    pub opt_in: Option<String>,
    /// The node's CSINode must list this driver.
    pub csi_driver: Option<Str>,
    /// And give its limit of volumes.
    #[serde(default)]
    pub csi_limit: bool,
    /// Its owner adds it again whenever the agent is not Ready.
    #[serde(default)]
    pub comes_back: bool,
    /// It waits for more than its agent, so nodegate cannot tell that it should be gone.
    #[serde(default)]
    pub waits_for_more: bool,
    /// The condition that a mirror taint follows.
    pub condition: Option<Str>,
    pub advice: Option<String>,
    /// Where to look when nothing in this cluster shows the cause.
    pub command: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KnownAgents {
    network: Workloads,
    storage: Workloads,
    devices: Workloads,
    discovery: Workloads,
}

/// What other pods need a DaemonSet for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AgentRole {
    Network,
    Storage,
    Devices,
    /// It labels nodes with their hardware.
    Discovery,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownConditions {
    bad_if_true: Vec<String>,
    bad_if_false: Vec<String>,
}

/// Each entry is a pod label as `KEY=VALUE`, or else `NAME` or `NAMESPACE/NAME`, where `*` stands for any text.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Workloads(Vec<String>);

/// A duration as people write it, such as `5m`.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub TimeDelta);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parse_span(&String::deserialize(from)?).map(Self).map_err(de::Error::custom)
    }
}

impl Workloads {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `labels` are those of the workload's pods.
    pub fn include(&self, workload: &Key, labels: &Labels) -> bool {
        self.0.iter().any(|entry| match (entry.split_once('='), entry.split_once('/')) {
            (Some((key, value)), _) => labels.get(key).is_some_and(|own| own == value),
            (None, Some((namespace, name))) => {
                matches_pattern(namespace, &workload.namespace) && matches_pattern(name, &workload.name)
            }
            (None, None) => matches_pattern(entry, &workload.name),
        })
    }

    pub fn label_selectors(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str).filter(|entry| entry.contains('='))
    }

    /// The first name, without its wildcards.
    pub fn name(&self) -> Option<&str> {
        self.0.iter().find(|entry| !entry.contains('=')).map(|name| name.trim_matches(['*', '-']))
    }
}

impl Knowledge {
    pub fn with(own: Known) -> Self {
        Self(Some(Arc::new(own)))
    }

    fn layers(&self) -> impl Iterator<Item = &Known> {
        self.0.as_deref().into_iter().chain([&*BUILT_IN])
    }

    pub fn taints(&self) -> impl Iterator<Item = &KnownTaint> {
        self.layers().flat_map(|known| &known.taints)
    }

    pub fn taint(&self, key: &str) -> Option<&KnownTaint> {
        self.taints().find(|known| matches_pattern(&known.key, key))
    }

    /// How long the taint may stay. What the user says of it, or of all startup taints, beats what is built in.
    pub fn patience(&self, key: &str) -> TimeDelta {
        let is_startup = self.taint(key).is_none_or(|known| known.class == TaintClass::Startup);
        let said = self.layers().find_map(|layer| {
            let own = layer.taints.iter().find(|known| matches_pattern(&known.key, key));
            own.and_then(|known| known.patience).or(if is_startup { layer.patience } else { None })
        });
        said.or(BUILT_IN.patience).map_or(TimeDelta::zero(), |span| span.0)
    }

    pub fn role(&self, daemon_set: &Key, labels: &Labels) -> Option<AgentRole> {
        self.layers().find_map(|Known { agents, .. }| {
            let roles = [
                (AgentRole::Network, &agents.network),
                (AgentRole::Storage, &agents.storage),
                (AgentRole::Devices, &agents.devices),
                (AgentRole::Discovery, &agents.discovery),
            ];
            roles.into_iter().find(|(_, workloads)| workloads.include(daemon_set, labels)).map(|(role, _)| role)
        })
    }

    /// Whether a node condition with this status reports a fault.
    pub fn is_fault(&self, condition: &str, status: &Status) -> bool {
        let bad_status = self.layers().find_map(|Known { conditions, .. }| {
            let lists = [(Status::True, &conditions.bad_if_true), (Status::False, &conditions.bad_if_false)];
            lists.into_iter().find(|(_, patterns)| patterns.iter().any(|pattern| matches_pattern(pattern, condition)))
        });
        bad_status.is_some_and(|(bad, _)| bad == *status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_file_parses() {
        let known: Known = toml::from_str(include_str!("known.toml")).unwrap();
        assert!(known.taints.len() > 40 && known.patience.is_some());
    }

    #[test]
    fn the_config_beats_what_is_built_in() {
        let cilium = "node.cilium.io/agent-not-ready";
        for (config, key, minutes) in [
            ("", cilium, 5),
            ("", "example.com/not-ready", 10),
            ("patience = '20m'", cilium, 20),
            ("patience = '20m'", "karpenter.sh/disrupted", 15),
            ("patience = '20m'\n[[taints]]\nkey = 'node.cilium.io/*'\npatience = '1m'", cilium, 1),
        ] {
            let knowledge = Knowledge::with(toml::from_str(config).unwrap());
            assert_eq!(knowledge.patience(key), TimeDelta::minutes(minutes), "{config} {key}");
        }
    }

    #[test]
    fn tells_faults_from_other_conditions() {
        for (condition, status, is_fault) in [
            ("ReadonlyFilesystem", Status::True, true),
            ("ReadonlyFilesystem", Status::False, false),
            ("KernelReady", Status::False, true),
            ("KubeletUnhealthy", Status::False, false),
            ("KernelDeadlock", Status::Unknown, false),
            ("EtcdIsVoter", Status::True, false),
            ("DeprecatedPullingSchemaV1Image", Status::True, false),
        ] {
            assert_eq!(Knowledge::default().is_fault(condition, &status), is_fault, "{condition}={status}");
        }
    }
}
