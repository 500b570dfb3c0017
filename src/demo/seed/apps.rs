//! A workload, and the manifests of it, its budget and its pods.

use serde_json::{Value, json};

use super::gates::{self, GATES, SeedRule};
use crate::model::{Budget, Time, stamp};

/// The letters of generated names, as in Kubernetes.
const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Owner {
    DaemonSet,
    /// Named and labelled as a Deployment's.
    ReplicaSet,
    StatefulSet,
    /// A bare pod.
    Nobody,
}

pub struct App {
    pub namespace: &'static str,
    pub name: String,
    pub owner: Owner,
    /// Of the owner, once it exists.
    pub uid: String,
    /// Of its pods.
    pub spec: Value,
    /// The limit of its PodDisruptionBudget, such as `{"minAvailable": 2}`.
    pub budget: Option<Value>,
    /// For each pod of the opening scene, the index of its node. `None` is Pending.
    pub homes: Vec<Option<usize>>,
}

/// How a pod that has started is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodHealth {
    Ready,
    Unready,
    Crashing,
}

/// Five letters that look random, and differ for each of the first 14 million numbers.
pub fn suffix(number: u64) -> String {
    let base = LETTERS.len() as u64;
    let scrambled = number % base.pow(5) * 8_868_113 + 4_242_421;
    (0..5).map(|place| char::from(LETTERS[(scrambled / base.pow(place) % base) as usize])).collect()
}

impl App {
    fn hash(&self) -> String {
        suffix(self.name.bytes().fold(0, |sum: u64, byte| sum.wrapping_mul(31).wrapping_add(byte.into())))
    }

    pub fn owner_name(&self) -> String {
        if self.owner == Owner::ReplicaSet { format!("{}-{}", self.name, self.hash()) } else { self.name.clone() }
    }

    /// `serial` is an ordinal for a StatefulSet, and for others any number that is not used twice.
    pub fn pod_name(&self, serial: u64) -> String {
        match self.owner {
            Owner::Nobody => self.name.clone(),
            Owner::StatefulSet => format!("{}-{serial}", self.name),
            Owner::DaemonSet | Owner::ReplicaSet => format!("{}-{}", self.owner_name(), suffix(serial)),
        }
    }

    fn labels(&self) -> Value {
        let mut labels = json!({"app": self.name});
        if self.owner == Owner::ReplicaSet {
            labels["pod-template-hash"] = self.hash().into();
        }
        labels
    }

    /// The gates whose conditions its pods report.
    pub fn gates(&self) -> impl Iterator<Item = &'static SeedRule> {
        GATES.into_iter().filter(|gate| self.owner == Owner::DaemonSet && gate.daemon == self.name)
    }

    /// A reporter is as well as the conditions that it reports on its node.
    pub fn health(&self, fails: impl Fn(&SeedRule) -> bool) -> PodHealth {
        match self.gates().find(|gate| fails(gate)) {
            Some(gate) if gate.is(&gates::CNI) => PodHealth::Crashing,
            Some(_) => PodHealth::Unready,
            None => PodHealth::Ready,
        }
    }

    /// `None` for a bare pod.
    pub fn owner_manifest(&self, ready: usize, created: Time) -> Option<Value> {
        let mut manifest = json!({
            "apiVersion": "apps/v1", "kind": <&str>::from(self.owner),
            "metadata": {"name": self.owner_name(), "namespace": self.namespace, "creationTimestamp": stamp(created)},
            "spec": {
                "selector": {"matchLabels": self.labels()},
                "template": {"metadata": {"labels": self.labels()}, "spec": self.spec},
            },
        });
        match self.owner {
            Owner::Nobody => return None,
            Owner::DaemonSet => manifest["status"] = daemon_status(self.homes.len(), ready),
            Owner::ReplicaSet | Owner::StatefulSet => manifest["spec"]["replicas"] = self.homes.len().into(),
        }
        if self.owner != Owner::ReplicaSet {
            // A real controller would take pods without its revision label for outdated, and roll them.
            manifest["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
        }
        Some(manifest)
    }

    pub fn budget_manifest(&self, healthy: usize, created: Time) -> Option<Value> {
        let mut manifest = json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"name": self.name, "namespace": self.namespace, "creationTimestamp": stamp(created)},
            "spec": self.budget.as_ref()?,
        });
        manifest["spec"]["selector"] = json!({"matchLabels": {"app": self.name}});
        let expected = self.homes.len();
        let needed = serde_json::from_value::<Budget>(manifest.clone()).ok()?.needs(expected);
        manifest["status"] = json!({
            "expectedPods": expected, "desiredHealthy": needed, "currentHealthy": healthy,
            "disruptionsAllowed": healthy.saturating_sub(needed),
        });
        Some(manifest)
    }

    /// A pod with no node and no status.
    pub fn pod(&self, serial: u64) -> Value {
        let mut pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": self.pod_name(serial), "namespace": self.namespace, "labels": self.labels()},
            "spec": self.spec,
        });
        if self.owner != Owner::Nobody {
            pod["metadata"]["ownerReferences"] = json!([{
                "apiVersion": "apps/v1", "kind": <&str>::from(self.owner), "name": self.owner_name(), "uid": self.uid,
                "controller": true,
            }]);
        }
        pod
    }

    /// The status of a pod that has started.
    pub fn pod_status(&self, health: PodHealth) -> Value {
        let (ready, crashes) = (health == PodHealth::Ready, health == PodHealth::Crashing);
        let state = if crashes { json!({"waiting": {"reason": "CrashLoopBackOff"}}) } else { json!({"running": {}}) };
        let last_words = self.gates().next().map(|gate| gate.failing[1]);
        let last_state = if crashes {
            json!({"terminated": {"exitCode": 1, "reason": "Error", "message": last_words}})
        } else {
            json!({})
        };
        let containers = self.spec["containers"].as_array().into_iter().flatten().map(|container| {
            json!({"name": container["name"], "ready": ready, "restartCount": 6 * u8::from(crashes), "state": state,
                "lastState": last_state})
        });
        json!({
            "phase": "Running", "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}],
            "containerStatuses": containers.collect::<Value>(),
        })
    }
}

pub fn daemon_status(desired: usize, ready: usize) -> Value {
    json!({
        "desiredNumberScheduled": desired, "currentNumberScheduled": desired, "numberMisscheduled": 0,
        "numberReady": ready, "numberAvailable": ready,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_do_not_repeat() {
        assert_eq!((0..100_000).map(suffix).collect::<foldhash::HashSet<_>>().len(), 100_000);
    }
}
