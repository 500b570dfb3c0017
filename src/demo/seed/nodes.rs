//! The nodes, and the part that each one plays.

use chrono::TimeDelta;
use fastrand::Rng;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    gates::{self, GATES, SeedRule, condition},
    pools::{self, NodePool},
};
use crate::{
    demo::api::{NOT_READY, VERSION},
    gate::mark,
    model::{BOOTSTRAP_PREFIX, HELD_BY, Mode, Taint, Time, stamp},
};

pub const FIPS_LABEL: &str = "node-restriction.kubernetes.io/fips";
pub const EBS_TAINT: &str = "ebs.csi.aws.com/agent-not-ready";
pub const RUNTIME_HANGS: &str = "PLEG is not healthy: pleg was last seen active more than 3m0s ago";
const NOT_READY_FOR: TimeDelta = TimeDelta::minutes(12);
const ZONES: [&str; 3] = ["eu-west-1a", "eu-west-1b", "eu-west-1c"];
/// The thousandths of a core and the mebibytes that pods cannot have.
const RESERVED: (u32, u32) = (110, 1500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// It runs the new machine image, on which the network agent crashes.
    NewImage,
    /// The security agent cannot start on its kernel.
    OldKernel,
    /// Its disk filled up during bootstrap.
    Stuck,
    /// It has just registered, and nothing reports on it yet.
    Joining,
    /// It joined after the GPU rule was made, so the rule's reporter never got there.
    Deadlocked,
    /// The EBS driver gave up on lifting its own startup taint, and a restart would have it try again.
    DriverGaveUp,
    /// Its container runtime hangs.
    NotReady,
    /// An administrator gave it the FIPS label.
    Certified,
    /// It gave itself the FIPS label.
    Crowned,
}

#[derive(Clone)]
pub struct SeedNode {
    pub name: String,
    pub pool: &'static NodePool,
    pub role: Role,
    /// Within its pool, from 1.
    pub number: usize,
    pub created: Time,
    /// Decides how long its bootstrap took, and when it last beat.
    luck: u64,
}

impl SeedNode {
    /// `digits` pads the number, so that names sort.
    pub fn new(pool: &'static NodePool, number: usize, digits: usize, role: Role, now: Time, random: &mut Rng) -> Self {
        const DAY: i64 = 86_400;
        let age = match role {
            Role::Joining => 0,
            Role::Deadlocked => random.i64(18 * 60..19 * 60),
            Role::Stuck => 47 * 60,
            Role::DriverGaveUp => 32 * 60,
            Role::NewImage => random.i64(5 * 3600..6 * 3600),
            Role::OldKernel => random.i64(35 * DAY..45 * DAY),
            _ if pool.is(&pools::BATCH) => random.i64(1200..8 * 3600),
            _ => random.i64(2 * DAY..30 * DAY),
        };
        let (name, created) = (format!("{}-{number:0digits$}", pool.name), now - TimeDelta::seconds(age));
        Self { name, pool, role, number, created, luck: random.u64(..) }
    }

    /// Whether its pool's ordinary pods can have got there.
    pub fn has_opened(&self) -> bool {
        !matches!(self.role, Role::Stuck | Role::Joining | Role::Deadlocked | Role::DriverGaveUp | Role::NotReady)
    }

    /// The three nodes that the database runs on.
    pub fn has_local_disk(&self) -> bool {
        self.pool.is(&pools::DB) && self.number <= 3
    }

    /// Whether a gate's condition passes in the opening scene. `None` if it is absent.
    pub fn passes(&self, gate: &SeedRule) -> Option<bool> {
        match self.role {
            _ if !gate.selects(self.pool) => None,
            Role::Joining => None,
            Role::Deadlocked if gate.is(&gates::GPU_DRIVER) => None,
            Role::NewImage => Some(!gate.is(&gates::CNI)),
            Role::OldKernel => Some(!gate.is(&gates::SECURITY_AGENT)),
            Role::Stuck => Some(!gate.is(&gates::IMAGE_CACHE)),
            _ => Some(true),
        }
    }

