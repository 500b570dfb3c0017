//! A blast radius in workloads: how many Ready pods each has before and after, and what then becomes of it.

use std::{cmp::Reverse, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::NAMES;
use crate::{
    analysis::{Breach, Eviction, FailedJob, Hindrance, PodImpact, Replacement},
    model::{Key, OnEviction, Workload, age, count, grace, some_of},
    report::{Entries, Link, Remark, Row, Tone},
};

/// Further workloads that come to harm are behind one row.
const MOST_ROWS: usize = 10;

/// Ordered from worst to mildest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Harm {
    /// It cannot be undone.
    Lasting,
    /// It lasts until somebody acts.
    Stuck,
    Passing,
    None,
}

/// One workload's evicted pods.
struct Hit<'a> {
    workload: Workload,
    evictions: Vec<&'a Eviction>,
    harm: Harm,
    then: Vec<String>,
}

/// What is known of workloads beyond their pods.
struct Losses<'a> {
    impact: &'a PodImpact,
    jobs: HashMap<&'a Workload, &'a FailedJob>,
    breaches: HashMap<&'a Workload, &'a Breach>,
    at_zero: HashSet<&'a Workload>,
}

fn is_lost(eviction: &Eviction) -> bool {
    matches!(eviction.replacement, Replacement::Bare | Replacement::JobFails) || eviction.pod.shape.local_data
}

/// A workload is one loss, however many of its pods go.
pub fn lasting_losses(impact: &PodImpact) -> usize {
    impact.live().filter(|eviction| is_lost(eviction)).map(identity).collect::<HashSet<_>>().len()
}

/// Owners are pooled, so their address stands for their content.
fn identity(Eviction { pod, .. }: &Eviction) -> usize {
    pod.owner.as_ref().map_or(Arc::as_ptr(pod).addr(), |owner| Arc::as_ptr(owner).addr())
}

pub fn table(impact: &PodImpact) -> Vec<Remark> {
    let mut by_workload = HashMap::<_, Vec<_>>::default();
    for eviction in impact.live() {
        by_workload.entry(identity(eviction)).or_default().push(eviction);
    }
    let breaches = impact.breached_budgets.iter().flatten();
    let losses = Losses {
        impact,
        jobs: impact.failed_jobs.iter().map(|failed| (&failed.job, failed)).collect(),
        breaches: breaches.flat_map(|breach| breach.workloads.iter().map(move |workload| (workload, breach))).collect(),
        at_zero: impact.at_zero.iter().collect(),
    };
    let mut hits: Vec<_> = by_workload.into_values().map(|evictions| losses.judge(evictions)).collect();
    hits.sort_by(|a, b| {
        (a.harm, Reverse(a.evictions.len()), &a.workload).cmp(&(b.harm, Reverse(b.evictions.len()), &b.workload))
    });
    let harmed = hits.partition_point(|hit| hit.harm != Harm::None);
    // A row that stands for one workload might as well name it.
    let shown = if hits.len() <= harmed + 1 { hits.len() } else { harmed }.min(MOST_ROWS);
    let heading = || Row::heading(["  WORKLOAD", "READY", "THEN"]);
    let mut rows: Vec<_> = hits[..shown].iter().map(|hit| losses.row(hit)).collect();
    for rest in
        [&hits[shown..harmed.max(shown)], &hits[harmed.max(shown)..]].into_iter().filter(|rest| !rest.is_empty())
    {
        let all = Remark::table([heading()].into_iter().chain(rest.iter().map(|hit| losses.row(hit))));
        let name = if rows.is_empty() { count(rest.len(), "workload") } else { format!("{} more", rest.len()) };
        let tone = rest[0].tone();
        let cells = [format!("{} {name}", tone.shape()), String::new(), in_short(rest)];
        rows.push(Row { cells, tone, link: Some(Link::list(format!("Workloads: {name}"), Entries::Rows(all))) });
    }
    let mut remarks = Vec::new();
    if !rows.is_empty() {
        remarks.push(Remark::gap());
        remarks.extend(Remark::table([heading()].into_iter().chain(rows)));
    }
    remarks.extend(caveats(impact));
    remarks
}

