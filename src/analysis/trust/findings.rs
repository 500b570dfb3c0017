//! Findings about the trusted labels and bootstrap annotations that nodes carry now.

use std::{
    cell::LazyCell,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    dependants::{self, Dependants, Need, Placed},
    origin::{Field, Mark, Origin, Source, marks},
};
use crate::{
    analysis::{Evidence, Finding, kubectl::kubectl},
    model::{Cluster, Remark, Severity, Since, Str, Time, Tone, count, is_label_key},
};

/// How many nodes one suggested command names.
const NODES_IN_A_FIX: usize = 20;
const WRITERS_SHOWN: usize = 4;
const SAVE_WITH_OWNERS: &str = "kubectl get nodes -o json --show-managed-fields";

/// What managedFields shows: one finding for each key and kind of writer, worst first.
pub fn findings(cluster: &Cluster, trusted_prefixes: &[String], now: Time) -> Vec<Finding> {
    let trusted = |field: Field, key: &Str| field.is_trusted(key, trusted_prefixes);
    from_marks(cluster, cluster.nodes.values().flat_map(|node| marks(node, trusted)), now)
}

pub(super) fn from_marks<'a>(cluster: &Cluster, marks: impl Iterator<Item = Mark<'a>>, now: Time) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, Vec<Mark>>::new();
    for mark in marks {
        if let Some(severity) = mark.origin.source.severity() {
            let group = (Reverse(severity), mark.field, mark.key, mark.origin.source, mark.origin.evidence);
            groups.entry(group).or_default().push(mark);
        }
    }
    let dependants = LazyCell::new(|| Dependants::of(cluster));
    let no_records = LazyCell::new(|| lacks_managed_fields(cluster));
    let finding = |((Reverse(severity), field, key, source, evidence), marks): ((_, _, &Str, _, _), Vec<Mark>)| {
        let mut finding = Finding::new(kind(field, source), severity, headline(&marks));
        finding.nodes = marks.iter().map(|mark| mark.node.clone()).collect();
        finding.label = Some(key.clone());
        finding.evidence = Some(evidence);
        finding.details = writer_remarks(&tally(&marks), WRITERS_SHOWN);
        finding.details.push(evidence_remark(evidence));
        if source == Source::Unknown && *no_records {
            finding.message += "; the nodes were saved without managedFields (use --show-managed-fields)";
            finding.fix = Some(SAVE_WITH_OWNERS.into());
        }
        if severity > Severity::Info {
            let used_by = dependants.on(field, key);
            finding.rule =
                used_by.iter().find(|one| one.need == Need::EndsBootstrap).map(|one| one.name.as_str().into());
            finding.details.extend(dependants::remarks(cluster, field, &used_by, 4));
            if field == Field::Label {
                finding.details.extend(Placed::by(cluster, key, &finding.nodes).remarks());
                finding.details.extend(talos_remark(cluster, key, &finding.nodes));
            }
            let earliest = marks.iter().filter_map(|mark| mark.time).min();
            finding.since = earliest.map(|at| Since { at: at.min(now), estimate: evidence != Evidence::AuditLog });
            finding.fix = removal(field, key, &finding.nodes);
        }
        finding
    };
    groups.into_iter().map(finding).collect()
}

/// Talos lists the labels that it manages in an annotation, as a JSON array.
pub(super) fn talos_remark(cluster: &Cluster, key: &str, nodes: &[Str]) -> Option<Remark> {
    let quoted = format!("{key:?}");
    let mut lists = nodes.iter().filter_map(|name| cluster.nodes.get(name)?.annotations.get("talos.dev/owned-labels"));
    let text = "Talos manages this label and will put it back: remove it from the machine config first";
    lists.any(|list| list.contains(&quoted)).then(|| Remark::new("talos", text, Tone::Warning))
}

/// kubectl leaves managedFields out of what it saves, unless it is asked.
fn lacks_managed_fields(cluster: &Cluster) -> bool {
    cluster.saved_at.is_some() && cluster.nodes.values().all(|node| node.writers.is_empty())
}