    /// `rule_uids` is in the order of [`GATES`].
    pub fn manifest(&self, rule_uids: &[String], now: Time) -> Value {
        let mut random = Rng::with_seed(self.luck);
        let heartbeat = self.created.max(now - TimeDelta::seconds(random.i64(0..20)));
        let hung_since = (self.role == Role::NotReady).then_some(now - NOT_READY_FOR);
        let mut conditions = kubelet_conditions(self.created, hung_since, heartbeat);
        let dedicated = self.pool.dedicated.iter();
        let mut taints: Vec<_> =
            dedicated.map(|(key, value)| json!({"key": key, "value": value, "effect": "NoSchedule"})).collect();
        match self.role {
            Role::DriverGaveUp => taints.push(json!({"key": EBS_TAINT, "effect": "NoSchedule"})),
            Role::NotReady => taints.push(json!({"key": NOT_READY, "effect": "NoSchedule"})),
            _ => {}
        }
        let (mut annotations, mut last_gate) = (Map::new(), self.created);
        let (mut marks, mut notes) = (Vec::new(), Vec::new());
        for (gate, uid) in GATES.iter().zip(rule_uids).filter(|(gate, _)| gate.selects(self.pool)) {
            let (passes, bootstraps) = (self.passes(gate), gate.mode == Mode::BootstrapOnly);
            let mut since = self.created + TimeDelta::seconds(1 + random.u64(gate.takes.clone()).cast_signed());
            let mut held_since = self.created;
            if self.role == Role::NewImage && gate.is(&gates::CNI) {
                since = now - TimeDelta::seconds(random.i64(6 * 60..8 * 60));
                held_since = since;
            }
            // The reporters of bootstrap gates write once.
            let heartbeat = if bootstraps { since } else { heartbeat };
            conditions.extend(passes.map(|passes| gate.report(passes, since, heartbeat)));
            if passes != Some(true) && !gate.dry_run {
                let mut taint = gate.taint();
                taint["timeAdded"] = stamp(held_since).into();
                marks.extend(Taint::deserialize(&taint).map(|taint| mark(uid, &taint)));
                notes.push(format!("{}:{}={uid}", gate.taint_key(), gate.effect));
                taints.push(taint);
            } else if bootstraps {
                let value = format!(r#"{{"rule-name":"{}"}}"#, gate.rule);
                annotations.insert(format!("{BOOTSTRAP_PREFIX}{uid}"), value.into());
                last_gate = last_gate.max(since);
            }
        }

        let mut labels = self.labels();
        let mut writers = vec![writer("kubelet", self.created, "f:labels", labels.keys())];
        if self.role == Role::Certified {
            labels.insert(FIPS_LABEL.into(), "true".into());
            writers.push(writer("kubectl-label", self.created + TimeDelta::hours(2), "f:labels", [FIPS_LABEL]));
        }
        labels.extend(marks.into_iter().map(|(key, value)| (key, value.into())));
        if !notes.is_empty() {
            annotations.insert(HELD_BY.into(), notes.join(",").into());
        }
        let mut node = json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": self.name, "creationTimestamp": stamp(self.created)},
            "spec": {"providerID": format!("demo:///{}", self.name)},
            "status": {},
        });
        // Assigned, because `json!` would copy each of these.
        node["metadata"]["labels"] = labels.into();
        if !annotations.is_empty() {
            writers.push(writer("nodegate", last_gate, "f:annotations", annotations.keys()));
            node["metadata"]["annotations"] = annotations.into();
        }
        node["metadata"]["managedFields"] = writers.into();
        if !taints.is_empty() {
            node["spec"]["taints"] = taints.into();
        }
        node["status"]["capacity"] = self.pool.resources((0, 0));
        node["status"]["allocatable"] = self.pool.resources(RESERVED);
        node["status"]["conditions"] = conditions.into();
        node["status"]["nodeInfo"] = self.software(now);
        node
    }

    /// What its kubelet has said of it.
    pub fn events(&self, now: Time) -> Vec<Value> {
        let said: &[_] = match self.role {
            Role::NotReady => &[
                (
                    "Warning",
                    "ContainerGCFailed",
                    "rpc error: code = DeadlineExceeded desc = context deadline exceeded",
                    13,
                ),
                ("Normal", "NodeNotReady", "the node's status is now: NodeNotReady", 12),
            ],
            Role::Stuck => &[("Warning", "FreeDiskSpaceFailed", "failed to free 9 GB of images; freed 0 bytes", 44)],
            Role::DriverGaveUp | Role::Deadlocked => {
                &[("Normal", "NodeReady", "the node's status is now: NodeReady", 18)]
            }
            _ => &[],
        };
        let events = said.iter().map(|(kind, reason, message, minutes)| {
            let at = stamp(now - TimeDelta::minutes(*minutes));
            json!({
                "apiVersion": "v1", "kind": "Event",
                "metadata": {"name": format!("{}.{minutes}", self.name), "namespace": "default", "creationTimestamp": at},
                "involvedObject": {"kind": "Node", "name": self.name}, "source": {"component": "kubelet"},
                "type": kind, "reason": reason, "message": message, "firstTimestamp": at, "lastTimestamp": at,
            })
        });
        events.collect()
    }

    /// Those that the kubelet registers with.
    fn labels(&self) -> Map<String, Value> {
        let labels = [
            Some(("kubernetes.io/arch", self.pool.arch)),
            Some(("kubernetes.io/hostname", &self.name)),
            Some(("kubernetes.io/os", "linux")),
            Some(("node.kubernetes.io/instance-type", self.pool.instance_type)),
            Some(("topology.kubernetes.io/zone", ZONES[self.number % ZONES.len()])),
            Some(("pool", self.pool.name)),
            Some(("image", if self.role == Role::NewImage { "v42" } else { "v41" })),
            self.has_local_disk().then_some(("disk", "nvme")),
            (self.role == Role::Crowned).then_some((FIPS_LABEL, "true")),
        ];
        labels.into_iter().flatten().map(|(key, value)| (key.to_owned(), value.into())).collect()
    }

    fn software(&self, now: Time) -> Value {
        json!({
            "architecture": self.pool.arch, "operatingSystem": "linux", "osImage": "Amazon Linux 2023",
            "kernelVersion": if self.role == Role::OldKernel { "5.4.296" } else { "6.12.46" },
            "containerRuntimeVersion": "containerd://2.1.4",
            "kubeletVersion": if now - self.created > TimeDelta::days(21) { "v1.33.5" } else { VERSION },
        })
    }
}

/// The node is Ready, unless its runtime has hung.
pub fn kubelet_conditions(since: Time, hung_since: Option<Time>, heartbeat: Time) -> Vec<Value> {
    let ready = match hung_since {
        None => condition("Ready", true, ["KubeletReady", "kubelet is posting ready status"], since, heartbeat),
        Some(since) => condition("Ready", false, ["KubeletNotReady", RUNTIME_HANGS], since, heartbeat),
    };
    vec![
        condition("MemoryPressure", false, ["KubeletHasSufficientMemory", "memory is sufficient"], since, heartbeat),
        condition("DiskPressure", false, ["KubeletHasNoDiskPressure", "no disk pressure"], since, heartbeat),
        ready,
    ]
}

/// A `managedFields` entry that owns some keys of the labels or of the annotations.
fn writer(manager: &str, time: Time, map: &str, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Value {
    let mut entry = json!({
        "manager": manager, "operation": "Update", "apiVersion": "v1", "time": stamp(time), "fieldsType": "FieldsV1",
    });
    let fields = keys.into_iter().map(|key| (format!("f:{}", key.as_ref()), json!({})));
    entry["fieldsV1"]["f:metadata"][map] = fields.collect();
    entry
}
