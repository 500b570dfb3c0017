//! A busy cluster, generated. In an hour each node has 12 heartbeats, a condition fails and recovers on a tenth of the
//! nodes, a tenth of the pods are replaced, and a twentieth of the nodes.

use chrono::TimeDelta;
use nodegate::model::{Change, Cluster, Event, Kind, Node, Pod, Rule, Status, Str, Time};
use serde_json::json;

use crate::support::{merged, node, pod, rule};

pub const AGENT: &str = "example.com/AgentReady";

pub fn start() -> Time {
    "2027-01-01T00:00:00Z".parse().unwrap()
}

pub fn agent_rule(effect: &str, annotations: serde_json::Value) -> Rule {
    let patch = json!({"metadata": {"uid": "1", "annotations": annotations}, "spec": {"taint": {"effect": effect}}});
    serde_json::from_value(merged(rule("agent", &[(AGENT, "True")], &[("pool", "main")]), patch)).unwrap()
}

#[derive(Clone, Copy)]
enum Happening {
    Beat,
    Agent(bool),
    NewPod,
    NewNode,
}

pub struct Churn {
    pub cluster: Cluster,
    dice: fastrand::Rng,
    nodes: Vec<Str>,
    pods: Vec<Pod>,
    made: usize,
}

impl Churn {
    pub fn new(nodes: usize, pods: usize, seed: u64) -> Self {
        let dice = fastrand::Rng::with_seed(seed);
        let mut churn = Self { cluster: Cluster::default(), dice, nodes: vec![], pods: vec![], made: 0 };
        let nodes: Vec<_> = (0..nodes).map(|_| churn.node(start() - TimeDelta::days(1))).collect();
        churn.nodes = nodes.iter().map(|node| node.name.clone()).collect();
        churn.pods = (0..pods)
            .map(|i| pod(&format!("pod-{i}"), &churn.nodes[i % nodes.len()], &format!("app-{}", i % 400)))
            .map(|pod| serde_json::from_value(merged(pod, json!({"status": {"phase": "Running"}}))).unwrap())
            .collect();
        churn.cluster.load(nodes);
        churn.cluster.load(churn.pods.clone());
        Kind::watched().into_iter().for_each(|kind| churn.cluster.feed_mut(kind).listed = true);
        churn
    }

    fn node(&mut self, at: Time) -> Node {
        self.made += 1;
        let zone = ["a", "b", "c"][self.made % 3];
        let labels = [("pool", "main"), ("topology.kubernetes.io/zone", zone)];
        let conditions = ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|kind| (kind, "False"));
        let mut node =
            node(&format!("node-{:05}", self.made), &labels, &[&conditions[..], &[(AGENT, "True")]].concat());
        node["metadata"]["uid"] = format!("{:032x}", self.dice.u128(..)).into();
        node["metadata"]["creationTimestamp"] = json!(at);
        for condition in node["status"]["conditions"].as_array_mut().unwrap() {
            (condition["lastHeartbeatTime"], condition["lastTransitionTime"]) = (json!(at), json!(at));
        }
        serde_json::from_value(node).unwrap()
    }

    /// Shows `observe` the cluster at the start of the hour, after every change, and at its end.
    pub fn hour(&mut self, number: i64, mut observe: impl FnMut(&Cluster, Time)) {
        const HOUR: i64 = 3_600_000;
        let (nodes, pods, dice) = (self.nodes.len(), self.pods.len(), &mut self.dice);
        let mut plan = Vec::new();
        for index in 0..nodes {
            let offset = dice.i64(1..HOUR / 12);
            plan.extend((0..12).map(|round| (round * HOUR / 12 + offset, index, Happening::Beat)));
        }
        for index in dice.choose_multiple(0..nodes, nodes / 10) {
            let (fails, lasts) = (dice.i64(1..HOUR - 200_000), [5_000, 20_000, 40_000, 180_000][dice.usize(..4)]);
            plan.extend([(fails, index, Happening::Agent(false)), (fails + lasts, index, Happening::Agent(true))]);
        }
        plan.extend((0..pods / 10).map(|_| (dice.i64(1..HOUR), dice.usize(..pods), Happening::NewPod)));
        plan.extend((0..nodes / 20).map(|_| (dice.i64(1..HOUR), dice.usize(..nodes), Happening::NewNode)));
        plan.sort_by_key(|(at, ..)| *at);
        plan.dedup_by_key(|(at, ..)| *at);
        let from = start() + TimeDelta::hours(number);
        observe(&self.cluster, from);
        for (at, index, happening) in plan {
            let at = from + TimeDelta::milliseconds(at);
            self.happen(happening, index, at);
            observe(&self.cluster, at);
        }
        observe(&self.cluster, from + TimeDelta::hours(1));
    }

    fn happen(&mut self, happening: Happening, index: usize, at: Time) {
        let second = Time::from_timestamp(at.timestamp(), 0);
        match happening {
            Happening::Beat | Happening::Agent(_) => {
                let mut node = Node::clone(&self.cluster.nodes[&self.nodes[index]]);
                for condition in &mut node.conditions {
                    condition.heartbeat = second;
                    if let (Happening::Agent(is_up), true) = (happening, condition.kind == AGENT) {
                        (condition.status, condition.transition) =
                            (if is_up { Status::True } else { Status::False }, second);
                    }
                }
                self.cluster.apply(Event::new(at, Change::Put(node)));
            }
            Happening::NewPod => {
                let pod = &mut self.pods[index];
                self.cluster.apply(Event::new(at, Change::<Pod>::Deleted(pod.key.clone())));
                pod.key.name = Str::unique(&format!("pod-{index}-{:05x}", self.dice.u32(..1 << 20)));
                (pod.node, pod.created) = (Some(self.nodes[self.dice.usize(..self.nodes.len())].clone()), second);
                self.cluster.apply(Event::new(at, Change::Put(pod.clone())));
            }
            Happening::NewNode => {
                let node = self.node(second.unwrap());
                let old = std::mem::replace(&mut self.nodes[index], node.name.clone());
                self.cluster.apply(Event::new(at, Change::<Node>::Deleted(nodegate::model::Key::global(&old))));
                self.cluster.apply(Event::new(at, Change::Put(node)));
            }
        }
    }
}