pub(super) fn kind(field: Field, source: Source) -> &'static str {
    match (source, field) {
        (Source::Itself, Field::Label) => "self-applied-label",
        (Source::Itself, Field::Annotation) => "self-applied-bootstrap",
        (Source::OtherNode, Field::Label) => "node-applied-label",
        (Source::OtherNode, Field::Annotation) => "node-applied-bootstrap",
        (Source::Status, Field::Label) => "status-applied-label",
        (Source::Status, Field::Annotation) => "status-applied-bootstrap",
        (Source::Platform, _) => "platform-label",
        (Source::Unknown | Source::Outside, _) => "unknown-writer",
    }
}

/// "edge-7", or "3 nodes".
pub(super) fn subject<'a>(mut nodes: impl ExactSizeIterator<Item = &'a Str>) -> String {
    match (nodes.len(), nodes.next()) {
        (1, Some(only)) => only.to_string(),
        (n, _) => count(n, "node"),
    }
}

/// `marks` are of one key and one source.
pub(super) fn headline(marks: &[Mark]) -> String {
    let Some(Mark { field, key, value, origin, .. }) = marks.first() else { return String::new() };
    let nodes = subject(marks.iter().map(|mark| mark.node));
    let one_value = *field == Field::Label && !value.is_empty() && marks.iter().all(|mark| mark.value == *value);
    let what = if one_value { format!("{key}={value}") } else { key.to_string() };
    let itself = if marks.len() == 1 { "itself" } else { "themselves" };
    match (origin.source, field) {
        (Source::Itself, Field::Label) => format!("{nodes} gave {itself} {what}"),
        (Source::Itself, Field::Annotation) => format!("{nodes} gave {itself} {what}, which skips a gate"),
        (Source::OtherNode, _) => format!("{nodes} got {what} from another node"),
        (Source::Status, _) => format!("{nodes} got {what} through nodes/status"),
        (Source::Platform, _) => format!("{nodes} registered with {what}, as OpenShift allows"),
        (Source::Unknown | Source::Outside, _) => format!("writer unknown for {what} on {nodes}"),
    }
}

/// The nodes of each origin.
pub(super) type Tally = BTreeMap<Reverse<Origin>, BTreeSet<Str>>;

pub(super) fn tally(marks: &[Mark]) -> Tally {
    let mut tally = Tally::new();
    for mark in marks {
        tally.entry(Reverse(mark.origin.clone())).or_default().insert(mark.node.clone());
    }
    tally
}

pub(super) fn writer_remarks(tally: &Tally, most: usize) -> Vec<Remark> {
    let lines = tally.iter().map(|(origin, nodes)| format!("{}, on {}", origin.0.describe(), subject(nodes.iter())));
    listed("set by", lines, most, Tone::Plain)
}

pub(super) fn evidence_remark(evidence: Evidence) -> Remark {
    let text = match evidence {
        Evidence::AuditLog => "the audit log: proof of the identity",
        Evidence::ManagedFields => "managedFields: a hint, since a writer picks its own name; an audit log is proof",
        Evidence::None => "none, which is neither clean nor guilty; `nodegate audit --audit-log FILE` can tell",
    };
    Remark::new("evidence", text, Tone::Quiet)
}

/// The first `most` lines under one label, and a count of the others.
pub(super) fn listed(
    label: &str,
    lines: impl ExactSizeIterator<Item = String>,
    most: usize,
    tone: Tone,
) -> Vec<Remark> {
    let more = (lines.len() > most).then(|| Remark::new("", format!("and {} more", lines.len() - most), Tone::Quiet));
    Remark::block(label, lines.take(most).map(|text| (text, tone))).chain(more).collect()
}

/// Commands that take the key off the nodes.
pub(super) fn removal(field: Field, key: &str, nodes: &[Str]) -> Option<String> {
    let verb = if field == Field::Label { "label" } else { "annotate" };
    let names: Vec<_> = nodes.iter().take(NODES_IN_A_FIX).map(|node| format!("node/{node}")).collect();
    let dropped = format!("{key}-");
    let words = [verb].into_iter().chain(names.iter().map(String::as_str)).chain([dropped.as_str()]);
    // A file can hold a key that kubectl would take for a flag.
    let command = is_label_key(key).then(|| kubectl(words))?;
    Some(match nodes.len() - names.len() {
        0 => command,
        more => format!("{command}\n# and {more} more: `nodegate audit -o json` lists them all"),
    })
}
