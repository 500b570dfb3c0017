//! A finding's fix as a write: what it is called, what it would do, and doing it.

use color_eyre::eyre::Result;

use super::{Preview, perform::on_each};
use crate::{
    analysis::{Edit, Remedy, findings},
    cluster::Api,
    model::{Cluster, DaemonSet, Effect, Node, Shape, Str, Taint, Time, Toleration, count, some_of},
    ops::{self, remedy},
    report::{Link, Remark, Tone},
};

/// To restart more agents than this at once, their DaemonSet's name must be typed.
const FEW: usize = 5;

pub fn title(remedy: &Remedy) -> String {
    match remedy {
        Remedy::Restart { pods } => match &pods[..] {
            [only] => format!("Restart {}?", only.name),
            _ => format!("Restart {}?", count(pods.len(), "agent")),
        },
        Remedy::Tolerate { daemon_set, .. } => format!("Add a toleration to ds/{}?", daemon_set.name),
        Remedy::Lift { nodes, .. } => format!("Lift a leftover taint from {}?", count(nodes.len(), "node")),
    }
}

fn every_effect(key: &Str) -> Vec<Taint> {
    let taint = |effect| Taint { key: key.clone(), value: Str::default(), effect, time_added: None };
    [Effect::NoSchedule, Effect::PreferNoSchedule, Effect::NoExecute].map(taint).into()
}

pub fn edits(remedy: &Remedy) -> Vec<Edit> {
    let Remedy::Lift { key, nodes } = remedy else { return vec![] };
    nodes.iter().map(|node| Edit::RemoveTaints { node: node.clone(), taints: every_effect(key) }).collect()
}

pub fn obstacle(remedy: &Remedy, cluster: &Cluster, now: Time) -> Option<String> {
    let mut called_for = findings(cluster, now).into_iter().filter_map(|finding| finding.remedy);
    let reason = "the cluster has changed, and no finding calls for just this any more";
    (!called_for.any(|current| current.includes(remedy))).then(|| reason.into())
}

pub fn show(remedy: &Remedy, preview: &mut Preview, cluster: &Cluster) {
    match remedy {
        Remedy::Restart { pods } => {
            let text = format!("{}: {}", count(pods.len(), "pod"), some_of(pods, Preview::NAMES_SHOWN));
            preview
                .remarks
                .push(Remark::new("deletes", text, Tone::Warning).linked(Link::pods("Pods to restart", pods)));
            preview.say(
                "then",
                "Their DaemonSet starts new ones, and each tries to lift its node's taint.",
                Tone::Plain,
            );
            let owner = pods.first().and_then(|key| cluster.pods.get(key)?.owner.as_ref());
            if let (true, Some(owner)) = (pods.len() > FEW, owner) {
                preview.confirm_text = Some(owner.key.name.clone());
            }
        }
        Remedy::Tolerate { daemon_set, tolerations, .. } => {
            preview.say(
                "changes",
                format!("the pod template of ds/{} in {}", daemon_set.name, daemon_set.namespace),
                Tone::Plain,
            );
            let added = tolerations.iter().map(|toleration| (format!("a toleration for {toleration}"), Tone::Good));
            preview.remarks.extend(Remark::block("adds", added));
            let set = cluster.tables.daemon_sets.get(daemon_set);
            let reached = set.map(|set| newly_reached(cluster, set, tolerations)).unwrap_or_default();
            preview.nodes.extend(reached.iter().copied().cloned());
            preview.name("runs it on", reached, Tone::Warning);
            preview.confirm_text = Some(daemon_set.name.clone());
            let own = cluster.pods.named(&daemon_set.namespace, "").filter(|pod| set.is_some_and(|set| set.owns(pod)));
            if let running @ 1.. = own.filter(|pod| pod.is_live()).count() {
                let text = format!(
                    "a rolling update replaces its {}, unless its updateStrategy is OnDelete",
                    count(running, "pod")
                );
                preview.say("danger", text, Tone::Bad);
            }
            preview.say("note", "Helm, an operator or GitOps may take it out again, so add it there too.", Tone::Quiet);
        }
        Remedy::Lift { key, nodes } => {
            preview.say("removes", key.as_str(), Tone::Plain);
            preview.name("from", nodes, Tone::Warning);
            preview.say("then", "Pods may be scheduled there, unless something else holds the node.", Tone::Plain);
        }
    }
}

fn newly_reached<'a>(cluster: &'a Cluster, set: &DaemonSet, added: &[Toleration]) -> Vec<&'a Str> {
    let mut after = set.shape.clone();
    after.tolerations.extend_from_slice(added);
    let is_barred = |shape: &Shape, node: &Node| node.taints.iter().any(|taint| shape.is_barred_by(taint));
    let nodes = cluster.nodes.values().filter(|node| set.shape.admits(node));
    nodes.filter(|node| is_barred(&set.shape, node) && !is_barred(&after, node)).map(|node| &node.name).collect()
}

pub async fn perform(remedy: &Remedy, api: &Api, cluster: &Cluster) -> Result<String> {
    match remedy {
        Remedy::Restart { pods } => {
            let pods = pods.iter().filter_map(|key| cluster.pods.get(key));
            on_each("restarted", pods.map(|pod| (&pod.key.name, remedy::restart(api, pod))).collect()).await
        }
        Remedy::Tolerate { daemon_set, tolerations, .. } => {
            remedy::tolerate(api, daemon_set, tolerations).await?;
            Ok(format!("ds/{} tolerates {}", daemon_set.name, some_of(tolerations.iter().map(|one| &one.key), 3)))
        }
        Remedy::Lift { key, nodes } => {
            let (nodes, taints) = (nodes.iter().filter_map(|name| cluster.nodes.get(name)), every_effect(key));
            let writes = nodes.map(|node| (&node.name, ops::remove_taints(api, node, &taints)));
            on_each(&format!("lifted {key} from"), writes.collect()).await
        }
    }
}
