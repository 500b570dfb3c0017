//! The running state of an audit log: who last set each trusted key, and what nodes did that they should not.
//!
//! It grows with the nodes and the kinds of incident, and not with the length of the log. Each key goes by the time of
//! its events, so logs may come in any order.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{
    body::{Body, Edit, Intent, Setting, Taints},
    event::{self, Reading, Verb, Write},
    incidents::{IncidentKind, Incidents},
};
use crate::{
    analysis::{
        Evidence,
        trust::origin::{Field, Mark, OPENSHIFT_LABEL, Origin, Route, Source, is_openshift_role},
    },
    model::{Cluster, Node, Str, Taint, Time},
};

pub struct AuditTrail {
    trusted_prefixes: Vec<String>,
    /// The labels that rules select on: a node that drops one leaves the gate.
    pub(super) gate_labels: HashSet<Str>,
    nodes: HashMap<Str, History>,
    pub(super) incidents: Incidents,
    /// The audit policy does not leave out everyone but nodes.
    logs_others: bool,
    pub coverage: Coverage,
}

/// How much the log held.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    pub events: u64,
    pub node_writes: u64,
    /// Accepted writes whose body was not logged.
    pub without_bodies: u64,
    /// The times of the first and the last write to a node.
    pub first: Option<Time>,
    pub last: Option<Time>,
}

#[derive(Default)]
struct History {
    claims: BTreeMap<(Field, Str), Claim>,
    /// The log has shown the whole node, and every write to it since.
    complete: bool,
    /// Sorted, and without those that Kubernetes manages. `None` when the log does not tell.
    taints: Option<Vec<String>>,
    latest: Time,
    /// The latest write whose body was not logged.
    blind: Option<Time>,
}

struct Claim {
    value: Setting,
    /// `None` when it was there before the log shows anyone setting it.
    origin: Option<Origin>,
    time: Time,
}

impl AuditTrail {
    pub fn new(cluster: &Cluster, trusted_prefixes: &[String]) -> Self {
        Self {
            trusted_prefixes: trusted_prefixes.to_vec(),
            gate_labels: cluster.rules.values().flat_map(|rule| rule.spec.node_selector.keys()).cloned().collect(),
            nodes: HashMap::default(),
            incidents: Incidents::default(),
            logs_others: false,
            coverage: Coverage::default(),
        }
    }

    /// Takes in one event, as JSON with no white space around it. False if it is not one.
    pub fn record(&mut self, event: &[u8]) -> bool {
        match event::read(event) {
            Reading::Unreadable => return false,
            Reading::Other => {}
            Reading::Write(write) => self.record_write(&write),
        }
        self.coverage.events += 1;
        true
    }

    pub(super) fn is_trusted(&self, field: Field, key: &str) -> bool {
        field.is_trusted(key, &self.trusted_prefixes)
    }

    fn record_write(&mut self, write: &Write) {
        let Coverage { node_writes, first, last, .. } = &mut self.coverage;
        *node_writes += 1;
        *first = write.time.into_iter().chain(*first).min();
        *last = write.time.max(*last);
        let time = write.time.or(*last).unwrap_or_default();
        let body = write.body.and_then(|body| Body::parse(write.verb, body.get()));
        let named = body.as_ref().and_then(|body| body.name.clone());
        let names = [Some(&*write.node), named.as_deref(), write.by_node()];
        let Some(node) = names.into_iter().flatten().find(|name| !name.is_empty()) else { return };
        let source = match write.by_node() {
            Some(writer) if writer == node => Source::Itself,
            Some(_) => Source::OtherNode,
            None if write.route == Route::Status => Source::Status,
            None => Source::Outside,
        };
        self.logs_others |= write.by_node().is_none();
        let act = Act { write, source, time };
        let mut deeds = match &write.refusal {
            Some(reason) => self.refused(&act, reason, body.as_ref()),
            None if write.verb == Verb::Delete => {
                if self.nodes.get(node).is_some_and(|history| history.latest <= time) {
                    self.nodes.remove(node);
                }
                vec![]
            }
            None => self.accepted(&act, node, body),
        };
        if source == Source::OtherNode {
            deeds.push(if write.refusal.is_some() {
                IncidentKind::DeniedOtherNode
            } else {
                IncidentKind::WroteOtherNode
            });
        }
        for kind in deeds {
            self.incidents.add(kind, node, act.origin(source), time, write.refusal.as_deref());
        }
    }

