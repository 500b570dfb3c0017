//! Reads no more of a cluster than a question needs. Pods are nearly all of its bytes, and most questions need few.

use futures::{StreamExt, future::join_all, stream};

use super::{Api, Store, list, list::list_first, paths, snapshot, watch::list_once};
use crate::{
    analysis::{
        self,
        gates::{Diagnoser, GateCause},
        history::{POD_REASONS, history_of, recall},
    },
    gate::evaluate,
    model::{
        Change, Cluster, Effect, Kind, KubeEvent, Node, NodeState, Object, Past, Pod, PodQuery, Regarding, Role,
        Severity, Str, Time, Update,
    },
};

/// Up to this many nodes, listing everything takes no time to speak of.
const SMALL_FLEET: usize = 200;
/// With more nodes in trouble than this, one list of all pods is cheaper than one for each.
const MOST_NODES_APART: usize = 100;
/// More pods than this that are starting at once are a rollout, and the whole list is read.
const MOST_STARTING: usize = 1000;
const QUERIES_IN_FLIGHT: usize = 8;
/// The labels that the Cluster Autoscaler's chart, its example manifests and kOps give its pods.
const AUTOSCALER_LABELS: [&str; 3] = [
    "app=cluster-autoscaler",
    "k8s-app=cluster-autoscaler",
    "app.kubernetes.io/name in (cluster-autoscaler,aws-cluster-autoscaler,azure-cluster-autoscaler,gce-cluster-autoscaler,clusterapi-cluster-autoscaler)",
];

/// Fills a store. Saved files have no `api`, and nothing more to read.
#[derive(Clone)]
pub struct Reader {
    pub api: Option<Api>,
    pub store: Store,
}

impl Reader {
    /// Those of these kinds that were not listed yet. One that cannot be has an outage in its feed.
    pub async fn list(&self, kinds: &[Kind]) -> Cluster {
        let cluster = self.store.snapshot();
        let kinds: Vec<_> = kinds.iter().copied().filter(|kind| !cluster.feed(*kind).is_settled()).collect();
        let Some(api) = &self.api else { return cluster };
        list_once(api, &self.store, &kinds).await;
        self.store.snapshot()
    }

    pub async fn everything(&self) -> Cluster {
        self.list(&Kind::watched()).await
    }

    /// Enough for every finding. A large cluster is read whole only once its nodes, its Pending pods and the pods of
    /// its closed nodes show that something is wrong.
    pub async fn for_findings(&self, trusted_prefixes: &[String]) -> Cluster {
        let first = [Kind::Nodes, Kind::Rules, Kind::Leases, Kind::DaemonSets, Kind::Budgets, Kind::NodeClaims];
        let (_, has_pending) = tokio::join!(self.list(&first), self.pods([PodQuery::Unscheduled, PodQuery::Starting]));
        let cluster = self.store.snapshot();
        if !cluster.feed(Kind::Nodes).listed {
            return cluster;
        }
        let would_evict =
            cluster.rules.values().any(|rule| rule.spec.dry_run && rule.spec.taint.effect == Effect::NoExecute);
        if cluster.nodes.len() <= SMALL_FLEET
            || would_evict
            || cluster.pods.unscheduled().len() > 0
            || closed_nodes(&cluster).count() > MOST_NODES_APART
        {
            return self.everything().await;
        }
        let mut queries = queries_for_closed_nodes(&cluster);
        if cluster.rules.values().any(|rule| rule.is_enforcing()) {
            queries.extend(AUTOSCALER_LABELS.map(|selector| PodQuery::Labelled(selector.into())));
        }
        let agents =
            cluster.tables.daemon_sets.values().filter(|set| set.ready < set.desired && cluster.role_of(set).is_some());
        queries.extend(agents.map(|set| {
            PodQuery::Labelled(Vec::from_iter(set.labels.iter().map(|(key, value)| format!("{key}={value}"))).join(","))
        }));
        let all_came = self.pods(queries).await && has_pending;
        let cluster = self.store.snapshot();
        let findings = analysis::all_findings(&cluster, trusted_prefixes, self.store.now());
        let is_explained = closed_nodes(&cluster).all(|node| !lacks_a_remover(&cluster, node, self.store.now()));
        if all_came && is_explained && findings.iter().all(|finding| finding.severity == Severity::Info) {
            return cluster;
        }
        self.everything().await
    }

