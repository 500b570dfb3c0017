//! Reads entries in order, and keeps of them only what incidents and start-up times need.
//!
//! Sources overlap and have holes, so an entry may come twice, or a lift with no adding before it.

use std::{collections::VecDeque, sync::Arc};

use chrono::TimeDelta;
use foldhash::HashMap;

use super::{
    FirstCause, History, Hold, Incident, Stage, Startup,
    grouping::Evidence,
    story::{Case, Eviction, On, SLACK, Story},
};
use crate::{
    gate::held_since,
    model::{
        Cluster, Coverage, Effect, Entry, Kind, Node, Reading, Status, Str, Subject, Taint, TaintClass, Time, What,
    },
};

/// A pod that is placed this soon after a release was waiting for it.
const PLACING: TimeDelta = TimeDelta::minutes(1);
/// Trouble that is older is not why a taint came. It allows for `nodegate/hold-after`.
const CAUSING: TimeDelta = TimeDelta::minutes(10);
const STARTUPS_KEPT: usize = 5000;

pub struct Chronicler {
    /// From when the sources know anything.
    covered_from: Option<Time>,
    /// What ended before this is left out.
    since: Option<Time>,
    stories: HashMap<Str, Story>,
    evidence: Evidence,
    routine_joins: usize,
    startups: VecDeque<Startup>,
}

impl Chronicler {
    pub fn new(covered_from: Option<Time>, since: Option<Time>) -> Self {
        Self {
            covered_from,
            since,
            stories: HashMap::default(),
            evidence: Evidence::default(),
            routine_joins: 0,
            startups: VecDeque::new(),
        }
    }

    /// `cluster` is as of the entry, or of any later time.
    pub fn take(&mut self, Entry { at, subject, what, .. }: &Entry, cluster: &Cluster) {
        let at = *at;
        let name = match (subject, what) {
            (_, What::Breached(budget)) => return self.evidence.breaches.push((at, budget.clone())),
            (Subject::Node(name), _) => name,
            (_, What::Evicted { pod, budgets }) => {
                return self.evidence.stray_evictions.push(Eviction { at, pod: pod.clone(), budgets: budgets.clone() });
            }
            _ => return,
        };
        let on = On { name, node: cluster.nodes.get(name).map(Arc::as_ref), cluster };
        match what {
            What::Joined => self.story(name).joined = Some(at),
            What::Left(node) => self.leave(On { node: node.as_deref(), ..on }, node.as_ref(), at),
            What::Condition { from, to } => {
                self.story(name).has_flipped |= from.is_some() && to.condition != "Ready";
                self.story(name).was_ready |= *from == Some(Status::True) && to.condition == "Ready";
                self.condition(on, to, at);
            }
            What::Transition(to) => self.condition(on, to, at),
            What::Taint { taint, added: true, by, because, .. } if cluster.is_gate(taint) => {
                let cause = because.as_deref().map(|reading| on.cause(reading, at));
                self.open(on, taint, at, cause).written_by.extend(by.clone());
            }
            What::Taint { taint, by, .. } if cluster.is_gate(taint) => self.lift(on, taint, at, by.as_ref()),
            What::Evicted { pod, budgets } => {
                let eviction = Eviction { at, pod: pod.clone(), budgets: budgets.clone() };
                self.open_from_taints(on, |taint| taint.effect == Effect::NoExecute, at);
                match self.story(name).open.iter_mut().find(|case| case.taint.effect == Effect::NoExecute) {
                    Some(case) => case.evictions.push(eviction),
                    None => self.evidence.stray_evictions.push(eviction),
                }
            }
            What::Placed { pod, since } => {
                let lifted = self.stories.get(name).into_iter().flat_map(|story| &story.lifted);
                let awaited = lifted.filter(|(_, lifted, _)| since < lifted && at - *lifted <= PLACING);
                if let Some(case) = awaited.filter_map(|(.., case)| *case).max() {
                    self.evidence.cases[case].delayed.push(pod.clone());
                }
            }
            What::FirstPod(_) => self.story(name).reach(Stage::FirstPod, at),
            What::AgentFailed { pod, container } => {
                let cause =
                    FirstCause::Agent { node: name.clone(), at, pod: pod.clone(), container: (**container).clone() };
                let story = self.story(name);
                for case in story.open.iter_mut().filter(|case| !case.taint.is_readiness()) {
                    case.cause.get_or_insert_with(|| cause.clone());
                }
                story.trouble = Some(cause);
            }
            _ => {}
        }
    }

    fn story(&mut self, name: &Str) -> &mut Story {
        self.stories.entry(name.clone()).or_default()
    }

    fn condition(&mut self, on: On, reading: &Reading, at: Time) {
        let (cause, is_ready) = (on.cause(reading, at), reading.status == Some(Status::True));
        if reading.condition != "Ready" {
            let needs = on.cluster.rules.values().flat_map(|rule| &rule.spec.conditions);
            let mut needs = needs.filter(|need| need.kind == reading.condition).peekable();
            let is_bad = if needs.peek().is_some() {
                needs.any(|need| !need.met_by(reading.status.as_ref()))
            } else {
                !is_ready
            };
            if is_bad {
                self.story(on.name).trouble = Some(cause);
            }
        } else if !is_ready {
            self.open(on, &Incident::not_ready_taint(), at, Some(cause));
        } else if self.story(on.name).open.iter().any(|case| case.taint.key == Incident::NOT_READY) {
            self.lift(on, &Incident::not_ready_taint(), at, None);
        } else {
            self.story(on.name).reach(Stage::Ready, at);
        }
    }

