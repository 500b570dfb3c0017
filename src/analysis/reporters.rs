//! Which DaemonSet writes a condition. Nothing in the API says so: it is told by convention or by an annotation.

use std::sync::Arc;

use serde::Serialize;

use crate::model::{Cluster, DaemonSet, Key, Kind, Node, Phase, Pod, REPORTER, RequiredCondition, Rule, Str, Taint};

pub const KUBELET_CONDITIONS: [&str; 4] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FoundBy {
    /// Its containers name the condition in `CONDITION_TYPE`.
    Environment,
    /// The rule names it.
    Annotation,
    /// It reports nothing, but the condition is named after it or after what it provides.
    Name,
}

#[derive(Clone, Copy, Debug)]
pub struct Reporter<'a> {
    pub set: &'a DaemonSet,
    pub found_by: FoundBy,
}

/// What a finding keeps of a [`Reporter`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReporterSummary {
    pub daemon_set: Key,
    pub found_by: FoundBy,
    pub ready: u32,
    pub desired: u32,
    pub has_tolerations: bool,
}

impl Reporter<'_> {
    pub fn pod_on<'c>(&self, cluster: &'c Cluster, node: &Node) -> Option<&'c Arc<Pod>> {
        cluster.pods.on_node(&node.name).iter().find(|pod| pod.is_live() && self.set.owns(pod))
    }

    pub fn summary(&self) -> ReporterSummary {
        let &DaemonSet { ready, desired, has_tolerations, .. } = self.set;
        ReporterSummary { daemon_set: self.set.key.clone(), found_by: self.found_by, ready, desired, has_tolerations }
    }
}

/// The entries of the rule's `nodegate/reporter` annotation.
pub fn named_reporters(rule: &Rule) -> impl Iterator<Item = &str> {
    rule.annotations.list(REPORTER)
}

/// An entry is `NAME` or `NAMESPACE/NAME`, with or without the kind as kubectl spells it.
pub fn is_named(set: &DaemonSet, entry: &str) -> bool {
    let is_kind = |word: &str| ["ds", "daemonset", "daemonsets"].iter().any(|kind| word.eq_ignore_ascii_case(kind));
    let mut parts = entry.rsplit('/');
    parts.next() == Some(&set.key.name) && parts.all(|part| set.key.namespace == part || is_kind(part))
}

/// The DaemonSets that may write one of a rule's conditions.
#[derive(Clone, Debug, Default)]
pub struct Reporters<'a>(Vec<Reporter<'a>>);

impl<'a> Reporters<'a> {
    pub fn of(cluster: &'a Cluster, rule: &Rule, need: &RequiredCondition) -> Self {
        if KUBELET_CONDITIONS.contains(&need.kind.as_str()) {
            return Self::default();
        }
        let reports_a_sibling =
            |set: &DaemonSet| rule.spec.conditions.iter().any(|need| set.reports.contains(&need.kind));
        let found = cluster.tables.daemon_sets.values().filter_map(|set| {
            if set.reports.contains(&need.kind) {
                return Some(Reporter { set, found_by: FoundBy::Environment });
            }
            let named = named_reporters(rule).any(|entry| is_named(set, entry)) && !reports_a_sibling(set);
            named.then_some(Reporter { set, found_by: FoundBy::Annotation })
        });
        let mut found: Vec<_> = found.collect();
        found.sort_by_key(|reporter| reporter.found_by == FoundBy::Annotation);
        Self(found)
    }

    pub fn all(&self) -> &[Reporter<'a>] {
        &self.0
    }

    /// Whether some DaemonSet spells the condition as the rule does.
    pub fn confirm_the_name(&self) -> bool {
        self.0.iter().any(|reporter| reporter.found_by == FoundBy::Environment)
    }

    /// Those meant for this node. The annotation speaks for the whole rule, so one that names the condition wins.
    pub fn for_node(&self, node: &Node) -> impl Iterator<Item = Reporter<'a>> + Clone {
        let meant = self.0.iter().copied().filter(|reporter| reporter.set.shape.admits(node));
        let best = meant.clone().next().map(|reporter| reporter.found_by);
        meant.filter(move |reporter| Some(reporter.found_by) == best)
    }
}

/// How the reporter of a condition is doing on one node.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReporterStatus {
    pub node: Str,
    #[serde(flatten)]
    pub state: ReporterState,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum ReporterState {
    Kubelet,
    NotFound,
    DaemonSetsUnread,
    HasPod {
        reporter: ReporterSummary,
        pod: Key,
        phase: Phase,
        ready: bool,
        waiting: Option<Str>,
    },
    /// Its nodeSelector or affinity leaves the node out.
    NotSelected {
        reporter: ReporterSummary,
    },
    LockedOut {
        reporter: ReporterSummary,
        taints: Vec<Taint>,
        pods_read: bool,
    },
    NoPod {
        reporter: ReporterSummary,
    },
    PodsUnread {
        reporter: ReporterSummary,
    },
}

impl ReporterStatus {
    pub fn of(cluster: &Cluster, rule: &Rule, need: &RequiredCondition, node: &Node) -> Self {
        Self { node: node.name.clone(), state: state_on(cluster, rule, need, node) }
    }
}

fn state_on(cluster: &Cluster, rule: &Rule, need: &RequiredCondition, node: &Node) -> ReporterState {
    let reporters = Reporters::of(cluster, rule, need);
    let mut meant = reporters.for_node(node);
    if let Some((found, pod)) = meant.clone().find_map(|found| Some((found, found.pod_on(cluster, node)?))) {
        let (reporter, waiting) = (found.summary(), pod.waiting().cloned());
        return ReporterState::HasPod { reporter, pod: pod.key.clone(), phase: pod.phase, ready: pod.ready, waiting };
    }
    let Some(found) = meant.next().or(reporters.all().first().copied()) else {
        return if KUBELET_CONDITIONS.contains(&need.kind.as_str()) {
            ReporterState::Kubelet
        } else if cluster.feed(Kind::DaemonSets).listed {
            ReporterState::NotFound
        } else {
            ReporterState::DaemonSetsUnread
        };
    };
    let reporter = found.summary();
    let taints: Vec<_> = node.taints.iter().filter(|taint| found.set.shape.is_barred_by(taint)).cloned().collect();
    let pods_read = cluster.knows_pods_on(&node.name, &found.set.key.namespace);
    if !found.set.shape.admits(node) {
        ReporterState::NotSelected { reporter }
    } else if !taints.is_empty() {
        ReporterState::LockedOut { reporter, taints, pods_read }
    } else if pods_read {
        ReporterState::NoPod { reporter }
    } else {
        ReporterState::PodsUnread { reporter }
    }
}
