//! The nodes as they are, weighed against an audit log.

use foldhash::HashSet;

use super::{
    AuditTrail, LabelFacts,
    findings::from_marks,
    labels::corrected_labels,
    origin::{Field, Mark, marks},
};
use crate::{
    analysis::{Evidence, Finding, worst_first},
    model::{Cluster, Kind, Node, Str, Time},
};

pub struct Audit {
    /// Worst first.
    pub findings: Vec<Finding>,
    pub labels: Vec<LabelFacts>,
}

/// Like [`findings`](super::findings) and [`labels`](super::labels), but the log's word counts where it has one.
pub fn audit(cluster: &Cluster, trusted_prefixes: &[String], log: &AuditTrail, now: Time) -> Audit {
    let correct = |node: &Node, mark: &mut Mark| log.correct(node, mark);
    let unknown_value = Str::default();
    let mut all = Vec::new();
    for node in cluster.nodes.values() {
        for mut mark in marks(node, |field: Field, key: &Str| field.is_trusted(key, trusted_prefixes)) {
            correct(node, &mut mark);
            all.push(mark);
        }
    }
    // A node that a live list lacks is gone. Saved files may hold only some.
    if !cluster.feed(Kind::Nodes).listed || cluster.saved_at.is_some() {
        all.extend(log.marks(&unknown_value).filter(|mark| !cluster.nodes.contains_key(mark.node)));
        all.sort_by_key(|mark| mark.node);
    }
    let proven = all.iter().filter(|mark| mark.origin.evidence == Evidence::AuditLog);
    let standing: HashSet<_> = proven.map(|mark| (mark.node, mark.field, mark.key, mark.origin.source)).collect();
    let past = log.findings(|node, field, key, source| standing.contains(&(node, field, key, source)));
    let mut findings = from_marks(cluster, all.into_iter(), now);
    findings.extend(past);
    Audit { findings: worst_first(findings), labels: corrected_labels(cluster, trusted_prefixes, correct) }
}
