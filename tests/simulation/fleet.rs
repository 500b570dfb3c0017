//! The nodes of a run: their kubelets, their reporters, and the people and tools that change them.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use http::Method;
use nodegate::model::stamp;
use serde_json::{Value, json};

use crate::{
    rules::SHARED_KEYS,
    world::{NODES, World, items, text},
};

pub const NODE_NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
pub const CONDITIONS: [&str; 2] = ["A", "B"];
/// No rule ever selects this node, and a person has given it a rule's taint.
const OUTSIDER: &str = "outsider";
/// The value of a taint that no controller may touch.
pub const FOREIGN: &str = "foreign";
const HEARTBEAT: f64 = 10.0;

/// The truth about a condition. It travels in the condition's message, so that a restore takes it back too.
#[derive(Clone, Copy)]
pub struct Report {
    pub is_true: bool,
    pub since: f64,
    pub last_beat: f64,
}

impl Report {
    pub fn of(node: &Value, kind: &str) -> Option<Self> {
        let condition = items(&node["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)?;
        let (since, last_beat) = text(&condition["message"]).split_once(' ')?;
        Some(Self {
            is_true: condition["status"] == "True",
            since: since.parse().ok()?,
            last_beat: last_beat.parse().ok()?,
        })
    }
}

struct Reporter {
    /// How far the node's clock is ahead.
    skew: TimeDelta,
    is_alive: bool,
    next_beat: f64,
}

#[derive(Default)]
pub struct Fleet(BTreeMap<&'static str, Reporter>);

pub fn draw_skew(world: &World) -> TimeDelta {
    TimeDelta::seconds(world.pick(&[0, 0, 0, 20, -20, 360, -360, 10_000]))
}

/// When the node joined. Like a [`Report`], it is kept on the node.
pub fn joined(node: &Value) -> f64 {
    text(&node["metadata"]["labels"]["joined"]).parse().unwrap_or_default()
}

fn path(name: &str) -> String {
    format!("{NODES}/{name}")
}

fn taint(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value, "effect": "NoSchedule"})
}

impl Fleet {
    pub fn add_outsider(world: &World) {
        let mut taint = taint(SHARED_KEYS[0], FOREIGN);
        taint["timeAdded"] = stamp(world.clock.now()).into();
        world.send(Method::POST, NODES, &json!({"metadata": {"name": OUTSIDER}, "spec": {"taints": [taint]}}));
    }

    /// The outsider claims that a rule put its taint there.
    pub fn forge_note(world: &World, rule_uid: &str) {
        world.log(|| "the outsider forges its note".into());
        let note = format!("{}:NoSchedule={rule_uid}", SHARED_KEYS[0]);
        world.send(Method::PATCH, &path(OUTSIDER), &json!({"metadata": {"annotations": {"nodegate/held-by": note}}}));
    }

    pub fn is_reporting(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|reporter| reporter.is_alive)
    }

    pub fn join(&mut self, world: &World, name: &'static str) {
        let taints = Vec::from_iter(world.chance(25).then(|| taint(world.pick(&SHARED_KEYS), "by-the-kubelet")));
        let (zone, skew) = (world.pick(&["east", "east", "west"]), draw_skew(world));
        world.log(|| format!("{name} joins in {zone} with {}, clock ahead by {skew}", json!(taints)));
        let metadata = json!({"name": name, "labels": {"zone": zone, "joined": world.now().to_string()}});
        world.send(Method::POST, NODES, &json!({"metadata": metadata, "spec": {"taints": taints}}));
        self.0.insert(name, Reporter { skew, is_alive: true, next_beat: 0.0 });
        if world.chance(80) {
            let statuses = [Some(world.chance(60)), Some(world.chance(80))];
            self.report(world, name, statuses);
        }
    }

