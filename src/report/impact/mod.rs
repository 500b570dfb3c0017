//! A blast radius as a headline, a table of workloads, a map and bars, with what cannot be undone first.

mod fleet;
mod workloads;

use std::fmt;

pub use fleet::share_bar;

use super::{Link, Remark, Tone, describe, fix_remarks};
use crate::{
    analysis::{BlastRadius, Danger, Impact, PodImpact, Replacement},
    model::{Effect, HOLD_AFTER, MAX_HELD, Str, count, some_of},
};

/// How many names a line shows.
const NAMES: usize = 4;

impl fmt::Display for Danger<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::PodsUnread => f.write_str("its taint evicts, and pods could not be read"),
            Self::Evicts(pods) => write!(f, "it evicts {}", count(pods, "pod")),
            Self::MayEvict(pods) => write!(f, "it may evict {}", count(pods, "pod")),
            Self::FailsJob(failed) => write!(f, "it fails {} in {}", failed.job, failed.job.key.namespace),
            Self::EvictsAgent(agent) => {
                let (name, users) = (&agent.daemon_set.name, count(agent.users, "pod"));
                write!(f, "it evicts ds/{name}, the {} agent of {users} on those nodes", agent.role)
            }
            Self::Deadlock { finding, now } => write!(f, "it deadlocks: {}", describe(finding.clone(), now).message),
            Self::HoldsMost { held, selected } => write!(f, "it holds {held} of {}", count(selected, "selected node")),
        }
    }
}

impl Impact {
    /// What all of its rules together do to pods. Empty if no taint evicts.
    pub fn pod_remarks(&self) -> Vec<Remark> {
        match &self.pods {
            Some(pods) if pods.evicted.is_empty() && pods.maybe().next().is_none() => vec![],
            pods => {
                let pods = pods.as_deref();
                [vec![headline(vec![], pods)], pods.map(workloads::table).unwrap_or_default()].concat()
            }
        }
    }

    /// For an impact whose edit is that nodes go.
    pub fn loss_remarks(&self) -> Vec<Remark> {
        let all: usize = self.lost_by_pool.iter().map(|pool| pool.selected).sum();
        let pods = self.pods.as_deref();
        let mut remarks =
            vec![headline(vec![format!("takes away {} of {}", self.lost.len(), count(all, "node"))], pods)];
        remarks.extend(pods.map(workloads::table).unwrap_or_default());
        remarks.push(Remark::gap());
        remarks.extend(fleet::map(&self.lost_by_pool, "loses"));
        remarks.extend(fleet::bars(&self.capacity));
        remarks.push(Remark::gap());
        remarks.extend(names("goes", &self.lost, Tone::Warning));
        let note =
            "they still count as topology domains, as after a drain or in an outage, and no autoscaler adds others";
        remarks.push(Remark::new("supposes", note, Tone::Quiet));
        remarks
    }
}

/// "Holds 4 of 36 nodes and evicts 24 pods. 3 losses cannot be undone."
fn headline(mut clauses: Vec<String>, pods: Option<&PodImpact>) -> Remark {
    let evicted = pods.map(|pods| pods.live().count());
    clauses.extend(match evicted {
        None => Some("evicts an unknown number of pods, since pods were not read".into()),
        Some(0) => None,
        Some(pods) => Some(format!("evicts {}", count(pods, "pod"))),
    });
    if let Some(at_risk @ 1..) = pods.map(|pods| pods.maybe().count()) {
        clauses.push(format!("puts {} at risk", count(at_risk, "pod")));
    }
    let last = clauses.pop().unwrap_or_else(|| "changes no node".into());
    let mut text = if clauses.is_empty() { last } else { format!("{} and {last}", clauses.join(", ")) } + ".";
    text[..1].make_ascii_uppercase();
    let Some(pods) = pods else { return Remark::line(text, Tone::Bad) };
    match workloads::lasting_losses(pods) {
        0 => {}
        1 => text += " 1 loss cannot be undone.",
        losses => text += &format!(" {losses} losses cannot be undone."),
    }
    if let stranded @ 1.. = pods.with(Replacement::Stranded).count() {
        text += &format!(" No node fits {}.", count(stranded, "replacement"));
    }
    let link = Link::pods("Evicted pods", pods.live().map(|eviction| &eviction.pod.key));
    Remark::line(text, if evicted == Some(0) { Tone::Plain } else { Tone::Bad }).linked(link)
}

