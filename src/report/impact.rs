//! The blast radius in words, with what cannot be undone first.

use std::{cmp::Reverse, collections::BTreeSet, fmt, sync::Arc};

use chrono::TimeDelta;
use foldhash::HashMap;

use super::{Remark, Tone, describe, fix_remarks};
use crate::{
    analysis::{BlastRadius, Capacity, Danger, Impact, Part, PodImpact, Replacement},
    model::{Effect, HOLD_AFTER, MAX_HELD, Pod, Workload, age, count, some_of},
};

/// How many names a line shows.
const NAMES: usize = 4;

impl fmt::Display for Danger<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::PodsUnread => f.write_str("its taint evicts, and pods could not be read"),
            Self::Evicts(pods) => write!(f, "it evicts {}", count(pods, "pod")),
            Self::MayEvict(pods) => write!(f, "it may evict {}", count(pods, "pod")),
            Self::Deadlock { finding, now } => write!(f, "it deadlocks: {}", describe(finding.clone(), now).message),
            Self::HoldsMost { held, selected } => write!(f, "it holds {held} of {}", count(selected, "selected node")),
        }
    }
}

impl Impact {
    /// What all of its rules together do to pods. Empty if no taint evicts.
    pub fn pod_remarks(&self) -> Vec<Remark> {
        match &self.pods {
            None => vec![pods_unread()],
            Some(pods) if pods.evicted.is_empty() && pods.maybe().next().is_none() => vec![],
            Some(pods) => [losses(pods), evictions(pods)].concat(),
        }
    }
}

fn pods_unread() -> Remark {
    Remark::new("evicts", "unknown: pods were not read", Tone::Bad)
}

impl BlastRadius {
    /// "would hold 4, evict 12 pods".
    pub fn summary(&self) -> String {
        let mut effects = Vec::new();
        for (verb, nodes) in [("hold", &self.to_add), ("release", &self.to_remove)] {
            let more = if verb == "hold" && self.held > nodes.len() { " more" } else { "" };
            effects.extend((!nodes.is_empty()).then(|| format!("{verb} {}{more}", nodes.len())));
        }
        match self.evictions() {
            None if !self.to_add.is_empty() => effects.push("evict an unknown number of pods".into()),
            Some(pods @ 1..) => effects.push(format!("evict {}", count(pods, "pod"))),
            _ => {}
        }
        if let Some(pods @ 1..) = self.pods.as_ref().map(|pods| pods.maybe().count()) {
            effects.push(format!("put {} at risk", count(pods, "pod")));
        }
        match (effects.is_empty(), self.needs_replacement) {
            (true, true) => "would replace the rule, and change no node".into(),
            (true, false) => "would change nothing".into(),
            (false, _) => format!("would {}", effects.join(", ")),
        }
    }

    pub fn remarks(&self) -> Vec<Remark> {
        let mut remarks = Vec::new();
        for deadlock in &self.deadlocks {
            let deadlock = describe(deadlock.clone(), self.now);
            remarks.push(Remark::new("deadlock", &deadlock.message, Tone::Bad));
            remarks.extend(deadlock.fix.iter().flat_map(|fix| fix_remarks(fix)));
        }
        remarks.extend(self.pods.iter().flat_map(|pods| losses(pods)));
        if self.needs_replacement {
            let text =
                "its spec cannot be patched, so the rule must be replaced; the console's editor does that with no gap";
            remarks.push(Remark::new("replaces", text, Tone::Warning));
        }
        remarks.extend(self.node_remarks());
        match &self.pods {
            None => remarks.push(pods_unread()),
            Some(pods) if self.taint.effect == Effect::NoExecute => remarks.extend(evictions(pods)),
            Some(_) => {
                remarks.push(Remark::new("evicts", format!("no pod: the effect is {}", self.taint.effect), Tone::Quiet))
            }
        }
        let capacities = self.capacity.iter().map(|capacity| {
            let tone = if capacity.after == 0.0 && capacity.before > 0.0 { Tone::Bad } else { Tone::Plain };
            (describe_capacity(capacity), tone)
        });
        remarks.extend(Remark::block("capacity", capacities));
        remarks.extend(self.steadiness_remark());
        if !self.reporters_read {
            remarks.push(Remark::new("deadlock", "unknown: DaemonSets were not read", Tone::Quiet));
        }
        remarks
    }

