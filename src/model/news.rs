//! What is news in a change to a node, a rule or a pod: the entries that it makes in the timeline.

use chrono::TimeDelta;

use super::{Cluster, Fate, Key, Node, Pod, Reading, Rule, Subject, Time, What, after, fate, grace};

/// A pod that got a node sooner did not wait for one.
const WAITING: TimeDelta = TimeDelta::seconds(5);
/// On an older node, a pod that is alone there is not its first.
const STARTING_UP: TimeDelta = TimeDelta::hours(1);

impl Rule {
    /// The first of its conditions that the node does not meet.
    pub fn first_unmet(&self, node: &Node) -> Option<Reading> {
        let mut read = self.spec.conditions.iter().map(|need| (need, node.condition(&need.kind)));
        let (need, condition) = read.find(|(need, own)| !need.met_by(own.map(|own| &own.status)))?;
        Some(Reading::of(&need.kind, condition))
    }
}

impl Cluster {
    pub(super) fn node_news(&self, old: &Node, new: &Node, now: Time) -> Vec<What> {
        let mut news = Vec::new();
        let dropped = old.conditions.iter().filter(|before| new.condition(&before.kind).is_none());
        for kind in new.conditions.iter().chain(dropped).map(|condition| &condition.kind) {
            let [from, to] = [old, new].map(|node| node.condition(kind).map(|condition| &condition.status));
            if from != to {
                news.push(What::Condition { from: from.cloned(), to: Reading::of(kind, new.condition(kind)).into() });
            }
        }
        if old.labels != new.labels {
            for key in new.labels.keys().chain(old.labels.keys().filter(|key| !new.labels.contains(key))) {
                if old.labels.get(key) != new.labels.get(key) {
                    news.push(What::Label { key: key.clone(), value: new.labels.get(key).cloned() });
                }
            }
        }
        if old.cordoned != new.cordoned {
            news.push(What::Cordon(new.cordoned));
        }
        for (with, without, added) in [(new, old, true), (old, new, false)] {
            for taint in with.taints.iter().filter(|taint| without.taint(taint).is_none()) {
                let owners = || self.rules.values().filter(|rule| !rule.spec.dry_run && rule.spec.taint.same_as(taint));
                let cause = owners().filter_map(|rule| rule.seen_changed.max(old.seen.changed)).max();
                let because = if added { owners().find_map(|rule| rule.first_unmet(new)) } else { None };
                let (took, because) = (cause.map(|cause| now - cause), because.map(Box::new));
                news.push(What::Taint { taint: taint.clone(), added, took, by: None, because });
            }
        }
        news
    }

    /// `new` is `None` once the pod is gone.
    pub(super) fn pod_news(&self, old: &Pod, new: Option<&Pod>, now: Time) -> Option<(Subject, What)> {
        let pod = new.unwrap_or(old);
        let name = pod.node.as_ref()?;
        let fails = |pod: &Pod| pod.container_trouble().is_some_and(|container| container.is_failing());
        let what = if old.is_live() && new.is_none_or(|new| new.terminating) {
            self.is_evicted(pod, now).then(|| What::Evicted { pod: pod.key.clone(), budgets: self.budgets_of(pod) })?
        } else if old.node.is_none() {
            What::Placed { pod: pod.key.clone(), since: pod.created.filter(|created| now - *created >= WAITING)? }
        } else if pod.is_of_daemon_set() {
            let container = pod.container_trouble().filter(|_| fails(pod) && !fails(old))?;
            What::AgentFailed { pod: pod.key.clone(), container: container.clone().into() }
        } else {
            let is_first = || {
                let is_new = |node: &Node| node.joined().is_some_and(|joined| now - joined < STARTING_UP);
                self.nodes.get(name).is_some_and(|node| is_new(node))
                    && !self.pods.on_node(name).iter().any(|other| other.ready && other.is_ordinary())
            };
            (pod.ready && !old.ready && pod.is_ordinary() && is_first()).then(|| What::FirstPod(pod.key.clone()))?
        };
        Some((Subject::Node(name.clone()), what))
    }

    /// The pod's watch can be ahead of its node's, so its own word counts too.
    fn is_evicted(&self, pod: &Pod, now: Time) -> bool {
        let taints = pod.node.iter().filter_map(|name| self.nodes.get(name)).flat_map(|node| &node.taints);
        let is_due = |seconds: u64, added: Option<Time>| {
            let wait = grace(seconds) - TimeDelta::seconds(2);
            seconds == 0 || added.is_some_and(|added| after(added, wait) <= now)
        };
        pod.trouble.as_ref().is_some_and(|trouble| trouble.evicted_by_taint)
            || taints
                .into_iter()
                .any(|taint| matches!(fate(&pod.shape, taint), Fate::Evicted(wait) if is_due(wait, taint.time_added)))
    }

    fn budgets_of(&self, pod: &Pod) -> Box<[Key]> {
        let budgets = self.tables.budgets.range(pod.beside(&Default::default())..).map(|(_, budget)| budget);
        let beside = budgets.take_while(|budget| budget.key.namespace == pod.key.namespace);
        let covering =
            beside.filter(|budget| budget.spec.selector.as_ref().is_some_and(|own| own.matches(&pod.labels)));
        covering.map(|budget| budget.key.clone()).collect()
    }
}

pub(super) fn rule_news(old: Option<&Rule>, new: &Rule) -> What {
    What::Rule(match old {
        None if new.spec.dry_run => "created as a dry run",
        None => "created, enforcing",
        Some(old) if new.deleting && !old.deleting => "is being deleted",
        Some(old) if old.spec.dry_run == new.spec.dry_run => "annotations changed",
        Some(_) if new.spec.dry_run => "is now a dry run",
        Some(_) => "is now enforcing",
    })
}
