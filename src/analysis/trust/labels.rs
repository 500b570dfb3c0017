//! One report for each label that is trusted or depended on.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{
    dependants::{self, Dependant, Dependants, Need, Placed},
    findings::{evidence_remark, removal, tally, talos_remark, writer_remarks},
    origin::{Field, Mark, Origin, Source, marks},
};
use crate::{
    analysis::fix_remarks,
    model::{Cluster, Kind, Node, Remark, Severity, Str, Tone, count, is_protected_label, some_of},
};

/// How many nodes, writers and values the remarks name. The other fields hold them all.
const SHOWN: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LabelReport {
    pub key: Str,
    /// A bootstrap annotation has a report only while it is flagged.
    pub field: Field,
    /// NodeRestriction, when it is on, keeps a node from setting or dropping it.
    pub protected: bool,
    /// Protected, or under one of the user's prefixes, or a bootstrap annotation.
    pub trusted: bool,
    pub severity: Option<Severity>,
    /// How many nodes carry it.
    pub nodes: usize,
    /// The nodes on which it deserves more than info.
    pub flagged: Vec<Str>,
    /// How many nodes carry each value.
    pub values: BTreeMap<Str, usize>,
    pub set_by: Vec<SetBy>,
    pub used_by: Vec<Dependant>,
    /// On the flagged nodes.
    pub placed: Placed,
    /// A few words on `set_by`.
    #[serde(skip)]
    pub writers: String,
    /// A few words on `used_by`.
    #[serde(skip)]
    pub dependants: String,
    #[serde(skip)]
    pub remarks: Vec<Remark>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SetBy {
    #[serde(flatten)]
    pub origin: Origin,
    pub nodes: usize,
}

/// Every trusted label, and every label that a workload or a rule depends on, worst first.
pub fn labels(cluster: &Cluster, trusted_prefixes: &[String]) -> Vec<LabelReport> {
    reports(cluster, trusted_prefixes, |_, _| {})
}

/// `correct` may replace what managedFields says with better evidence.
pub(super) fn reports(
    cluster: &Cluster,
    trusted_prefixes: &[String],
    correct: impl Fn(&Node, &mut Mark),
) -> Vec<LabelReport> {
    let dependants = Dependants::of(cluster);
    let used: HashSet<_> = dependants.labels().collect();
    let wanted = |field: Field, key: &Str| {
        field.is_trusted(key, trusted_prefixes) || field == Field::Label && used.contains(key)
    };
    let mut by_key: HashMap<_, Vec<Mark>> = used.iter().map(|key| ((Field::Label, *key), vec![])).collect();
    for node in cluster.nodes.values() {
        for mut mark in marks(node, wanted) {
            correct(node, &mut mark);
            by_key.entry((mark.field, mark.key)).or_default().push(mark);
        }
    }
    by_key.retain(|(field, _), marks| *field == Field::Label || marks.iter().any(|m| m.origin.source.is_flagged()));
    let report = |((field, key), marks): ((Field, &Str), Vec<Mark>)| {
        let trusted = field.is_trusted(key, trusted_prefixes);
        LabelReport::new(cluster, (field, key), trusted, &marks, dependants.on(field, key))
    };
    let mut reports: Vec<_> = by_key.into_iter().map(report).collect();
    reports.sort_by_cached_key(|one| (Reverse((one.severity, one.trusted)), one.key.clone(), one.field));
    reports
}

impl LabelReport {
    fn new(
        cluster: &Cluster,
        (field, key): (Field, &Str),
        trusted: bool,
        marks: &[Mark],
        used_by: Vec<Dependant>,
    ) -> Self {
        let judged = || marks.iter().filter(|_| trusted);
        let flagged: Vec<_> = judged().filter(|m| m.origin.source.is_flagged()).map(|m| m.node.clone()).collect();
        let mut values = BTreeMap::new();
        marks.iter().for_each(|mark| *values.entry(mark.value.clone()).or_default() += 1);
        let tally = tally(marks);
        let set_by = tally.iter().map(|(origin, nodes)| SetBy { origin: origin.0.clone(), nodes: nodes.len() });
        let set_by: Vec<_> = set_by.collect();
        let unread = !cluster.feed(if field == Field::Label { Kind::Pods } else { Kind::Rules }).listed;
        let mut report = Self {
            key: key.clone(),
            field,
            protected: field == Field::Label && is_protected_label(key),
            trusted,
            severity: judged().filter_map(|mark| mark.origin.source.severity()).max(),
            nodes: marks.len(),
            placed: if field == Field::Label { Placed::by(cluster, key, &flagged) } else { Placed::default() },
            flagged,
            values,
            writers: writers_summary(&set_by),
            dependants: if used_by.is_empty() && unread { "unknown".into() } else { dependants::summary(&used_by) },
            set_by,
            used_by,
            remarks: vec![],
        };
        let mut remarks = vec![report.guard_remark(), report.values_remark()];
        if !report.flagged.is_empty() {
            remarks.push(Remark::new("flagged", some_of(&report.flagged, SHOWN), Tone::Bad));
        }
        remarks.extend(writer_remarks(&tally, SHOWN));
        remarks.extend(report.set_by.first().map(|worst| evidence_remark(worst.origin.evidence)));
        remarks.extend(dependants::remarks(cluster, field, &report.used_by, usize::MAX));
        remarks.extend(report.placed.remarks());
        remarks.extend(talos_remark(cluster, key, &report.flagged));
        if let Some(fix) = removal(field, key, &report.flagged).filter(|_| !report.flagged.is_empty()) {
            remarks.extend(fix_remarks(&fix));
        }
        report.remarks = remarks;
        report
    }

    fn guard_remark(&self) -> Remark {
        let gates = self.used_by.iter().any(|one| one.need == Need::Selects);
        let (text, tone) = match (self.field, self.protected, gates) {
            (Field::Annotation, ..) => ("none: NodeRestriction lets a node write this annotation", Tone::Warning),
            (_, true, _) => ("protected: with NodeRestriction on, a node cannot set or drop it", Tone::Good),
            (_, false, true) => ("none: a node may set or drop it itself, and so leave a rule's gate", Tone::Warning),
            (_, false, false) => ("none: a node may set or drop it itself", Tone::Warning),
        };
        Remark::new("guard", text, tone)
    }

    fn values_remark(&self) -> Remark {
        let mut values: Vec<_> = self.values.iter().collect();
        values.sort_by_key(|(_, nodes)| Reverse(**nodes));
        let values = values.iter().map(|(value, nodes)| format!("{value:?} on {}", count(**nodes, "node")));
        Remark::plain("values", if self.nodes == 0 { "no node carries it".into() } else { some_of(values, SHOWN / 2) })
    }
}

/// The distinct writers, worst first.
fn writers_summary(set_by: &[SetBy]) -> String {
    let mut seen = HashSet::default();
    let names = set_by.iter().map(|SetBy { origin, .. }| match (origin.source, &origin.writer) {
        (Source::Unknown, _) | (_, None) => "unknown",
        (_, Some(writer)) => writer.as_str(),
    });
    some_of(names.filter(|name| seen.insert(*name)), 2)
}
