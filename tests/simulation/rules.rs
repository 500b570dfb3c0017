//! The rules of a run, as the oracle understands them: in its own terms, and with none of the controller's code.

use chrono::TimeDelta;
use nodegate::model::stamp;
use serde_json::{Map, Value, json};

use crate::{
    fleet::{CONDITIONS, NODE_NAMES, Report},
    world::{World, text},
};

pub const RULE_NAMES: [&str; 3] = ["p", "q", "r"];
/// The taints that rules share. A rule with a limit has a taint of its own, or another rule could pass that limit.
pub const SHARED_KEYS: [&str; 2] = ["readiness.k8s.io/x", "readiness.k8s.io/y"];
/// The value of a rule's taint, which tells it from one that a kubelet or a person put there.
pub const BY_A_RULE: &str = "by-a-rule";

pub const HOLD_AFTER: f64 = 6.0;
pub const RELEASE_AFTER: f64 = 6.0;
pub const STALE_AFTER: f64 = 25.0;

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: &'static str,
    pub uid: String,
    pub key: String,
    /// It selects only the zone `east`.
    pub east_only: bool,
    pub needs: &'static [&'static str],
    pub any_of: bool,
    pub bootstrap_only: bool,
    pub limit: Option<Limit>,
    pub hold_after: bool,
    pub release_after: bool,
    pub stale_after: bool,
    /// A node, and until when.
    pub exempt: Option<(&'static str, f64)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    Nodes(usize),
    Half,
}

impl Limit {
    pub fn of(self, selected: usize) -> usize {
        match self {
            Self::Nodes(nodes) => nodes,
            Self::Half => (selected / 2).max(1),
        }
    }
}

impl Rule {
    /// `number` is different for each rule of a run.
    pub fn draw(world: &World, name: &'static str, number: usize) -> Self {
        let limit = world.chance(40).then(|| world.pick(&[Limit::Nodes(1), Limit::Nodes(2), Limit::Half]));
        let key =
            if limit.is_some() { format!("readiness.k8s.io/own-{number}") } else { world.pick(&SHARED_KEYS).into() };
        Self {
            name,
            uid: String::new(),
            key,
            east_only: world.chance(50),
            needs: &CONDITIONS[..world.pick(&[1, 2])],
            any_of: world.chance(25),
            bootstrap_only: world.chance(20),
            limit,
            hold_after: world.chance(25),
            release_after: world.chance(25),
            stale_after: world.chance(30),
            exempt: world
                .chance(20)
                .then(|| (world.pick(&NODE_NAMES), (world.now() + world.pick(&[5.0, 25.0])).floor())),
        }
    }

    pub fn manifest(&self, world: &World, dry_run: bool) -> Value {
        let mut annotations = Map::new();
        let mut annotate = |key: &str, value: String| annotations.insert(format!("nodegate/{key}"), value.into());
        match self.limit {
            Some(Limit::Nodes(nodes)) => annotate("max-held", nodes.to_string()),
            Some(Limit::Half) => annotate("max-held", "50%".into()),
            None => None,
        };
        for (is_set, key, seconds) in [
            (self.hold_after, "hold-after", HOLD_AFTER),
            (self.release_after, "release-after", RELEASE_AFTER),
            (self.stale_after, "stale-after", STALE_AFTER),
        ] {
            if is_set {
                annotate(key, format!("{seconds}s"));
            }
        }
        if let Some((node, until)) = self.exempt {
            let until = world.clock.now() + TimeDelta::milliseconds(((until - world.now()) * 1000.0).round() as i64);
            annotate("exempt", format!("{node}={}", stamp(until)));
        }
        let needs: Vec<_> = self.needs.iter().map(|kind| json!({"type": kind, "requiredStatus": "True"})).collect();
        let zones: &[&str] = if self.east_only { &["east"] } else { &["east", "west"] };
        json!({
            "metadata": {"name": self.name, "annotations": annotations},
            "spec": {
                "conditions": needs,
                "conditionPolicy": if self.any_of { "anyOf" } else { "allOf" },
                "enforcementMode": if self.bootstrap_only { "bootstrap-only" } else { "continuous" },
                "taint": {"key": self.key, "value": BY_A_RULE, "effect": "NoSchedule"},
                "nodeSelector": {"matchExpressions": [{"key": "zone", "operator": "In", "values": zones}]},
                "dryRun": dry_run,
            },
        })
    }

    pub fn selects(&self, node: &Value) -> bool {
        let zone = text(&node["metadata"]["labels"]["zone"]);
        zone == "east" || zone == "west" && !self.east_only
    }

    /// Whether the node passes, if each condition is met when `is_met` says so.
    pub fn passes(&self, node: &Value, is_met: impl Fn(Report) -> bool) -> bool {
        let mut met = self.needs.iter().map(|kind| Report::of(node, kind).is_some_and(&is_met));
        if self.any_of { met.any(|met| met) } else { met.all(|met| met) }
    }

    pub fn is_done_with(&self, node: &Value) -> bool {
        let key = format!("readiness.k8s.io/bootstrap-completed-{}", self.uid);
        self.bootstrap_only && !node["metadata"]["annotations"][key].is_null()
    }

    /// Until when the node is exempt.
    pub fn exemption(&self, node: &Value) -> Option<f64> {
        self.exempt.filter(|(name, _)| node["metadata"]["name"] == *name).map(|(_, until)| until)
    }
}