/// For workloads that all come to harm, or all to none.
fn in_short(hits: &[Hit]) -> String {
    let evictions = || hits.iter().flat_map(|hit| &hit.evictions);
    if hits.iter().any(|hit| hit.harm != Harm::None) {
        return format!("harmed as well, losing {}", count(evictions().count(), "pod"));
    }
    let replaced = evictions().filter(|eviction| eviction.replacement == Replacement::Fits).count();
    match (replaced, evictions().count() - replaced) {
        (_, 0) => format!("{} replaced elsewhere", count(replaced, "pod")),
        (0, gone) => format!("{} gone from those nodes", count(gone, "pod")),
        (_, gone) => format!("{} replaced elsewhere, {} gone", count(replaced, "pod"), count(gone, "node agent")),
    }
}

impl Hit<'_> {
    fn tone(&self) -> Tone {
        match self.harm {
            Harm::Lasting => Tone::Bad,
            Harm::Stuck | Harm::Passing => Tone::Warning,
            Harm::None => Tone::Good,
        }
    }
}

impl<'a> Losses<'a> {
    fn judge(&self, evictions: Vec<&'a Eviction>) -> Hit<'a> {
        let (workload, pod) = (evictions[0].pod.workload(), &evictions[0].pod);
        let mut then = Vec::new();
        let first = |replacement| evictions.iter().find(|eviction| eviction.replacement == replacement);
        if first(Replacement::Bare).is_some() {
            then.push((Harm::Lasting, "gone for good: nothing recreates it".to_owned()));
        }
        let of_control_plane = evictions
            .iter()
            .map(|eviction| &eviction.pod)
            .filter(|pod| pod.mirror && ["etcd", "kube-apiserver"].iter().any(|name| pod.key.name.starts_with(name)));
        if let lost @ [_, ..] = &Vec::from_iter(of_control_plane.map(|pod| &pod.key.name))[..] {
            then.push((Harm::Lasting, format!("the control plane loses {}", some_of(lost, NAMES))));
        }
        if let Some(failed) = self.jobs.get(&workload) {
            then.push((Harm::Lasting, job_failure(failed)));
        }
        if evictions.iter().any(|eviction| eviction.pod.shape.local_data) {
            then.push((Harm::Lasting, "loses its emptyDir".into()));
        }
        if let Some(eviction) = first(Replacement::Stranded) {
            let stranded = evictions.iter().filter(|eviction| eviction.replacement == Replacement::Stranded).count();
            let who = if evictions.len() == 1 {
                "stays".into()
            } else {
                format!("{stranded} stay{}", if stranded == 1 { "s" } else { "" })
            };
            then.push((Harm::Stuck, format!("{who} Pending: {}", hindrance(eviction))));
        }
        if self.impact.reporters.contains(&workload.key) && pod.is_of_daemon_set() {
            then.push((Harm::Stuck, "this rule's own reporter is evicted".into()));
        }
        if let Some(agent) =
            self.impact.agents.iter().find(|agent| agent.daemon_set == workload.key && pod.is_of_daemon_set())
        {
            let users = count(agent.users, "pod");
            then.push((
                Harm::Stuck,
                format!("{users} there lose their {} agent, and may hang as they stop", agent.role),
            ));
        }
        let unknown = evictions
            .iter()
            .find_map(|one| if let Replacement::Unknown(cause) = one.replacement { Some(cause) } else { None });
        then.extend(unknown.map(|cause| (Harm::Passing, format!("unknown: it depends on {cause}"))));
        let is_replaced = first(Replacement::Fits).is_some();
        let until = if is_replaced && first(Replacement::Stranded).is_none() { ", until replaced" } else { "" };
        if let Some(breach) = self.breaches.get(&workload) {
            then.push((Harm::Passing, format!("below its budget of {}{until}", breach.needs)));
        } else if self.at_zero.contains(&workload) && is_replaced && then.is_empty() {
            then.push((Harm::Passing, format!("down{until}")));
        }
        if then.is_empty() {
            then.push((Harm::None, if is_replaced { "replaced elsewhere" } else { "gone from those nodes" }.into()));
        }
        let delays = evictions.iter().map(|eviction| eviction.after_seconds);
        if let Some((least, most @ 1..)) = delays.clone().min().zip(delays.max()) {
            let span = |seconds: u64| age(grace(seconds));
            let when = if least == most { span(least) } else { format!("{} to {}", span(least), span(most)) };
            then.push((Harm::None, format!("evicted after {when}")));
        }
        Hit { workload, evictions, harm: then[0].0, then: then.into_iter().map(|(_, text)| text).collect() }
    }

    fn row(&self, hit: &Hit) -> Row<3> {
        let Hit { workload, evictions, then, .. } = hit;
        let going = evictions.iter().filter(|eviction| eviction.pod.ready).count();
        let before = self.impact.ready.get(workload).copied().unwrap_or(going);
        let failed = self.jobs.get(workload).filter(|failed| failed.cause != OnEviction::FailIndex);
        let after = if failed.is_some() { 0 } else { before.saturating_sub(going) };
        let pods =
            evictions.iter().map(|eviction| &eviction.pod.key).chain(failed.iter().flat_map(|job| &job.also_stopped));
        let tone = hit.tone();
        Row {
            cells: [format!("{} {}", tone.shape(), name(workload)), format!("{before} → {after}"), then.join("; ")],
            link: Link::pods(format!("Pods of {} that go", workload.key), pods),
            tone,
        }
    }
}

/// The kind is named where it changes what an eviction means.
fn name(Workload { key, kind }: &Workload) -> String {
    match kind.as_str() {
        "Deployment" | "ReplicaSet" | "StatefulSet" | "Pod" => key.to_string(),
        "DaemonSet" => format!("{key} (ds)"),
        kind => format!("{key} ({kind})"),
    }
}

fn job_failure(FailedJob { cause, also_stopped, .. }: &FailedJob) -> String {
    let why = match cause {
        OnEviction::Count { failed: 0, backoff_limit } => format!("the Job fails: backoffLimit is {backoff_limit}"),
        OnEviction::Count { failed, backoff_limit } => {
            format!("the Job fails: backoffLimit is {backoff_limit}, with {failed} failed already")
        }
        OnEviction::FailIndex => "its index fails, so the Job cannot succeed".into(),
        _ => "the Job fails, by its podFailurePolicy".into(),
    };
    if also_stopped.is_empty() { why } else { format!("{why}; {} killed too", count(also_stopped.len(), "other pod")) }
}

fn hindrance(eviction: &Eviction) -> String {
    match (eviction.hindrance, &eviction.volume_place) {
        (Hindrance::Volume, Some(place)) => format!("its volume is in {place}"),
        (Hindrance::Volume, None) => "no open node can have its volume".into(),
        (Hindrance::NoOpenNode, _) => "none of its nodes is open".into(),
        (Hindrance::Spread, _) => "its topology spread needs a closed node".into(),
        (Hindrance::Affinity, _) => "its pod affinity rules out the open nodes".into(),
        (Hindrance::HostPort, _) => "its host port is taken".into(),
        (Hindrance::Room, _) => "no open node has room".into(),
    }
}

fn caveats(impact: &PodImpact) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let mut pods = |label, keys: &[Key], text: &str| {
        if !keys.is_empty() {
            let text = format!("{} {text}: {}", count(keys.len(), "pod"), some_of(keys, NAMES));
            remarks.push(Remark::new(label, text, Tone::Warning).linked(Link::pods("Pods at risk", keys)));
        }
    };
    pods("at risk", &impact.uncertain, "with a toleration operator that is new");
    pods("at risk", &impact.by_chance, "on failing nodes that could be held instead");
    if impact.breached_budgets.is_none() {
        remarks.push(Remark::new("budgets", "unknown: budgets were not read", Tone::Warning));
    }
    if impact.live().any(|eviction| eviction.after_seconds > 0 && !eviction.pod.shape.tolerations.is_empty()) {
        let text = "a pod that tolerates the taint for a while can land on a held node, and be evicted again";
        remarks.push(Remark::new("note", text, Tone::Quiet));
    }
    for (replacement, noun) in [(Replacement::Finished, "finished pod"), (Replacement::Mirror, "mirror pod")] {
        if let pods @ 1.. = impact.with(replacement).count() {
            let link = Link::pods("Pods that are only deleted", impact.with(replacement).map(|pod| &pod.key));
            remarks.push(
                Remark::new("note", format!("also deletes {}, which stops nothing", count(pods, noun)), Tone::Quiet)
                    .linked(link),
            );
        }
    }
    remarks
}