    /// Enough to explain one node. If nothing is wrong with it, it is the only node in the answer.
    pub async fn for_node(&self, name: &Str, trusted_prefixes: &[String]) -> Cluster {
        let Some(api) = &self.api else { return self.store.snapshot() };
        let (path, regarding) = (paths::node(name), Regarding::node(name));
        let (node, has_pods, ..) = tokio::join!(
            api.get::<Node>(&path),
            self.pods([PodQuery::OnNode(name.clone())]),
            self.list(&[Kind::Rules, Kind::Leases, Kind::DaemonSets]),
            self.events(&regarding),
        );
        if let Ok(node) = node {
            // Only its NodeClaim can show that a taint which we do not know is a gate.
            if !node.taints.is_empty() {
                self.list(&[Kind::NodeClaims]).await;
            }
            self.store.apply(Change::Put(node));
            let (mut alone, now) = (self.store.snapshot(), self.store.now());
            alone.feed_mut(Kind::Nodes).listed = true;
            let is_well = |node: &Node| {
                alone.state_of(node) == NodeState::Open
                    && alone.rules.values().all(|rule| evaluate(rule, node, now).is_none_or(|verdict| verdict.met))
            };
            let findings = analysis::all_findings(&alone, trusted_prefixes, now);
            if has_pods
                && alone.nodes.values().all(|node| is_well(node))
                && findings.iter().all(|finding| finding.nodes.is_empty())
            {
                return alone;
            }
        }
        let cluster = self.list(&[Kind::Nodes]).await;
        let Some(node) = cluster.nodes.get(name) else { return cluster };
        if cluster.nodes.len() <= SMALL_FLEET || !has_pods {
            return self.everything().await;
        }
        self.pods(queries_for_gates(&cluster, [&**node]).into_iter().chain([PodQuery::Unscheduled])).await;
        if lacks_a_remover(&self.store.snapshot(), node, self.store.now()) {
            return self.everything().await;
        }
        if self.store.snapshot().pods.unscheduled().len() == 0 {
            return self.list(&[Kind::Budgets, Kind::NodeClaims, Kind::CsiNodes]).await;
        }
        let others: Vec<_> =
            Kind::watched().into_iter().filter(|kind| kind.role() == Role::Extra || *kind == Kind::Budgets).collect();
        self.list(&others).await
    }

    /// Beside the watches of a large cluster: the pods that explain its closed nodes, ahead of the whole list.
    pub async fn pods_of_closed_nodes(&self) {
        let cluster = self.store.until(|cluster| cluster.feed(Kind::Nodes).listed).await;
        if cluster.nodes.len() > SMALL_FLEET {
            let pending = [PodQuery::Unscheduled, PodQuery::Starting];
            self.pods(pending.into_iter().chain(queries_for_closed_nodes(&cluster))).await;
        }
    }

    /// False if some of them could not be read.
    async fn pods(&self, queries: impl IntoIterator<Item = PodQuery>) -> bool {
        let Some(api) = &self.api else { return true };
        let fetch = |query: PodQuery| async move {
            let (parameter, selector) = match &query {
                PodQuery::Unscheduled => ("fieldSelector", "spec.nodeName=".to_owned()),
                PodQuery::Starting => ("fieldSelector", "status.phase=Pending,spec.nodeName!=".to_owned()),
                PodQuery::OnNode(name) => ("fieldSelector", format!("spec.nodeName={name}")),
                PodQuery::Labelled(selector) => ("labelSelector", selector.clone()),
            };
            // From the server's cache. A server that reads etcd instead decodes every pod to find these few.
            let path = paths::selecting(Pod::RESOURCE.collection(None), parameter, &selector) + "&resourceVersion=0";
            let most = if query == PodQuery::Starting { MOST_STARTING } else { usize::MAX };
            match list_first::<Pod>(api, path, most, |_| ()).await.and_then(|listing| listing.whole()) {
                // Where no kubelet has spoken for any of them, as on a simulated cluster, the rest would say no more.
                Ok(pods) if pods.len() == most => pods.iter().all(|pod| pod.container_trouble().is_none()),
                pods => pods.map(|pods| self.store.apply(Update::SomePods(query, pods))).is_ok(),
            }
        };
        let queries: Vec<_> = queries.into_iter().collect();
        let came: Vec<_> = stream::iter(queries).map(fetch).buffer_unordered(QUERIES_IN_FLIGHT).collect().await;
        !came.contains(&false)
    }

