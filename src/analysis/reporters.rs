//! Which DaemonSet writes a condition. Nothing in the API says so: it is told by convention or by an annotation.

use std::{fmt, sync::Arc};

use super::kubectl;
use crate::model::{Cluster, DaemonSet, Kind, Need, Node, Pod, REPORTER, Remark, Rule, Tone, some_of};

pub const KUBELET_CONDITIONS: [&str; 4] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum FoundBy {
    #[strum(to_string = "CONDITION_TYPE")]
    Environment,
    #[strum(to_string = "the nodegate/reporter annotation")]
    Annotation,
}

#[derive(Clone, Copy, Debug)]
pub struct Reporter<'a> {
    pub set: &'a DaemonSet,
    pub found_by: FoundBy,
}

impl fmt::Display for Reporter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ds/{}", self.set.key.name)
    }
}

impl Reporter<'_> {
    pub fn pod_on<'c>(&self, cluster: &'c Cluster, node: &Node) -> Option<&'c Arc<Pod>> {
        cluster.pods.on_node(&node.name).iter().find(|pod| pod.is_live() && self.set.owns(pod))
    }

    /// Where it lives, and how we know that it is the reporter.
    pub fn introduction(&self) -> String {
        format!("{self} in {}, found by {}", self.set.key.namespace, self.found_by)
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
    pub fn of(cluster: &'a Cluster, rule: &Rule, need: &Need) -> Self {
        if KUBELET_CONDITIONS.contains(&need.kind.as_str()) {
            return Self::default();
        }
        let reports_a_sibling = |set: &DaemonSet| rule.spec.conditions.iter().any(|it| set.reports.contains(&it.kind));
        let found = cluster.daemon_sets.values().filter_map(|set| {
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
pub struct Report {
    pub remark: Remark,
    /// The next step, should the condition be unmet.
    pub fix: Option<String>,
    /// The fix lets the reporter onto the node.
    pub locked_out: bool,
}

pub fn report_on(cluster: &Cluster, rule: &Rule, need: &Need, node: &Node) -> Report {
    let report =
        |text: String, tone, fix| Report { remark: Remark::new("reporter", text, tone), fix, locked_out: false };
    let reporters = Reporters::of(cluster, rule, need);
    let meant = reporters.for_node(node);
    let running = meant.clone().find_map(|reporter| Some((reporter, reporter.pod_on(cluster, node)?)));
    if let Some((reporter, pod)) = running {
        let (state, tone) = match &pod.waiting {
            Some(reason) => (format!("in {reason}"), Tone::Bad),
            None if pod.ready => ("ready".to_owned(), Tone::Plain),
            None => (format!("{} and not ready", pod.phase), Tone::Warning),
        };
        let text = format!("{}: its pod {} is {state}", reporter.introduction(), pod.key.name);
        let has_logs = pod.waiting.as_ref().is_none_or(|reason| *reason == "CrashLoopBackOff");
        let fix = if has_logs { kubectl::logs(&pod.key) } else { kubectl::describe_pod(&pod.key) };
        return report(text, tone, Some(fix));
    }
    let Some(reporter) = meant.clone().next().or(reporters.all().first().copied()) else {
        let text = if KUBELET_CONDITIONS.contains(&need.kind.as_str()) {
            "the kubelet".to_owned()
        } else if cluster.feed(Kind::DaemonSets).listed {
            format!("not known: no DaemonSet has this CONDITION_TYPE, and no {REPORTER} annotation names one")
        } else {
            "not known: DaemonSets were not read".to_owned()
        };
        return report(text, Tone::Quiet, Some(kubectl::pods_on(&node.name)));
    };
    let (set, who) = (reporter.set, reporter.introduction());
    let describe = kubectl::kubectl(["-n", &set.key.namespace, "describe", "daemonset", &set.key.name]);
    let bars: Vec<_> = node.taints.iter().filter(|taint| set.shape.is_barred_by(taint)).collect();
    let pods_read = cluster.feed(Kind::Pods).listed;
    if !set.shape.admits(node) {
        report(format!("{who}: its nodeSelector or affinity leaves {} out", node.name), Tone::Bad, Some(describe))
    } else if !bars.is_empty() {
        let absence = if pods_read { "has no pod" } else { "can start no pod" };
        let text = format!(
            "{who}: it {absence} on {}, as it does not tolerate {} (kubectl shows it {}/{} ready)",
            node.name,
            some_of(&bars, 3),
            set.ready,
            set.desired
        );
        Report { locked_out: true, ..report(text, Tone::Bad, Some(kubectl::tolerate(set, bars))) }
    } else if pods_read {
        report(format!("{who}: it has no pod on {}", node.name), Tone::Warning, Some(describe))
    } else {
        report(format!("{who}; pods were not read"), Tone::Quiet, Some(kubectl::pods_on(&node.name)))
    }
}