fn names(label: &str, nodes: &[Str], tone: Tone) -> Option<Remark> {
    let text = format!("{}: {}", count(nodes.len(), "node"), some_of(nodes, NAMES));
    Some(Remark::new(label, text, tone).linked(Link::nodes(format!("Nodes: {label}"), nodes)?))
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
        if let Some(jobs @ 1..) = self.pods.as_ref().map(|pods| pods.failed_jobs.len()) {
            effects.push(format!("fail {}", count(jobs, "Job")));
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
        let mut remarks = vec![self.headline()];
        for deadlock in &self.deadlocks {
            let deadlock = describe(deadlock.clone(), self.now);
            remarks.push(Remark::new("deadlock", &deadlock.message, Tone::Bad));
            remarks.extend(deadlock.fix.iter().flat_map(|fix| fix_remarks(fix)));
        }
        remarks.extend(self.pods.iter().flat_map(|pods| workloads::table(pods)));
        remarks.push(Remark::gap());
        remarks.extend(fleet::map(&self.by_pool, "holds"));
        remarks.extend(fleet::bars(&self.capacity));
        remarks.push(Remark::gap());
        if self.needs_replacement {
            let text =
                "its spec cannot be patched, so the rule must be replaced; the console's editor does that with no gap";
            remarks.push(Remark::new("replaces", text, Tone::Warning));
        }
        remarks.extend(self.node_remarks());
        if !self.kept_off.is_empty() {
            let sets = some_of(self.kept_off.iter().map(|set| format!("ds/{}", set.name)), 8);
            remarks.push(Remark::new("keeps off", format!("{sets}, from a new node until it passes"), Tone::Warning));
        }
        remarks.extend(self.steadiness_remark());
        if !self.reporters_read {
            remarks.push(Remark::new("deadlock", "unknown: DaemonSets were not read", Tone::Quiet));
        }
        remarks
    }

    fn headline(&self) -> Remark {
        let (adds, selected) = (self.to_add.len(), count(self.selected, "node"));
        let mut clauses = Vec::new();
        if adds > 0 {
            let already =
                if self.held > adds { format!(" (beside {} held already)", self.held - adds) } else { String::new() };
            clauses.push(format!("holds {adds} of {selected}{already}"));
        }
        if !self.to_remove.is_empty() {
            clauses.push(format!("releases {}", count(self.to_remove.len(), "node")));
        }
        if clauses.is_empty() {
            return Remark::line(
                format!("Changes no node: it selects {selected}, and holds {}.", self.held),
                Tone::Plain,
            );
        }
        let evicts = self.taint.effect == Effect::NoExecute;
        if self.evictions() == Some(0) && adds > 0 {
            clauses.push(if evicts { "evicts no running pod".into() } else { "evicts no pod".into() });
        }
        let mut headline = headline(clauses, self.pods.as_deref());
        if headline.tone == Tone::Plain && self.holds_most() {
            headline.tone = Tone::Warning;
        }
        headline
    }

    fn node_remarks(&self) -> Vec<Remark> {
        let mut remarks = Vec::from_iter(names("holds", &self.to_add, Tone::Warning));
        if self.due > 0 {
            remarks.push(Remark::plain("", format!("{} only once {HOLD_AFTER} has passed", count(self.due, "node"))));
        }
        if !self.to_add.is_empty() && !self.spared.is_empty() {
            let text = format!("for example: {MAX_HELD} takes whichever failing nodes come first");
            remarks.push(Remark::new("", text, Tone::Warning));
        }
        remarks.extend(names("releases", &self.to_remove, Tone::Good));
        if self.taint.effect == Effect::PreferNoSchedule {
            let text = "PreferNoSchedule keeps no pod out: a held node is only the scheduler's last choice";
            remarks.push(Remark::new("effect", text, Tone::Warning));
        }
        if !self.spared.is_empty() {
            let text = format!("{} left open by {MAX_HELD}", count(self.spared.len(), "failing node"));
            remarks.push(Remark::plain("spares", text).linked(Link::nodes("Nodes: spared", &self.spared)));
        }
        if !self.immune.is_empty() {
            let text = format!("{} exempt, or done with bootstrap", count(self.immune.len(), "failing node"));
            remarks.push(Remark::plain("spares", text).linked(Link::nodes("Nodes: exempt or done", &self.immune)));
        }
        remarks.extend(fleet::by_zone(&self.by_zone));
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