    fn node_remarks(&self) -> Vec<Remark> {
        let tone = if self.held * 2 > self.selected { Tone::Warning } else { Tone::Plain };
        let mut remarks =
            vec![Remark::new("nodes", format!("{} selected, {} then held", self.selected, self.held), tone)];
        for (label, nodes, tone) in [("holds", &self.to_add, Tone::Warning), ("releases", &self.to_remove, Tone::Good)]
        {
            let text = format!("{}: {}", count(nodes.len(), "node"), some_of(nodes, NAMES));
            remarks.extend(nodes.first().map(|_| Remark::new(label, text, tone)));
        }
        if self.taint.effect == Effect::PreferNoSchedule {
            let text = "PreferNoSchedule keeps no pod out: a held node is only the scheduler's last choice";
            remarks.push(Remark::new("effect", text, Tone::Warning));
        }
        if self.due > 0 {
            remarks.push(Remark::plain("", format!("{} only once {HOLD_AFTER} has passed", count(self.due, "node"))));
        }
        if !self.to_add.is_empty() && !self.spared.is_empty() {
            let text = format!("for example: {MAX_HELD} takes whichever failing nodes come first");
            remarks.push(Remark::new("", text, Tone::Warning));
        }
        let open = [
            (self.spared.len(), format!("left open by {MAX_HELD}")),
            (self.immune, "exempt, or done with bootstrap".to_owned()),
        ];
        for (nodes, why) in open.into_iter().filter(|(nodes, _)| *nodes > 0) {
            remarks.push(Remark::plain("spares", format!("{} {why}", count(nodes, "failing node"))));
        }
        for (label, parts) in [("by pool", &self.by_pool), ("by zone", &self.by_zone)] {
            let mut touched: Vec<_> = parts.iter().filter(|part| part.to_add + part.to_remove > 0).collect();
            touched.sort_by_key(|part| Reverse(part.to_add));
            if touched.iter().any(|part| part.name.is_some()) {
                remarks.push(Remark::plain(label, some_of(touched.into_iter().map(describe_part), 6)));
            }
        }
        remarks
    }

    fn steadiness_remark(&self) -> Option<Remark> {
        let steadiness = &self.steadiness;
        let mut text = format!("{} of {} report", steadiness.reporting, count(self.selected, "node"));
        if let Some(since) = steadiness.last_change {
            text += &format!(
                "; last change {} ago, {} changed in the past hour",
                since.age(self.now),
                steadiness.changed_this_hour
            );
        }
        if steadiness.flapping > 0 {
            text += &format!(", {} flapping", steadiness.flapping);
        }
        let tone =
            if steadiness.flapping > 0 || steadiness.reporting < self.selected { Tone::Warning } else { Tone::Plain };
        (self.selected > 0).then(|| Remark::new("signal", text, tone))
    }
}

fn describe_part(part: &Part) -> String {
    let changes = [("holds", part.to_add), ("releases", part.to_remove)].into_iter().filter(|(_, nodes)| *nodes > 0);
    let changes: Vec<_> = changes.map(|(verb, nodes)| format!("{verb} {nodes}")).collect();
    format!("{} {} of {}", part.name.as_deref().unwrap_or("(none)"), changes.join(" and "), part.selected)
}

fn describe_capacity(Capacity { resource, before, after, unrequested }: &Capacity) -> String {
    let (scale, unit) = if *resource == "memory" { (f64::from(1 << 30), " GiB") } else { (1.0, "") };
    let amount = |amount: f64| format!("{}{unit}", (amount / scale * 10.0).round() / 10.0);
    let free = unrequested.map(|free| format!(", {} of it unrequested", amount(free))).unwrap_or_default();
    format!("{resource}: {} schedulable, from {}{free}", amount(*after), amount(*before))
}

fn losses(impact: &PodImpact) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let mut lose = |label, number: usize, noun, fate: &str, names: String| {
        let text = format!("{} {fate}: {names}", count(number, noun));
        remarks.extend((number > 0).then(|| Remark::new(label, text, Tone::Bad)));
    };
    let bare = impact.with(Replacement::Bare).map(|pod| &pod.key);
    lose("bare", bare.clone().count(), "pod", "that nothing will recreate", some_of(bare, NAMES));
    let data = impact.live().map(|eviction| &eviction.pod).filter(|pod| pod.shape.local_data);
    lose("data", data.clone().count(), "pod", "whose emptyDir data is lost", by_workload(data));
    let breaches = impact.breached_budgets.as_deref().unwrap_or_default();
    let names =
        breaches.iter().map(|breach| format!("{} (needs {}, keeps {})", breach.budget, breach.needs, breach.left));
    lose("budgets", breaches.len(), "budget", "will be breached", some_of(names, NAMES));
    let names = impact.at_zero.iter().map(with_namespace);
    lose("at zero", impact.at_zero.len(), "workload", "left with no pod running", some_of(names, NAMES));
    let own = &impact.reporters;
    lose("reporter", own.len(), "reporter", "of this very rule evicted", some_of(own, NAMES));
    if impact.breached_budgets.is_none() {
        remarks.push(Remark::new("budgets", "unknown: budgets were not read", Tone::Warning));
    }
    remarks
}