    /// The node's hold by this gate, which starts now unless it is on already.
    fn open(&mut self, on: On, taint: &Taint, at: Time, cause: Option<FirstCause>) -> &mut Case {
        let story = self.stories.entry(on.name.clone()).or_default();
        let index = story.open.iter().position(|case| case.taint.key == taint.key).unwrap_or_else(|| {
            let is_at_start = story.is_at_start(on, taint, at, cause.as_ref());
            story.open.push(Case {
                hold: Hold { node: on.name.clone(), start: at, end: None },
                taint: taint.clone(),
                name: on.gate_name(taint),
                is_at_start,
                is_estimate: false,
                cause: None,
                written_by: vec![],
                evictions: vec![],
                delayed: vec![],
            });
            story.open.len() - 1
        });
        let earlier = story.trouble.as_ref().filter(|trouble| (-SLACK..CAUSING).contains(&(at - trouble.at())));
        let case = &mut story.open[index];
        let best = match (cause, earlier) {
            // The same condition, with the time at which it changed.
            (
                Some(FirstCause::Condition { reading, .. }),
                Some(earlier @ FirstCause::Condition { reading: then, .. }),
            ) if reading == *then => Some(earlier.clone()),
            (cause, earlier) => cause.or(earlier.cloned()),
        };
        // An Event that a node is not ready does not say why, and its condition does.
        let says_nothing =
            |cause: &FirstCause| matches!(cause, FirstCause::Condition { reading, .. } if reading.reason.is_empty());
        if case.cause.as_ref().is_none_or(says_nothing) && best.is_some() {
            case.cause = best;
        }
        case
    }

    /// Opens a hold whose start was not seen.
    fn open_unseen(&mut self, on: On, taint: &Taint, at: Time) {
        let covered_from = self.covered_from;
        let story = self.story(on.name);
        if story.open.iter().any(|case| case.taint.key == taint.key) {
            return;
        }
        let joined = story.joined.or(on.node.and_then(Node::joined));
        let was_lifted = story.lifted.iter().find(|(key, ..)| *key == taint.key).map(|(_, at, _)| *at);
        let is_young = joined.is_some_and(|joined| at - joined < on.cluster.knowledge.patience(&taint.key));
        let rule = on
            .cluster
            .rules
            .values()
            .find(|rule| on.node.is_some_and(|node| rule.holds(node)) && rule.spec.taint.same_as(taint));
        let by_rule = rule.zip(on.node).and_then(|(rule, node)| held_since(rule, node, at)).map(|since| since.at);
        let is_still_on = on.node.is_some_and(|node| node.taint(taint).is_some());
        let (start, is_estimate) = match taint.time_added {
            Some(added) => (Some(on.node.map_or(added, |node| node.by_our_clock(added))), false),
            None if was_lifted.is_none() && (is_young || story.joined.is_some()) => (joined, false),
            None if is_still_on => (by_rule.or(joined).max(was_lifted), true),
            None => (joined.max(covered_from).max(was_lifted), true),
        };
        let start = start.unwrap_or(at).min(at);
        let cause =
            rule.zip(on.node).and_then(|(rule, node)| rule.first_unmet(node)).map(|reading| on.cause(&reading, start));
        self.open(on, taint, start, cause.or_else(|| on.failing_agent(taint, start))).is_estimate = is_estimate;
    }

    /// For the gates that the node has, and had by `at`.
    fn open_from_taints(&mut self, on: On, wanted: impl Fn(&Taint) -> bool, at: Time) {
        let Some(node) = on.node else { return };
        let was_on = |taint: &Taint| taint.time_added.is_none_or(|added| node.by_our_clock(added) <= at + SLACK);
        for taint in on.cluster.gates_on(node).filter(|taint| wanted(taint) && was_on(taint)) {
            self.open_unseen(on, taint, at);
        }
        let ready = node.condition("Ready");
        let since = node.condition_since(ready).unwrap_or(at);
        if !node.is_ready() && since <= at + SLACK {
            let cause = on.cause(&Reading::of(&"Ready".into(), ready), since);
            self.open(on, &Incident::not_ready_taint(), since, Some(cause));
        }
    }

