//! How a workload's pods are doing, and which of them best shows what is wrong.

use std::{collections::BTreeMap, sync::Arc};

use super::pod_rows;
use crate::{
    analysis::{
        Remedy,
        agents::{AgentState, Agents},
    },
    model::{Cluster, Pod, Str, Time, Workload, count, some_of},
    report::{Link, Remark, Tone, agents, kubectl},
};

const PODS_SHOWN: usize = 20;

#[derive(Default)]
pub struct WhyWorkload {
    pub remarks: Vec<Remark>,
    pub fix: Option<String>,
    /// Its pods.
    pub contents: Vec<Remark>,
    /// One that has no node or, failing that, is not Ready.
    pub example: Option<Arc<Pod>>,
}

pub fn why_workload(cluster: &Cluster, workload: &Workload, pods: &[Arc<Pod>], now: Time) -> WhyWorkload {
    let live: Vec<_> = pods.iter().filter(|pod| pod.is_live()).collect();
    let ready = live.iter().filter(|pod| pod.ready).count();
    let pending = live.iter().filter(|pod| pod.node.is_none()).count();
    let text = format!(
        "{workload} in {}: {ready} of {} Ready, {pending} with no node",
        workload.key.namespace,
        count(live.len(), "pod")
    );
    let mut why = WhyWorkload::default();
    why.remarks.push(Remark::new("workload", text, if ready == live.len() { Tone::Good } else { Tone::Warning }));
    let unready = live.iter().copied().filter(|pod| !pod.ready);
    why.example = unready.min_by_key(|pod| (pod.node.is_some(), AgentState::of_pod(pod).kind(), pod.created)).cloned();
    if workload.is_daemon_set() {
        why.add_nodes_without_a_pod(cluster, workload, now);
    }
    let mut rows = pod_rows("POD", pods.iter().map(Arc::as_ref), true, now);
    if rows.len() > PODS_SHOWN + 1 {
        rows.truncate(PODS_SHOWN + 1);
        rows.push(Remark::line(format!("  and {} more", pods.len() - PODS_SHOWN), Tone::Quiet));
    }
    why.contents = if rows.is_empty() { rows } else { [vec![Remark::gap()], rows].concat() };
    why
}

impl WhyWorkload {
    /// A DaemonSet makes no pod for a node that it cannot run on, so nothing of it is ever Pending there.
    fn add_nodes_without_a_pod(&mut self, cluster: &Cluster, workload: &Workload, now: Time) {
        let Some(set) = cluster.tables.daemon_sets.get(&workload.key) else { return };
        let finder = Agents::new(cluster);
        let mut by_cause = BTreeMap::<_, (AgentState, Vec<&Str>)>::new();
        for node in cluster.nodes.values() {
            let state = finder.state(set, node);
            if state.pod().is_none() {
                let cause = (state.kind(), agents::agent(&state, now).1);
                by_cause.entry(cause).or_insert((state, vec![])).1.push(&node.name);
            }
        }
        for ((_, cause), (state, nodes)) in by_cause.into_iter().take(8) {
            let text = format!("on {} ({}): it {cause}", count(nodes.len(), "node"), some_of(&nodes, 3));
            let tone = if matches!(state, AgentState::NotSelected { .. }) { Tone::Plain } else { Tone::Warning };
            self.remarks.push(Remark::new("no pod", text, tone).linked(Link::nodes("Nodes with no pod of it", nodes)));
            if let (AgentState::KeptOff(kept_off), None, None) = (&state, &self.fix, &self.example) {
                let command = kubectl::remedy(&Remedy::tolerate(kept_off, []));
                self.fix = Some(format!("# only if it belongs there:\n{command}"));
            }
        }
    }
}