    /// NodeRestriction names the labels in its refusal, which is all that a Metadata-level log has.
    fn refused(&self, act: &Act, reason: &str, body: Option<&Body>) -> Vec<IncidentKind> {
        if act.write.by_node().is_none() {
            return vec![];
        }
        if let Some((_, keys)) =
            reason.split_once("is not allowed to ").and_then(|(_, rest)| rest.split_once("labels: "))
        {
            return keys.split(',').map(|key| IncidentKind::DeniedKey(Field::Label, Some(key.trim().into()))).collect();
        }
        if reason.contains("is not allowed to modify taints") {
            return vec![IncidentKind::DeniedTaints];
        }
        let is_meant = |edit: &&Edit| edit.intent == Intent::Named || act.write.verb == Verb::Create;
        let meant = body.into_iter().flat_map(|body| &body.edits).filter(is_meant);
        let trusted = meant.filter(|edit| self.is_trusted(edit.field, &edit.key));
        let mut deeds: Vec<_> =
            trusted.map(|edit| IncidentKind::DeniedKey(edit.field, Some(edit.key.clone()))).collect();
        if deeds.is_empty() && reason.contains("bootstrap-completed") {
            deeds.push(IncidentKind::DeniedKey(Field::Annotation, None));
        }
        deeds
    }

    fn accepted(&mut self, act: &Act, node: &str, body: Option<Body>) -> Vec<IncidentKind> {
        let Some(history) = self.nodes.get_mut(node) else {
            self.nodes.insert(node.into(), History::default());
            return self.accepted(act, node, body);
        };
        let Some(mut body) = body else {
            self.coverage.without_bodies += 1;
            history.blind = history.blind.max(Some(act.time));
            (history.complete, history.taints) = (false, None);
            return vec![];
        };
        let in_order = act.time >= history.latest;
        let registers = act.write.verb == Verb::Create;
        if registers {
            history.claims.retain(|_, claim| claim.time > act.time);
        } else {
            history.add_drops(&mut body);
        }
        let comparable = history.complete && in_order;
        let openshift = registers && body.edits.iter().any(|edit| edit.key == OPENSHIFT_LABEL);
        let by_node = act.write.by_node().is_some();
        let mut deeds = Vec::new();
        for edit in body.edits {
            let (field, key) = (edit.field, edit.key.clone());
            let trusted = field.is_trusted(&key, &self.trusted_prefixes);
            let allowed = act.source == Source::Itself && openshift && is_openshift_role(&key);
            let source = if allowed { Source::Platform } else { act.source };
            let drops = edit.value == Setting::Dropped;
            let changed = if trusted || field == Field::Label && self.gate_labels.contains(&key) {
                history.claim(edit, act, source, comparable)
            } else {
                edit.intent == Intent::Named
            };
            if changed && drops && by_node && field == Field::Label {
                deeds.push(IncidentKind::Dropped(key));
            } else if changed && !drops && trusted && source.is_flagged() {
                deeds.push(IncidentKind::Applied(field, key, source));
            }
        }
        // The server ignores both the spec and managedFields in a write to the status.
        if act.write.route != Route::Status {
            let changed = body.taints.is_some_and(|taints| history.set_taints(taints, in_order, self.logs_others));
            deeds.extend((by_node && changed && !registers).then_some(IncidentKind::ChangedTaints));
            deeds.extend((by_node && body.rewrites_owners).then_some(IncidentKind::RewroteOwners));
        }
        history.complete |= in_order && body.name.is_some();
        history.latest = history.latest.max(act.time);
        deeds
    }

