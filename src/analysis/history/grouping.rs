//! Holds become incidents, each with the evictions and the breaches that it caused.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono::TimeDelta;
use foldhash::HashMap;
use indexmap::IndexSet;

use super::{
    Incident,
    incident::{last_end, peak, spells},
    story::{Case, Eviction, SLACK},
};
use crate::{
    analysis::correlation::TraitCounts,
    model::{Cluster, Coverage, Effect, Key, Node, Str, Time},
};

/// How long a budget's status may take to follow an eviction.
const COUNTING: TimeDelta = TimeDelta::minutes(1);

#[derive(Default)]
pub struct Evidence {
    /// Those that belong to an incident.
    pub cases: Vec<Case>,
    /// Those on nodes that are not known.
    pub stray_evictions: Vec<Eviction>,
    pub breaches: Vec<(Time, Key)>,
    /// The nodes of incidents that have left since.
    pub departed: HashMap<Str, Arc<Node>>,
}

impl Evidence {
    pub fn incidents<'a>(&mut self, cluster: &'a Cluster, coverage: &Coverage) -> Vec<Incident> {
        let mut by_gate = BTreeMap::<_, Vec<Case>>::new();
        for case in std::mem::take(&mut self.cases) {
            by_gate.entry(case.taint.key.clone()).or_default().push(case);
        }
        let mut groups = Vec::new();
        for mut cases in by_gate.into_values() {
            cases.sort_by(|a, b| (a.hold.start, &a.hold.node).cmp(&(b.hold.start, &b.hold.node)));
            for spell in spells(cases.iter().map(|case| &case.hold)).into_iter().rev() {
                groups.push(cases.split_off(spell.start));
            }
        }
        groups.sort_by_key(|cases| cases[0].hold.start);
        self.place_stray_evictions(&mut groups);
        // A rule's nodes are compared with the others that it selects.
        let peers_among = |nodes: &mut dyn Iterator<Item = &'a Node>, gate: &Str| {
            let rule = cluster.rules.values().find(|rule| rule.spec.taint.key == *gate);
            TraitCounts::of(&Vec::from_iter(nodes.filter(|node| rule.is_none_or(|rule| rule.selects(node)))))
        };
        let peers = |gate: &Str| peers_among(&mut cluster.nodes.values().map(Arc::as_ref), gate);
        let mut peers_by_gate = HashMap::default();
        let incidents = groups.into_iter().map(|cases| {
            let mut incident = self.incident(cases, coverage);
            if incident.nodes.len() > 1 {
                let here: Vec<_> =
                    incident.nodes.iter().filter_map(|name| cluster.nodes.get(name)).map(Arc::as_ref).collect();
                let gone = incident.nodes.iter().filter(|name| !cluster.nodes.contains_key(*name));
                let gone = gone.filter_map(|name| self.departed.get(name)).map(Arc::as_ref);
                let own: Vec<_> = here.iter().copied().chain(gone).collect();
                let everyone = peers_by_gate.entry(incident.gate.clone()).or_insert_with_key(peers);
                incident.in_common = TraitCounts::of(&own)
                    .set_apart_from_rest(everyone, &peers_among(&mut here.into_iter(), &incident.gate));
            }
            incident
        });
        incidents.collect()
    }

    /// Each goes to the latest incident that could have evicted it. One by any other taint is no incident's.
    fn place_stray_evictions(&mut self, groups: &mut [Vec<Case>]) {
        let spans = groups.iter().enumerate().filter(|(_, cases)| cases[0].taint.effect == Effect::NoExecute);
        let spans = spans.map(|(index, cases)| {
            let end = cases.iter().map(|case| case.hold.end.map_or(Time::MAX_UTC, |end| end + SLACK)).max();
            (
                cases[0].taint.key != Incident::NOT_READY,
                cases[0].hold.start - SLACK,
                end.unwrap_or(Time::MAX_UTC),
                index,
            )
        });
        let spans: Vec<_> = spans.collect();
        for eviction in std::mem::take(&mut self.stray_evictions) {
            if let Some((.., index)) =
                spans.iter().filter(|(_, start, end, _)| (start..=end).contains(&&eviction.at)).max()
            {
                groups[*index][0].evictions.push(eviction);
            }
        }
    }

    fn incident(&self, cases: Vec<Case>, coverage: &Coverage) -> Incident {
        let holds: Vec<_> = cases.iter().map(|case| case.hold.clone()).collect();
        let mut evictions: Vec<_> = cases.iter().flat_map(|case| &case.evictions).collect();
        evictions.sort_by_key(|eviction| eviction.at);
        let span = evictions.first().zip(evictions.last()).map(|(first, last)| (first.at, last.at));
        let at_risk: BTreeSet<_> = evictions.iter().flat_map(|eviction| &eviction.budgets).collect();
        let is_its_doing = |at: Time| span.is_some_and(|(first, last)| first - SLACK <= at && at <= last + COUNTING);
        let breached = self.breaches.iter().filter(|(at, budget)| is_its_doing(*at) && at_risk.contains(budget));
        let breached = unique(breached.map(|(_, budget)| budget));
        let first = &cases[0];
        Incident {
            gate: first.taint.key.clone(),
            name: first.name.clone(),
            effect: first.taint.effect.clone(),
            start: first.hold.start,
            end: last_end(&holds),
            is_estimate: cases.iter().any(|case| case.is_estimate),
            nodes: BTreeSet::from_iter(holds.iter().map(|hold| hold.node.clone())).into_iter().collect(),
            peak_held: peak(&holds),
            in_common: vec![],
            first_cause: cases.iter().find_map(|case| case.cause.clone()),
            written_by: unique(cases.iter().flat_map(|case| &case.written_by)),
            evicted: unique(evictions.iter().map(|eviction| &eviction.pod)),
            evictions: span,
            delayed: unique(cases.iter().flat_map(|case| &case.delayed)),
            breached_budgets: span.is_none_or(|(first, _)| coverage.saw_workloads(first)).then_some(breached),
            holds,
        }
    }
}

fn unique<'a, T: Clone + Eq + std::hash::Hash + 'a>(all: impl Iterator<Item = &'a T>) -> Vec<T> {
    all.collect::<IndexSet<_>>().into_iter().cloned().collect()
}
