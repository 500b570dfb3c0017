//! What nodes did or tried, by the audit log, and the findings that say so.

use std::collections::{BTreeMap, BTreeSet};

use super::Ledger;
use crate::{
    analysis::{
        Evidence, Finding,
        trust::{
            findings::{self, evidence_remark, listed, subject},
            origin::{Field, Origin, Source},
        },
    },
    model::{Remark, Severity, Str, Time, Tone, clip, count, stamp},
};

/// Bounds memory when a node tries key after key.
const MOST_INCIDENTS: usize = 500_000;
const LONGEST_REASON: usize = 300;
const LINES_SHOWN: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deed {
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

/// For each deed, the nodes that it was done to and by whom.
#[derive(Default)]
pub(super) struct Incidents {
    all: BTreeMap<Deed, BTreeMap<(Str, Origin), Incident>>,
    kept: usize,
    left_out: usize,
}

struct Incident {
    times: usize,
    last: Time,
    refusal: Option<Str>,
}

impl Incidents {
    pub fn add(&mut self, deed: Deed, node: &str, origin: Origin, time: Time, refusal: Option<&str>) {
        let id = (Str::from(node), origin);
        if let Some(known) = self.all.get_mut(&deed).and_then(|incidents| incidents.get_mut(&id)) {
            known.times += 1;
            known.last = known.last.max(time);
        } else if self.kept < MOST_INCIDENTS {
            self.kept += 1;
            let refusal = refusal.map(|reason| clip(reason, LONGEST_REASON).into());
            self.all.entry(deed).or_default().insert(id, Incident { times: 1, last: time, refusal });
        } else {
            self.left_out += 1;
        }
    }
}

impl Ledger {
    /// One finding for each deed. `stands` tells which applied keys are reported already, as being there still.
    pub(in crate::analysis::trust) fn findings(
        &self,
        stands: impl Fn(&Str, Field, &Str, Source) -> bool,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (deed, incidents) in &self.incidents.all {
            let is_past =
                |node| !matches!(deed, Deed::Applied(field, key, source) if stands(node, *field, key, *source));
            let incidents: Vec<_> = incidents.iter().filter(|((node, _), _)| is_past(node)).collect();
            let nodes: BTreeSet<_> = incidents.iter().map(|((node, _), _)| node).collect();
            let Some((_, first)) = incidents.first() else { continue };
            let writers: BTreeSet<_> = incidents.iter().filter_map(|((_, origin), _)| origin.writer.as_ref()).collect();
            let mut finding = self.headline(deed, &subject(nodes.iter().copied()), &subject(writers.into_iter()));
            finding.nodes = nodes.into_iter().cloned().collect();
            let lines = incidents.iter().map(|((node, origin), Incident { times, last, .. })| {
                let repeats = if *times > 1 { format!("{times} times, last ") } else { String::new() };
                format!("{}, on {node}, {repeats}at {}", origin.describe(), stamp(*last))
            });
            finding.details = listed("writer", lines, LINES_SHOWN, Tone::Plain);
            finding.details.extend(first.refusal.iter().map(|reason| Remark::plain("refusal", reason.as_str())));
            finding.details.push(evidence_remark(Evidence::AuditLog));
            findings.push(finding);
        }
        if self.incidents.left_out > 0 {
            let message = format!(
                "the log shows more than {MOST_INCIDENTS} distinct incidents, and {} more were left out; split it",
                self.incidents.left_out
            );
            findings.push(Finding::new("log-overflow", Severity::Warning, message));
        }
        if self.coverage.without_bodies > 0 {
            let message = format!(
                "the log has no body for {} to nodes, so it cannot show what was set; log nodes at the Request level",
                count(self.coverage.without_bodies as usize, "accepted write")
            );
            findings.push(Finding::new("log-without-bodies", Severity::Info, message));
        }
        findings.iter_mut().for_each(|finding| finding.evidence = Some(Evidence::AuditLog));
        findings
    }

    fn headline(&self, deed: &Deed, nodes: &str, writers: &str) -> Finding {
        use Severity::{Error, Info, Warning};
        let (kind, severity, message) = match deed {
            Deed::Applied(field, key, source) => {
                let how = match source {
                    Source::Itself => "self-applied",
                    Source::OtherNode => "set by another node",
                    _ => "set through nodes/status",
                };
                let message = format!("{key} was {how} on {nodes}; it has since gone, or been set again");
                (findings::kind(*field, *source), Warning, message)
            }
            Deed::ChangedTaints => ("node-changed-taints", Error, format!("{writers} changed the taints of {nodes}")),
            Deed::WroteOtherNode => {
                ("other-node-write", Error, format!("{writers} wrote to {nodes}: a node may write only to itself"))
            }
            Deed::Dropped(key) if self.gate_labels.contains(key) => {
                ("dropped-label", Warning, format!("{nodes} dropped {key}, which a rule selects on"))
            }
            Deed::Dropped(key) => {
                let severity = if self.is_trusted(Field::Label, key) { Warning } else { Info };
                ("dropped-label", severity, format!("{nodes} dropped {key}"))
            }
            Deed::RewroteOwners => (
                "rewrote-managed-fields",
                Warning,
                format!("{nodes} rewrote managedFields, the record of who set what"),
            ),
            Deed::DeniedKey(field, key) => {
                let kind = if *field == Field::Label { "denied-label" } else { "denied-bootstrap" };
                let key = key.as_deref().unwrap_or("a bootstrap annotation");
                (kind, Warning, format!("{nodes} tried to write {key}, and the server refused"))
            }
            Deed::DeniedTaints => {
                ("denied-taints", Warning, format!("{nodes} tried to change taints, and the server refused"))
            }
            Deed::DeniedOtherNode => (
                "denied-other-node-write",
                Warning,
                format!("{writers} tried to write to {nodes}, and the server refused"),
            ),
        };
        let label = match deed {
            Deed::Applied(_, key, _) | Deed::Dropped(key) | Deed::DeniedKey(_, Some(key)) => Some(key.clone()),
            _ => None,
        };
        Finding { label, ..Finding::new(kind, severity, message) }
    }
}
