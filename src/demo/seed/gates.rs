//! The rules, and the conditions that they wait for.

use std::ops::Range;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::pools::NodePool;
use crate::model::{Effect, FINALIZER, Mode, READINESS_PREFIX, RULE_API_VERSION, RULE_KIND, Time, stamp};

/// A rule, with what its reporter says.
pub struct SeedRule {
    pub rule: &'static str,
    /// What nodes report.
    pub condition: &'static str,
    /// What the rule asks for in its place.
    typo: Option<&'static str>,
    /// The DaemonSet that reports it.
    pub daemon: &'static str,
    /// Empty for all.
    pub pools: &'static [&'static str],
    pub mode: Mode,
    pub effect: Effect,
    pub dry_run: bool,
    age: TimeDelta,
    /// Seconds from the start of the reporter to its first report.
    pub takes: Range<u64>,
    /// A reason and a message.
    pub passing: [&'static str; 2],
    pub failing: [&'static str; 2],
}

pub static GATES: [&SeedRule; 6] = [&CNI, &NODE_CONFIG, &IMAGE_CACHE, &GPU_DRIVER, &SECURITY_AGENT, &CSI];

pub static CNI: SeedRule = SeedRule {
    rule: "cni",
    condition: "projectcalico.org/CalicoReady",
    typo: None,
    daemon: "calico-node",
    pools: &[],
    mode: Mode::Continuous,
    effect: Effect::NoSchedule,
    dry_run: false,
    age: TimeDelta::days(94),
    takes: 3..6,
    passing: ["CalicoIsUp", "Calico is running on this node"],
    failing: ["FelixCrashed", "felix exited: kernel module ip_set is missing"],
};

pub static NODE_CONFIG: SeedRule = SeedRule {
    rule: "node-config",
    condition: "NodeConfigured",
    typo: None,
    daemon: "node-agent",
    pools: &[],
    mode: Mode::BootstrapOnly,
    effect: Effect::NoSchedule,
    dry_run: false,
    age: TimeDelta::days(71),
    takes: 1..3,
    passing: ["ConfigApplied", "sysctls and certificates are in place"],
    failing: ["ConfigFailed", "a sysctl was refused"],
};

pub static IMAGE_CACHE: SeedRule = SeedRule {
    rule: "image-cache",
    condition: "ImagesPulled",
    typo: None,
    daemon: "node-agent",
    pools: &["general", "batch"],
    mode: Mode::BootstrapOnly,
    effect: Effect::NoSchedule,
    dry_run: false,
    age: TimeDelta::days(48),
    takes: 7..13,
    passing: ["CacheWarm", "14 of 14 base images pulled"],
    failing: ["PullFailed", "9 of 14 base images pulled: no space left on /var/lib/containerd"],
};

pub static GPU_DRIVER: SeedRule = SeedRule {
    rule: "gpu-driver",
    condition: "nvidia.com/DriverReady",
    typo: None,
    daemon: "gpu-reporter",
    pools: &["gpu"],
    mode: Mode::BootstrapOnly,
    effect: Effect::NoSchedule,
    dry_run: false,
    age: TimeDelta::hours(3),
    takes: 4..9,
    passing: ["DriverLoaded", "driver 570.86 found 4 GPUs"],
    failing: ["DriverMissing", "nvidia-smi found no driver"],
};

pub static SECURITY_AGENT: SeedRule = SeedRule {
    rule: "security-agent",
    condition: "falco.org/AgentReady",
    typo: None,
    daemon: "falco",
    pools: &["general", "db"],
    mode: Mode::Continuous,
    effect: Effect::NoExecute,
    dry_run: true,
    age: TimeDelta::hours(26),
    takes: 2..5,
    passing: ["ProbeLoaded", "capturing system calls"],
    failing: ["ProbeFailed", "the eBPF probe needs BTF, which this kernel lacks"],
};

pub static CSI: SeedRule = SeedRule {
    rule: "csi",
    condition: "CSIReady",
    typo: Some("CsiReady"),
    daemon: "ebs-csi-node",
    pools: &["db"],
    mode: Mode::Continuous,
    effect: Effect::NoSchedule,
    dry_run: true,
    age: TimeDelta::minutes(35),
    takes: 2..5,
    passing: ["DriverRegistered", "ebs.csi.aws.com is registered with the kubelet"],
    failing: ["DriverMissing", "ebs.csi.aws.com is not registered"],
};

impl SeedRule {
    pub fn is(&self, other: &SeedRule) -> bool {
        self.rule == other.rule
    }

    pub fn selects(&self, pool: &NodePool) -> bool {
        pool.is_among(self.pools)
    }

    pub fn taint_key(&self) -> String {
        format!("{READINESS_PREFIX}{}", self.rule)
    }

    pub fn taint(&self) -> Value {
        json!({"key": self.taint_key(), "effect": self.effect})
    }

    /// The node condition.
    pub fn report(&self, passes: bool, since: Time, heartbeat: Time) -> Value {
        condition(self.condition, passes, if passes { self.passing } else { self.failing }, since, heartbeat)
    }

    pub fn manifest(&self, now: Time) -> Value {
        let selector = match self.pools {
            [] => json!({"matchLabels": {"kubernetes.io/os": "linux"}}),
            [pool] => json!({"matchLabels": {"pool": pool}}),
            pools => json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": pools}]}),
        };
        json!({
            "apiVersion": RULE_API_VERSION, "kind": RULE_KIND,
            "metadata": {"name": self.rule, "creationTimestamp": stamp(now - self.age), "finalizers": [FINALIZER]},
            "spec": {
                "conditions": [{"type": self.typo.unwrap_or(self.condition), "requiredStatus": "True"}],
                "taint": self.taint(), "enforcementMode": self.mode, "nodeSelector": selector, "dryRun": self.dry_run,
            },
        })
    }
}

pub fn condition(kind: &str, status: bool, [reason, message]: [&str; 2], since: Time, heartbeat: Time) -> Value {
    json!({
        "type": kind, "status": if status { "True" } else { "False" }, "reason": reason, "message": message,
        "lastHeartbeatTime": stamp(heartbeat), "lastTransitionTime": stamp(since),
    })
}