    /// Replaces the hint in `mark` with what the log proves, unless a write that the log missed has overtaken that.
    pub(in crate::analysis::trust) fn correct(&self, node: &Node, mark: &mut Mark) {
        let Some(history) = self.nodes.get(mark.node) else { return };
        let claim = history.claims.get(&(mark.field, mark.key.clone()));
        let Some(Claim { value, origin: Some(origin), time }) = claim else { return };
        let same_value = matches!(value, Setting::To(value) if value == mark.value) || *value == Setting::Copied;
        let overtaken = mark.time > Some(*time)
            && (history.blind > Some(*time) || mark.time > self.coverage.last)
            && ![Source::Unknown, origin.source].contains(&mark.origin.source);
        if same_value && node.created <= Some(*time) && !overtaken {
            (mark.origin, mark.time) = (origin.clone(), Some(*time));
        }
    }

    /// The trusted keys that nodes carry when the log ends, where it shows who set them.
    pub(in crate::analysis::trust) fn marks<'a>(&'a self, unknown_value: &'a Str) -> impl Iterator<Item = Mark<'a>> {
        let claims =
            self.nodes.iter().flat_map(|(node, history)| history.claims.iter().map(move |claim| (node, claim)));
        claims.filter(|(_, ((field, key), _))| self.is_trusted(*field, key)).filter_map(
            move |(node, ((field, key), claim))| {
                let value = match &claim.value {
                    Setting::To(value) => value,
                    Setting::Copied => unknown_value,
                    Setting::Dropped => return None,
                };
                Some(Mark { node, field: *field, key, value, origin: claim.origin.clone()?, time: Some(claim.time) })
            },
        )
    }
}

/// A write, and what kind of party made it.
struct Act<'a> {
    write: &'a Write<'a>,
    source: Source,
    time: Time,
}

impl Act<'_> {
    fn origin(&self, source: Source) -> Origin {
        Origin {
            source,
            evidence: Evidence::AuditLog,
            writer: Some(self.write.identity().into()),
            route: self.write.route,
        }
    }
}

impl History {
    /// Spells out the keys that a body drops by leaving them out.
    fn add_drops(&self, body: &mut Body) {
        if body.replaces.is_empty() {
            return;
        }
        let kept: HashSet<_> = body.edits.iter().map(|edit| (edit.field, edit.key.clone())).collect();
        for (field, key) in self.claims.keys().filter(|id| body.replaces.contains(&id.0) && !kept.contains(*id)) {
            body.edits.push(Edit {
                field: *field,
                key: key.clone(),
                value: Setting::Dropped,
                intent: Intent::Restated,
            });
        }
    }

    /// Notes an edit. True if this writer is known to have changed the key.
    fn claim(&mut self, edit: Edit, act: &Act, source: Source, comparable: bool) -> bool {
        let id = (edit.field, edit.key);
        let known = self.claims.get(&id);
        let same = known.is_some_and(|known| known.value == edit.value && edit.value != Setting::Copied);
        let before = known.filter(|known| known.time <= act.time);
        let repeats = same && before.is_some();
        let changed = match edit.intent {
            // An administrator who names a label again vouches for it. Anyone else changes nothing by that.
            Intent::Named => !repeats || source == Source::Outside,
            _ if act.write.verb == Verb::Create => true,
            Intent::Restated => comparable && !repeats,
            Intent::CarriedOver => {
                comparable && !repeats && before.is_some_and(|known| known.value != Setting::Dropped)
            }
        };
        let stands = match known {
            Some(later) if before.is_none() => !(same && later.origin.is_none()),
            _ => repeats && !changed,
        };
        if !stands {
            self.claims
                .insert(id, Claim { value: edit.value, origin: changed.then(|| act.origin(source)), time: act.time });
        }
        changed
    }

    /// True if the write is known to have changed them.
    fn set_taints(&mut self, taints: Taints, in_order: bool, logs_others: bool) -> bool {
        let spell = |taints: &[Taint]| {
            let own = taints.iter().filter(|taint| !taint.key.starts_with("node.kubernetes.io/"));
            let mut spelled: Vec<_> = own.map(Taint::to_string).collect();
            spelled.sort();
            spelled
        };
        let after = match &taints {
            Taints::Named(taints) | Taints::Restated(taints) => Some(spell(taints)),
            Taints::Edited => None,
        };
        let changed = match taints {
            Taints::Restated(_) => in_order && logs_others && self.taints.is_some() && self.taints != after,
            Taints::Named(_) | Taints::Edited => true,
        };
        if in_order {
            self.taints = after;
        }
        changed
    }
}