    /// What the cluster, or the saved files, still know of the past.
    pub async fn past(&self) -> Past {
        let Some(api) = &self.api else {
            let cluster = self.store.snapshot();
            let events: Vec<_> = cluster.events.all().cloned().collect();
            return recall(&cluster, Ok(&events), cluster.saved_at.unwrap_or_else(|| self.store.now()));
        };
        // Apart from the store: that a cluster has no evaluations, or hides them, is worth no word.
        let (kinds, every_node) = ([Kind::Nodes, Kind::Rules], Regarding::every_node());
        let (mut cluster, upstream, mut events) =
            tokio::join!(self.list(&kinds), snapshot(api, &[Kind::Evaluations]), events_of(api, &every_node));
        std::sync::Arc::make_mut(&mut cluster.tables).evaluations = upstream.tables.evaluations.clone();
        let now = self.store.now();
        let past = recall(&cluster, events.as_deref().map_err(String::as_str), now);
        let Ok(events) = &mut events else { return past };
        if history_of(&past.entries, past.coverage.clone(), None, &cluster, now).incidents.is_empty() {
            return past;
        }
        // Events about pods are many, and matter only to an incident.
        let lists = POD_REASONS.map(|reason| {
            let path =
                paths::selecting(KubeEvent::RESOURCE.collection(None), "fieldSelector", &format!("reason={reason}"));
            list::<KubeEvent>(api, path, |_| ())
        });
        let mut unread = None;
        for listed in join_all(lists).await {
            match listed {
                Ok(listing) => events.extend(listing.objects),
                Err(error) => unread = Some(format!("evictions: {}", error.explain("list", Kind::Events))),
            }
        }
        let mut past = recall(&cluster, Ok(events), now);
        past.coverage.unread.extend(unread);
        past
    }

    /// Puts the [`past`](Self::past) in the timeline, unless that is a recording's.
    pub async fn recall(&self) {
        if self.store.snapshot().replay.is_none() {
            self.store.apply(Update::Past(self.past().await));
        }
    }

    pub async fn events(&self, regarding: &Regarding) {
        if let Some(api) = &self.api {
            self.store.apply(Update::Events(regarding.clone(), events_of(api, regarding).await));
        }
    }
}

async fn events_of(api: &Api, Regarding { kind, key }: &Regarding) -> Result<Vec<KubeEvent>, String> {
    let mut selector = format!("involvedObject.kind={kind}");
    if !key.name.is_empty() {
        selector += &format!(",involvedObject.name={}", key.name);
    }
    // The API server takes the Events of an object that has no namespace in these two only.
    let namespaces = if key.namespace.is_empty() { vec!["default", "kube-system"] } else { vec![&*key.namespace] };
    let lists = namespaces.into_iter().map(|namespace| {
        let path = paths::selecting(KubeEvent::RESOURCE.collection(Some(namespace)), "fieldSelector", &selector);
        list::<KubeEvent>(api, path, |_| ())
    });
    let mut lists = join_all(lists).await.into_iter();
    let usual = lists.next().transpose().map_err(|error| error.explain("list", Kind::Events))?;
    Ok(usual.into_iter().chain(lists.flatten()).flat_map(|listing| listing.objects).collect())
}

/// Whether a gate of the node is left to a remover that only the list of all pods would find.
fn lacks_a_remover(cluster: &Cluster, node: &Node, now: Time) -> bool {
    let awaits_remover = |cause: &GateCause| !matches!(cause, GateCause::AgentNotReady | GateCause::Lifting);
    let gates = Diagnoser::new(cluster, now).diagnose(node);
    gates.iter().any(|gate| gate.is_remover_unread && !gate.is_symptom() && awaits_remover(&gate.cause))
}

/// A cordon needs no explaining.
fn closed_nodes(cluster: &Cluster) -> impl Iterator<Item = &Node> {
    let nodes = cluster.nodes.values().map(AsRef::as_ref);
    nodes.filter(|node| !matches!(cluster.state_of(node), NodeState::Open | NodeState::Cordoned))
}

/// Those that have been closed longest are the likeliest to be stuck.
fn queries_for_closed_nodes(cluster: &Cluster) -> Vec<PodQuery> {
    let mut nodes: Vec<_> = closed_nodes(cluster).collect();
    nodes.sort_by_key(|node| node.created);
    nodes.truncate(MOST_NODES_APART);
    let on_each = nodes.iter().map(|node| PodQuery::OnNode(node.name.clone()));
    on_each.chain(queries_for_gates(cluster, nodes.iter().copied())).collect()
}

/// For the pods that lift these nodes' startup taints.
fn queries_for_gates<'a>(cluster: &Cluster, nodes: impl IntoIterator<Item = &'a Node>) -> Vec<PodQuery> {
    let known = nodes.into_iter().flat_map(|node| &node.taints).filter_map(|taint| cluster.known_taint(taint));
    let mut selectors: Vec<_> = known.flat_map(|known| known.remover.label_selectors()).collect();
    selectors.sort_unstable();
    selectors.dedup();
    selectors.into_iter().map(|selector| PodQuery::Labelled(selector.into())).collect()
}
