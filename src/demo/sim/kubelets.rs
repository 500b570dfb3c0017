//! What happens on one node: pods start, stop and are evicted, and reporters report.

use std::time::Duration;

use chrono::Utc;
use serde_json::json;

use super::{replicas::Replicas, turn::Turn};
use crate::{
    cluster::{Call, paths},
    demo::{
        api::NOT_READY,
        seed::{
            App, EBS_TAINT, PodHealth, Story,
            gates::{self, SeedRule},
        },
    },
    model::{Fate, Node, Phase, Pod, Status, Str, fate},
};

const POD_STARTS_IN: Duration = Duration::from_millis(500);
const POD_STOPS_IN: Duration = Duration::from_secs(2);
const GRACE_SECONDS: u32 = 30;
/// Once its rule holds a node, somebody mends the security agent there within this long.
const REPAIR_TAKES: Duration = Duration::from_secs(40);

pub fn visit(turn: &mut Turn, node: &Node, story: &mut Story, replicas: &Replicas) {
    if node.is_ready() {
        lift(turn, node, NOT_READY, "kube-controller-manager");
    }
    for pod in turn.cluster.pods.on_node(&node.name).to_vec() {
        if !turn.marking.is_ours(&pod.labels) || pod.is_finished() {
            continue;
        }
        if pod.terminating {
            if turn.has_waited(&node.name, &format!("stop {}", pod.key), POD_STOPS_IN) {
                turn.delete_pod(&pod, 0);
            }
        } else if eviction(&pod, node)
            .is_some_and(|delay| turn.has_waited(&node.name, &format!("evict {}", pod.key), delay))
        {
            turn.delete_pod(&pod, GRACE_SECONDS);
        } else if let Some(app) = replicas.app_of(&pod).map(|index| &story.apps[index]) {
            run(turn, node, &pod, app);
            let selects = |gate: &&SeedRule| {
                gate.pools.is_empty() || node.pool().is_some_and(|pool| gate.pools.contains(&&**pool))
            };
            for gate in app.gates().filter(|gate| pod.phase == Phase::Running && selects(gate)) {
                let takes = Duration::from_millis(story.random.u64(gate.takes.start * 1000..gate.takes.end * 1000));
                report(turn, node, gate, takes);
            }
        }
    }
}

/// Deletes the pods of a node that is gone, as the pod garbage collector does.
pub fn bury(turn: &mut Turn, node: &Str) {
    for pod in turn.cluster.pods.on_node(node).to_vec() {
        if turn.marking.is_ours(&pod.labels) {
            turn.delete_pod(&pod, 0);
            turn.revisit(node);
        }
    }
}

/// False if the node has no such taint.
fn lift(turn: &mut Turn, node: &Node, key: &str, manager: &str) -> bool {
    let taints: Vec<_> = node.taints.iter().filter(|taint| taint.key != key).collect();
    if taints.len() < node.taints.len() {
        let patch = json!({"metadata": {"resourceVersion": node.version}, "spec": {"taints": taints}});
        turn.write(Call::merge_patch(paths::node(&node.name), &patch).query("fieldManager", manager));
        turn.revisit(&node.name);
    }
    taints.len() < node.taints.len()
}

/// How long the node's NoExecute taints let the pod stay. `None` is for good.
fn eviction(pod: &Pod, node: &Node) -> Option<Duration> {
    match node.taints.iter().map(|taint| fate(&pod.shape, taint)).min()? {
        Fate::Evicted(seconds) => Some(Duration::from_secs(seconds)),
        Fate::Unknown | Fate::Stays => None,
    }
}

fn reads(node: &Node, gate: &SeedRule) -> Option<Status> {
    node.condition(gate.condition).map(|condition| condition.status.clone())
}

fn run(turn: &mut Turn, node: &Node, pod: &Pod, app: &App) {
    let health = app.health(|gate| reads(node, gate) == Some(Status::False));
    let is_due = match pod.phase {
        // The driver lifts its taint as it starts, and at no other time.
        Phase::Pending if app.name == gates::CSI.daemon && lift(turn, node, EBS_TAINT, "aws-ebs-csi-driver") => false,
        Phase::Pending => turn.has_waited(&node.name, &format!("start {}", pod.key), POD_STARTS_IN),
        _ => (pod.ready, pod.waiting().is_some()) != (health == PodHealth::Ready, health == PodHealth::Crashing),
    };
    if is_due {
        turn.set_status(&paths::pod(&pod.key.namespace, &pod.key.name), &app.pod_status(health));
        turn.revisit(&node.name);
    }
}

fn report(turn: &mut Turn, node: &Node, gate: &SeedRule, takes: Duration) {
    let is_held = || node.taints.iter().any(|taint| taint.key == *gate.taint_key());
    let wait = match reads(node, gate) {
        None => takes,
        Some(Status::False) if gate.is(&gates::SECURITY_AGENT) && is_held() => REPAIR_TAKES + takes,
        Some(_) => return,
    };
    if turn.has_waited(&node.name, gate.condition, wait) {
        turn.report(&node.name, gate.daemon, vec![gate.report(true, Utc::now(), Utc::now())]);
    }
}