    /// Something happens to one node.
    pub fn stir(&mut self, world: &World, name: &'static str) {
        let node = world.get(&path(name));
        if node.is_null() {
            return self.join(world, name);
        }
        let patch = |what: &str, patch: Value| {
            world.log(|| format!("{name}: {what}"));
            world.send(Method::PATCH, &path(name), &patch);
        };
        let toggled = |key: &str, value: &str| {
            let mut taints = items(&node["spec"]["taints"]).to_vec();
            let had = taints.extract_if(.., |taint| taint["key"] == key).count() > 0;
            taints.extend((!had).then(|| taint(key, value)));
            json!({"spec": {"taints": taints}})
        };
        let roll = world.dice().u8(..100);
        match roll {
            0..50 => {
                let mut statuses = [None, None];
                statuses[world.pick(&[0, 0, 1])] = Some(world.chance(50));
                self.report(world, name, statuses);
            }
            50..65 => {
                let zone = world.pick(&["east", "west", "nowhere"]);
                patch(&format!("moves to {zone}"), json!({"metadata": {"labels": {"zone": zone}}}));
            }
            65..75 => patch("another writer's taint comes or goes", toggled("example.com/theirs", FOREIGN)),
            75..81 => patch("a tool adds or removes a rule's taint", toggled(world.pick(&SHARED_KEYS), "by-a-tool")),
            81..90 => {
                if let Some(reporter) = self.0.get_mut(name) {
                    reporter.is_alive ^= true;
                    world.log(|| format!("{name}: reporter alive: {}", reporter.is_alive));
                }
            }
            90 if world.chance(30) => {
                let annotations = node["metadata"]["annotations"].as_object().into_iter().flatten();
                let used: usize = annotations.map(|(key, value)| key.len() + text(value).len()).sum();
                let filler = "x".repeat((256_usize << 10).saturating_sub(used + "filler".len()));
                patch("fills its annotations", json!({"metadata": {"annotations": {"filler": filler}}}));
            }
            _ => {
                world.log(|| format!("{name} is deleted"));
                world.send(Method::DELETE, &path(name), &Value::Null);
            }
        }
    }

    /// The first condition fails, or recovers, on every node at once.
    pub fn storm(&mut self, world: &World) {
        let status = world.chance(30);
        for name in NODE_NAMES {
            self.report(world, name, [Some(status), None]);
        }
    }

    pub fn beat(&mut self, world: &World) {
        for name in NODE_NAMES {
            if self.0.get(name).is_some_and(|reporter| reporter.next_beat <= world.now()) {
                self.report(world, name, [None, None]);
            }
        }
    }

    /// Writes a heartbeat for each condition, with a new status where one is given.
    fn report(&mut self, world: &World, name: &str, statuses: [Option<bool>; 2]) {
        let Some(reporter) = self.0.get_mut(name).filter(|reporter| reporter.is_alive) else { return };
        let (node, now) = (world.get(&path(name)), world.now());
        reporter.next_beat = now + HEARTBEAT;
        if node.is_null() {
            return;
        }
        let shown = |at: f64| {
            stamp(world.clock.now() + reporter.skew + TimeDelta::milliseconds(((at - now) * 1000.0).round() as i64))
        };
        let conditions = CONDITIONS.into_iter().zip(statuses).filter_map(|(kind, status)| {
            let before = Report::of(&node, kind);
            let is_true = status.or(before.map(|before| before.is_true))?;
            let since = match before {
                Some(before) if before.is_true == is_true => before.since,
                // It has failed for as long as it was absent.
                None if !is_true => joined(&node),
                _ => now,
            };
            Some(json!({
                "type": kind, "status": if is_true { "True" } else { "False" }, "message": format!("{since} {now}"),
                "lastHeartbeatTime": shown(now), "lastTransitionTime": shown(since),
            }))
        });
        if statuses != [None, None] {
            world.log(|| format!("{name} reports {statuses:?}"));
        }
        let patch = json!({"status": {"conditions": Vec::from_iter(conditions)}});
        world.send(Method::PATCH, &format!("{}/status", path(name)), &patch);
    }
}
