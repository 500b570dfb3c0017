//! What happens to machines with no cause inside the cluster: they come and go, crash, recover and beat.

use std::{collections::VecDeque, ops::Bound, time::Duration};

use chrono::Utc;
use serde_json::json;
use tokio::time::Instant;

use super::turn::Turn;
use crate::{
    cluster::{Call, paths},
    demo::seed::{
        RUNTIME_HANGS, Role, SeedNode, Story,
        gates::{self, GATES},
        kubelet_conditions,
        pools::{self, NodePool},
    },
    model::{Mode, Node, Status, Str, stamp},
};

/// From one join to the next, in the default fleet and in smaller ones. Halfway between them a node leaves.
const JOIN_PERIOD: Duration = Duration::from_secs(5);
/// The network agent on the new image is down for the first part of each cycle, and up for the rest.
const CRASH_CYCLE: Duration = Duration::from_secs(150);
const CRASH_LASTS: Duration = Duration::from_secs(45);
/// The nodes of the new image crash, and recover, one by one over this long.
const CRASH_SPREAD: Duration = Duration::from_secs(7);
/// Often enough for a real node lifecycle controller, which waits 40 s or more.
const HEARTBEAT: Duration = Duration::from_secs(20);
/// A large fleet beats more slowly, to keep near this many heartbeats a second.
const HEARTBEAT_RATE: f64 = 50.0;
const SLOWEST_HEARTBEAT: Duration = Duration::from_secs(240);

pub struct Machines {
    started: Instant,
    next_join: Instant,
    /// Spot machines, which are replaced most often, and then general ones.
    rotas: [Rota; 2],
    /// From when each is due to go, until it is seen to be gone.
    leaving: Vec<(Instant, Str)>,
    crashing: Vec<Str>,
    last_beat: (Instant, Str),
    /// The fraction of a heartbeat that the last turn left over.
    beats_owed: f64,
}

/// The nodes of a pool that may be replaced, oldest first.
struct Rota {
    pool: &'static NodePool,
    nodes: VecDeque<Str>,
    last_number: usize,
}

impl Rota {
    fn join(&mut self, turn: &mut Turn, story: &mut Story) {
        self.last_number += 1;
        let member =
            SeedNode::new(self.pool, self.last_number, story.digits, Role::Joining, Utc::now(), &mut story.random);
        self.nodes.push_back(member.name.as_str().into());
        let mut manifest = member.manifest(&story.rule_uids, member.created);
        // The server records the time and the writer.
        manifest["metadata"] = json!({"name": member.name, "labels": manifest["metadata"]["labels"]});
        let gates = GATES.iter().filter(|gate| gate.selects(self.pool) && is_enforced(turn, gate.rule));
        manifest["spec"]["taints"] = gates.map(|gate| gate.taint()).collect();
        turn.create(manifest, "kubelet");
    }
}

impl Machines {
    /// Takes the story's members, which nothing else needs after the opening scene.
    pub fn new(story: &mut Story) -> Self {
        let mut members = std::mem::take(&mut story.members);
        members.sort_by_key(|member| member.created);
        let name = |member: &SeedNode| Str::from(member.name.as_str());
        let rotas = [&pools::BATCH, &pools::GENERAL].map(|pool| {
            let members = members.iter().filter(|member| member.pool.is(pool));
            let extras = members.clone().filter(|member| matches!(member.role, Role::Plain | Role::Joining));
            Rota { pool, nodes: extras.map(name).collect(), last_number: members.count() }
        });
        let now = Instant::now();
        Self {
            started: now,
            next_join: now + JOIN_PERIOD / 4,
            rotas,
            leaving: vec![],
            crashing: members.iter().filter(|member| member.role == Role::NewImage).map(name).collect(),
            last_beat: (now, Str::default()),
            beats_owed: 0.0,
        }
    }

    pub fn act(&mut self, turn: &mut Turn, story: &mut Story) {
        let now = Instant::now();
        // What fell due during an outage or a long load is not made up for.
        self.next_join = self.next_join.max(now.checked_sub(Duration::from_secs(1)).unwrap_or(now));
        while self.next_join <= now {
            let period = JOIN_PERIOD.div_f64(story.scale.max(1.0));
            self.next_join += period;
            let rota = &mut self.rotas[usize::from(story.random.u8(..4) == 0)];
            self.leaving.extend(rota.nodes.pop_front().map(|oldest| (now + period / 2, oldest)));
            rota.join(turn, story);
        }
        self.leaving.retain(|(_, name)| turn.cluster.nodes.contains_key(name));
        for (_, name) in self.leaving.iter().filter(|(due, _)| *due <= now) {
            turn.write(Call::delete(paths::node(name), &json!({})));
        }
        self.crash_and_recover(turn, now);
        self.beat(turn, now);
    }

    fn crash_and_recover(&self, turn: &mut Turn, now: Instant) {
        for (index, name) in self.crashing.iter().enumerate() {
            let delay = CRASH_SPREAD.mul_f64(index as f64 / self.crashing.len() as f64);
            let passes =
                (now - self.started).saturating_sub(delay).as_secs() % CRASH_CYCLE.as_secs() >= CRASH_LASTS.as_secs();
            let condition = turn.cluster.nodes.get(name).and_then(|node| node.condition(gates::CNI.condition));
            if condition.is_some_and(|condition| (condition.status == Status::True) != passes) {
                turn.report(name, gates::CNI.daemon, vec![gates::CNI.report(passes, Utc::now(), Utc::now())]);
            }
        }
    }

    /// Goes round the nodes in the order of their names.
    fn beat(&mut self, turn: &mut Turn, now: Instant) {
        let nodes = turn.cluster.nodes.clone();
        let size = nodes.len() as f64;
        let period = (size / HEARTBEAT_RATE).clamp(HEARTBEAT.as_secs_f64(), SLOWEST_HEARTBEAT.as_secs_f64());
        let (then, last) = self.last_beat.clone();
        let owed = (self.beats_owed + size * (now - then).as_secs_f64() / period).min(size);
        (self.last_beat.0, self.beats_owed) = (now, owed.fract());
        let rest = nodes.range::<_, Str>((Bound::Excluded(&last), Bound::Unbounded));
        for (name, node) in rest.chain(&nodes).take(owed as usize) {
            self.last_beat.1 = name.clone();
            if turn.marking.is_ours(&node.labels) {
                heartbeat(turn, node);
            }
        }
    }
}

/// Whether kubelets register with the rule's taint. Nobody would lift that of a dry run or of a deleted rule.
fn is_enforced(turn: &Turn, rule: &str) -> bool {
    turn.cluster.rules.get(rule).is_some_and(|rule| rule.is_enforcing())
}

fn heartbeat(turn: &mut Turn, node: &Node) {
    let now = Utc::now();
    let ready_since = if node.is_ready() { node.condition("Ready").and_then(|ready| ready.transition) } else { None };
    let hung_since =
        node.condition("Ready").filter(|ready| ready.message == RUNTIME_HANGS).and_then(|ready| ready.transition);
    let mut conditions = kubelet_conditions(ready_since.or(node.created).unwrap_or(now), hung_since, now);
    let beating = GATES.iter().filter(|gate| gate.mode == Mode::Continuous && node.condition(gate.condition).is_some());
    conditions.extend(beating.map(|gate| json!({"type": gate.condition, "lastHeartbeatTime": stamp(now)})));
    turn.report(&node.name, "kubelet", conditions);
}
