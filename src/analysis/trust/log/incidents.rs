//! What nodes did or tried, by the audit log, and the findings that say so.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::AuditTrail;
use crate::{
    analysis::{
        Evidence, Facts, Finding,
        trust::{
            findings::{Applied, facts_of},
            origin::{Field, Origin, Source},
        },
    },
    model::{Severity, Str, Time, clip},
};

/// Bounds memory when a node tries key after key.
const MOST_INCIDENTS: usize = 500_000;
const LONGEST_REASON: usize = 300;
const WRITES_LISTED: usize = 6;

/// What the audit log holds of one kind of incident.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Logged {
    pub writers: BTreeSet<Str>,
    /// The first few of `total`.
    pub writes: Vec<LoggedWrite>,
    pub total: usize,
    /// Why the server refused the first.
    pub refusal: Option<Str>,
}

/// One writer's write to one node, however often it was repeated.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LoggedWrite {
    pub node: Str,
    #[serde(flatten)]
    pub origin: Origin,
    pub times: usize,
    pub last: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum IncidentKind {
    Applied(Field, Str, Source),
    ChangedTaints,
    WroteOtherNode,
    /// A label.
    Dropped(Str),
    RewroteOwners,
    /// The key is `None` when neither the body nor the refusal names it.
    DeniedKey(Field, Option<Str>),
    DeniedTaints,
    DeniedOtherNode,
}

/// For each kind of incident, the nodes that it was done to and by whom.
#[derive(Default)]
pub(super) struct Incidents {
    all: BTreeMap<IncidentKind, BTreeMap<(Str, Origin), Incident>>,
    kept: usize,
    left_out: usize,
}

struct Incident {
    times: usize,
    last: Time,
    refusal: Option<Str>,
}

impl Incidents {
    pub fn add(&mut self, kind: IncidentKind, node: &str, origin: Origin, time: Time, refusal: Option<&str>) {
        let id = (Str::from(node), origin);
        if let Some(known) = self.all.get_mut(&kind).and_then(|incidents| incidents.get_mut(&id)) {
            known.times += 1;
            known.last = known.last.max(time);
        } else if self.kept < MOST_INCIDENTS {
            self.kept += 1;
            let refusal = refusal.map(|reason| clip(reason, LONGEST_REASON).into());
            self.all.entry(kind).or_default().insert(id, Incident { times: 1, last: time, refusal });
        } else {
            self.left_out += 1;
        }
    }
}

impl AuditTrail {
    /// One finding for each kind of incident. `stands` tells which applied keys are reported already, as being there still.
    pub(in crate::analysis::trust) fn findings(
        &self,
        stands: impl Fn(&Str, Field, &Str, Source) -> bool,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (kind, incidents) in &self.incidents.all {
            let is_past =
                |node| !matches!(kind, IncidentKind::Applied(field, key, source) if stands(node, *field, key, *source));
            let incidents: Vec<_> = incidents.iter().filter(|((node, _), _)| is_past(node)).collect();
            let nodes: BTreeSet<_> = incidents.iter().map(|((node, _), _)| node).collect();
            let Some((_, first)) = incidents.first() else { continue };
            let writes = incidents.iter().take(WRITES_LISTED).map(|((node, origin), incident)| LoggedWrite {
                node: node.clone(),
                origin: origin.clone(),
                times: incident.times,
                last: incident.last,
            });
            let log = Logged {
                writers: incidents.iter().filter_map(|((_, origin), _)| origin.writer.clone()).collect(),
                writes: writes.collect(),
                total: incidents.len(),
                refusal: first.refusal.clone(),
            };
            findings.push(Finding { nodes: nodes.into_iter().cloned().collect(), ..self.finding(kind, log) });
        }
        if let left_out @ 1.. = self.incidents.left_out {
            findings.push(Finding::new(Severity::Warning, Facts::LogOverflow { kept: MOST_INCIDENTS, left_out }));
        }
        if let writes @ 1.. = self.coverage.without_bodies {
            findings.push(Finding::new(Severity::Info, Facts::LogWithoutBodies { writes }));
        }
        findings.into_iter().map(|finding| Finding { evidence: Some(Evidence::AuditLog), ..finding }).collect()
    }

    fn finding(&self, kind: &IncidentKind, log: Logged) -> Finding {
        use Severity::{Error, Info, Warning};
        let (severity, facts) = match *kind {
            IncidentKind::Applied(field, _, source) => {
                (Warning, facts_of(field, source, Applied::Past { source, log }))
            }
            IncidentKind::ChangedTaints => (Error, Facts::NodeChangedTaints(log)),
            IncidentKind::WroteOtherNode => (Error, Facts::OtherNodeWrite(log)),
            IncidentKind::Dropped(ref key) => {
                let selected_by_rule = self.gate_labels.contains(key);
                let matters = selected_by_rule || self.is_trusted(Field::Label, key);
                (if matters { Warning } else { Info }, Facts::DroppedLabel { selected_by_rule, log })
            }
            IncidentKind::RewroteOwners => (Warning, Facts::RewroteManagedFields(log)),
            IncidentKind::DeniedKey(Field::Label, _) => (Warning, Facts::DeniedLabel(log)),
            IncidentKind::DeniedKey(Field::Annotation, _) => (Warning, Facts::DeniedBootstrap(log)),
            IncidentKind::DeniedTaints => (Warning, Facts::DeniedTaints(log)),
            IncidentKind::DeniedOtherNode => (Warning, Facts::DeniedOtherNodeWrite(log)),
        };
        let label = match kind {
            IncidentKind::Applied(_, key, _) | IncidentKind::Dropped(key) => Some(key.clone()),
            IncidentKind::DeniedKey(_, key) => key.clone(),
            _ => None,
        };
        Finding { label, ..Finding::new(severity, facts) }
    }
}