fn evictions(impact: &PodImpact) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let at_once = impact.live().filter(|eviction| eviction.after_seconds == 0).map(|eviction| &eviction.pod);
    if let pods @ 1.. = at_once.clone().count() {
        remarks.push(Remark::new(
            "evicts",
            format!("{} at once: {}", count(pods, "pod"), by_workload(at_once)),
            Tone::Bad,
        ));
    }
    let later = impact.live().filter(|eviction| eviction.after_seconds > 0);
    let delays = later.clone().map(|eviction| eviction.after_seconds);
    if let Some((least, most)) = delays.clone().min().zip(delays.clone().max()) {
        let span = |seconds: u64| age(TimeDelta::seconds(seconds.min(u32::MAX.into()) as i64));
        let when = if least == most { span(least) } else { format!("{} to {}", span(least), span(most)) };
        let text = format!(
            "{} after {when}: {}",
            count(delays.count(), "pod"),
            by_workload(later.map(|eviction| &eviction.pod))
        );
        remarks.push(Remark::new("evicts", text, Tone::Warning));
        let caveat = "they tolerate the taint, so a replacement can land on a held node and be evicted again";
        remarks.push(Remark::new("", caveat, Tone::Quiet));
    }
    if !impact.uncertain.is_empty() {
        let text = format!("unknown, for a toleration operator that is new: {}", some_of(&impact.uncertain, NAMES));
        remarks.push(Remark::new("evicts", text, Tone::Warning));
    }
    if !impact.by_chance.is_empty() {
        let (pods, names) = (count(impact.by_chance.len(), "pod"), some_of(&impact.by_chance, NAMES));
        remarks.push(Remark::new(
            "at risk",
            format!("{pods} on failing nodes that could be held instead: {names}"),
            Tone::Warning,
        ));
    }
    if remarks.is_empty() {
        remarks.push(Remark::new("evicts", "no running pod", Tone::Good));
    }
    for (replacement, noun) in [(Replacement::Finished, "finished pod"), (Replacement::Mirror, "mirror pod")] {
        if let pods @ 1.. = impact.with(replacement).count() {
            remarks.push(Remark::new(
                "",
                format!("also deletes {}, which stops nothing", count(pods, noun)),
                Tone::Quiet,
            ));
        }
    }
    remarks.extend(replacements(impact));
    remarks
}

fn replacements(impact: &PodImpact) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let stranded = impact.with(Replacement::Stranded);
    if let pods @ 1.. = stranded.clone().count() {
        let text = format!("no node fits {}: {}", count(pods, "replacement"), by_workload(stranded));
        remarks.push(Remark::new("stranded", text, Tone::Bad));
    }
    let unknown = impact.evicted.iter().filter_map(|eviction| match eviction.replacement {
        Replacement::Unknown(cause) => Some((&eviction.pod, cause)),
        _ => None,
    });
    if let pods @ 1.. = unknown.clone().count() {
        let causes: BTreeSet<_> = unknown.clone().map(|(_, cause)| cause).collect();
        let names = by_workload(unknown.map(|(pod, _)| pod));
        let text =
            format!("{} may fit or not (not modelled: {}): {names}", count(pods, "replacement"), some_of(causes, 9));
        remarks.push(Remark::new("unknown", text, Tone::Warning));
    }
    if let pods @ 1.. = impact.with(Replacement::Fits).count() {
        remarks.push(Remark::new("fits", format!("there is room for {}", count(pods, "replacement")), Tone::Good));
    }
    remarks
}

fn with_namespace(workload: &Workload) -> String {
    format!("{workload} in {}", workload.key.namespace)
}

/// "deploy/web in shop (3), …", the hardest hit first.
fn by_workload<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> String {
    let mut tallies = HashMap::<_, (&Pod, usize)>::default();
    for pod in pods {
        let owner = pod.owner.as_ref().map_or(Arc::as_ptr(pod).addr(), |owner| Arc::as_ptr(owner).addr());
        tallies.entry(owner).or_insert((pod, 0)).1 += 1;
    }
    let mut tallies: Vec<_> = tallies.into_values().collect();
    tallies.sort_unstable_by_key(|(pod, pods)| (Reverse(*pods), &pod.key));
    some_of(tallies.into_iter().map(|(pod, pods)| format!("{} ({pods})", with_namespace(&pod.workload()))), NAMES)
}