    fn lift(&mut self, on: On, taint: &Taint, at: Time, by: Option<&Str>) {
        let story = self.story(on.name);
        if !story.open.iter().any(|case| case.taint.key == taint.key) {
            let again = story.lifted.iter().find(|(key, lifted, _)| *key == taint.key && at - *lifted <= SLACK);
            if let Some(&(.., case)) = again {
                case.into_iter().for_each(|case| self.evidence.cases[case].written_by.extend(by.cloned()));
                return;
            }
            // Of a node that has gone, a lift alone is most likely the end of its start.
            if on.node.is_none() && story.joined.is_none() && taint.time_added.is_none() {
                return;
            }
            self.open_unseen(on, taint, at);
        }
        let story = self.story(on.name);
        let Some(index) = story.open.iter().position(|case| case.taint.key == taint.key) else { return };
        let mut case = story.open.remove(index);
        case.written_by.extend(by.cloned());
        case.hold.end = Some(at);
        if case.is_at_start {
            story.reach(
                if taint.key == Incident::NOT_READY { Stage::Ready } else { Stage::Gate(case.name.clone()) },
                at,
            );
        }
        let kept = self.keep(case, on.cluster, at);
        let story = self.story(on.name);
        story.lifted.retain(|(key, ..)| *key != taint.key);
        story.lifted.push((taint.key.clone(), at, kept));
    }

    /// Its place in `cases`, unless it is a new node's and lasted no longer than those do.
    fn keep(&mut self, case: Case, cluster: &Cluster, until: Time) -> Option<usize> {
        let is_late = until - case.hold.start >= cluster.knowledge.patience(&case.taint.key);
        if case.is_at_start && !is_late && case.evictions.is_empty() {
            return None;
        }
        self.story(&case.hold.node).was_late |= case.is_at_start;
        self.evidence.cases.push(case);
        Some(self.evidence.cases.len() - 1)
    }

    fn leave(&mut self, on: On, node: Option<&Arc<Node>>, at: Time) {
        self.open_from_taints(on, |_| true, at);
        // A machine that is taken away stops before its node is deleted. Events do not show whether it was drained.
        let was_drained = on.node.is_none_or(|node| {
            let is_leaving = node.taints.iter().any(|taint| on.cluster.class_of(taint) == TaintClass::Leaving);
            node.cordoned || node.deleted.is_some() || is_leaving
        });
        for mut case in std::mem::take(&mut self.story(on.name).open) {
            let is_shutting_down =
                was_drained && case.taint.key == Incident::NOT_READY && at - case.hold.start < CAUSING;
            case.hold.end = Some(at);
            if !is_shutting_down || !case.evictions.is_empty() {
                self.keep(case, on.cluster, at);
            }
        }
        let Some(story) = self.stories.remove(on.name) else { return };
        let had_a_case = story.was_late || story.lifted.iter().any(|(.., case)| case.is_some());
        if let (Some(node), true) =
            (node, had_a_case || self.evidence.cases.last().is_some_and(|case| case.hold.node == *on.name))
        {
            self.evidence.departed.insert(on.name.clone(), node.clone());
        }
        self.close_story(on, story);
    }

    fn close_story(&mut self, on: On, Story { joined, was_late, stages, .. }: Story) {
        let Some(registered) = joined.filter(|joined| self.since.is_none_or(|since| since <= *joined)) else { return };
        self.routine_joins += usize::from(!was_late);
        let mut stages: Vec<_> =
            stages.into_iter().map(|(stage, at)| (stage, (at - registered).max(TimeDelta::zero()))).collect();
        stages.sort_by_key(|(_, took)| *took);
        if self.startups.len() == STARTUPS_KEPT {
            self.startups.pop_front();
        }
        let pool = on.node.and_then(Node::pool).cloned();
        self.startups.push_back(Startup { node: on.name.clone(), pool, registered, stages });
    }

    /// Notes the holds that are on, while their nodes still say why. `cluster` is as of `now`.
    pub fn look_at(&mut self, cluster: &Cluster, now: Time) {
        for node in cluster.nodes.values().filter(|node| !node.taints.is_empty() || !node.is_ready()) {
            self.open_from_taints(On { name: &node.name, node: Some(node), cluster }, |_| true, now);
        }
    }

    /// `cluster` is as of `now`.
    pub fn finish(mut self, cluster: &Cluster, mut coverage: Coverage, now: Time) -> History {
        self.look_at(cluster, now);
        let mut names: Vec<_> = self.stories.iter().map(|(name, story)| (story.joined, name.clone())).collect();
        names.sort();
        for (_, name) in &names {
            let on = On { name, node: cluster.nodes.get(name).map(Arc::as_ref), cluster };
            for mut case in std::mem::take(&mut self.story(name).open) {
                if cluster.feed(Kind::Nodes).listed && !on.is_behind(&case.taint) {
                    let last_known = case.evictions.last().map(|eviction| eviction.at);
                    let written =
                        on.node.and_then(Node::taints_written).filter(|_| case.taint.key != Incident::NOT_READY);
                    case.hold.end = Some(case.hold.start).max(last_known).max(written);
                    case.is_estimate = true;
                }
                let until = case.hold.end.unwrap_or(now);
                self.keep(case, cluster, until);
            }
            let story = self.stories.remove(name).unwrap_or_default();
            self.close_story(on, story);
        }
        let mut incidents = self.evidence.incidents(cluster, &coverage);
        if let Some(since) = self.since {
            incidents.retain(|incident| incident.end.is_none_or(|end| since <= end));
            coverage.cut(since);
        }
        History { coverage, incidents, routine_joins: self.routine_joins, startups: self.startups.into() }
    }
}
