//! A label in words: what guards it, who set it, and what rests on it.

use std::{cmp::Reverse, collections::BTreeSet, ops::Deref};

use super::{Remark, Tone, kubectl::kubectl};
use crate::{
    analysis::{
        Evidence,
        trust::{Dependant, Field, LabelFacts, Origin, Reliance, Route, SetBy, Source, Usage},
    },
    model::{Kind, Str, count, is_label_key, some_of},
};

/// How many nodes, writers and values the remarks name. The facts hold them all.
const SHOWN: usize = 12;
/// How many nodes one suggested command names.
const NODES_IN_A_FIX: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct LabelReport {
    pub facts: LabelFacts,
    /// A few words on who set it.
    pub writers: String,
    /// A few words on what uses it.
    pub dependants: String,
    pub remarks: Vec<Remark>,
    pub fix: Option<String>,
}

impl From<LabelFacts> for LabelReport {
    fn from(facts: LabelFacts) -> Self {
        let mut remarks = vec![guard(&facts), values(&facts)];
        let mut fix = None;
        if !facts.flagged.is_empty() {
            remarks.push(Remark::new("flagged", some_of(&facts.flagged, SHOWN), Tone::Bad));
            fix = removal(facts.field, &facts.key, &facts.flagged);
        }
        remarks.extend(set_by(&facts.set_by, SHOWN));
        remarks.extend(usage(&facts.usage, usize::MAX));
        Self { writers: writers_summary(&facts.set_by), dependants: dependants_summary(&facts), remarks, fix, facts }
    }
}

impl Deref for LabelReport {
    type Target = LabelFacts;

    fn deref(&self) -> &LabelFacts {
        &self.facts
    }
}

fn guard(label: &LabelFacts) -> Remark {
    let gates = label.usage.used_by.iter().any(|dependant| dependant.need == Reliance::Selects);
    let (text, tone) = match (label.field, label.protected, gates) {
        (Field::Annotation, ..) => ("none: NodeRestriction lets a node write this annotation", Tone::Warning),
        (_, true, _) => ("protected: with NodeRestriction on, a node cannot set or drop it", Tone::Good),
        (_, false, true) => ("none: a node may set or drop it itself, and so leave a rule's gate", Tone::Warning),
        (_, false, false) => ("none: a node may set or drop it itself", Tone::Warning),
    };
    Remark::new("guard", text, tone)
}

fn values(label: &LabelFacts) -> Remark {
    let mut values: Vec<_> = label.values.iter().collect();
    values.sort_by_key(|(_, nodes)| Reverse(**nodes));
    let values = values.iter().map(|(value, nodes)| format!("{value:?} on {}", count(**nodes, "node")));
    Remark::plain("values", if label.nodes == 0 { "no node carries it".into() } else { some_of(values, SHOWN / 2) })
}

/// The distinct writers, worst first.
fn writers_summary(set_by: &[SetBy]) -> String {
    let mut seen = BTreeSet::new();
    let names = set_by.iter().map(|SetBy { origin, .. }| match (origin.source, &origin.writer) {
        (Source::Unknown, _) | (_, None) => "unknown",
        (_, Some(writer)) => writer.as_str(),
    });
    some_of(names.filter(|name| seen.insert(*name)), 2)
}

/// "2 workloads, 1 rule", or nothing.
fn dependants_summary(LabelFacts { field, usage, .. }: &LabelFacts) -> String {
    if usage.used_by.is_empty()
        && usage.unread.contains(if *field == Field::Label { &Kind::Pods } else { &Kind::Rules })
    {
        return "unknown".into();
    }
    let distinct: BTreeSet<_> = usage.used_by.iter().map(|one| (&one.namespace, &one.name)).collect();
    let rules = distinct.iter().filter(|(namespace, _)| namespace.is_none()).count();
    let counts = [(distinct.len() - rules, "workload"), (rules, "rule")];
    counts.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect::<Vec<_>>().join(", ")
}

/// "edge-7", or "3 nodes".
pub(super) fn name_or_count(first: Option<&Str>, nodes: usize) -> String {
    match (first, nodes) {
        (Some(only), 1) => only.to_string(),
        _ => count(nodes, "node"),
    }
}

/// The first `most` writers, and the evidence for the worst of them.
pub(super) fn set_by(all: &[SetBy], most: usize) -> Vec<Remark> {
    let line = |one: &SetBy| format!("{}, on {}", writer(&one.origin), name_or_count(Some(&one.first_node), one.nodes));
    let mut remarks = listed("set by", all.iter().take(most).map(line), all.len());
    remarks.extend(all.first().map(|worst| evidence(worst.origin.evidence)));
    remarks
}

/// "manager kubelet through nodes/status".
pub(super) fn writer(origin: &Origin) -> String {
    let route = match origin.route {
        Route::Registration => " at registration",
        Route::Update => " by an update",
        Route::Status => " through nodes/status",
        Route::Unstated => "",
    };
    match (&origin.writer, origin.evidence) {
        (None, _) => "nobody on record".into(),
        (Some(user), Evidence::AuditLog) => format!("{user}{route}"),
        (Some(manager), Evidence::ManagedFields) => format!("manager {manager}{route}"),
        (Some(manager), Evidence::None) => format!("manager {manager:?}, which may be the node or anybody else"),
    }
}

pub(super) fn evidence(evidence: Evidence) -> Remark {
    let text = match evidence {
        Evidence::AuditLog => "the audit log: proof of the identity",
        Evidence::ManagedFields => "managedFields: a hint, since a writer picks its own name; an audit log is proof",
        Evidence::None => "none, which is neither clean nor guilty; `nodegate audit --audit-log FILE` can tell",
    };
    Remark::new("evidence", text, Tone::Quiet)
}

/// The first `most` dependants, what could not be read, and the pods that the label has placed.
pub(super) fn usage(Usage { used_by, placed, unread, talos_owned }: &Usage, most: usize) -> Vec<Remark> {
    let mut remarks = listed("used by", used_by.iter().take(most).map(dependant), used_by.len());
    let label = if used_by.is_empty() { "used by" } else { "" };
    if !unread.is_empty() {
        let unread: Vec<_> =
            unread.iter().map(|kind| if *kind == Kind::Rules { "rules" } else { kind.resource() }).collect();
        remarks.push(Remark::new(
            label,
            format!("unknown for {}, which were not read", unread.join(" and ")),
            Tone::Quiet,
        ));
    } else if used_by.is_empty() {
        remarks.push(Remark::new(label, "nothing", Tone::Quiet));
    }
    for (pods, why) in [(&placed.required, "there only because of it"), (&placed.preferred, "drawn there by it")] {
        if !pods.is_empty() {
            let text = format!("{} {why}: {}", count(pods.len(), "pod"), some_of(pods, 5));
            remarks.push(Remark::new("pods", text, Tone::Warning));
        }
    }
    if *talos_owned {
        let text = "Talos manages this label and will put it back: remove it from the machine config first";
        remarks.push(Remark::new("talos", text, Tone::Warning));
    }
    remarks
}

fn dependant(Dependant { need, name, namespace, asks }: &Dependant) -> String {
    let namespace = namespace.as_deref().unwrap_or_default();
    match need {
        Reliance::Selects => format!("rule {name} selects {asks}"),
        Reliance::EndsBootstrap => format!("rule {name} lets a node that carries it go, whatever its conditions"),
        Reliance::Required => format!("{name} in {namespace} requires {asks}"),
        Reliance::Preferred { weight } => format!("{name} in {namespace} prefers {asks} (weight {weight})"),
    }
}

/// Some of `total` lines under one label, and a count of the others.
pub(super) fn listed(label: &str, lines: impl Iterator<Item = String>, total: usize) -> Vec<Remark> {
    let mut remarks: Vec<_> = Remark::block(label, lines.map(|text| (text, Tone::Plain))).collect();
    if total > remarks.len() {
        remarks.push(Remark::new("", format!("and {} more", total - remarks.len()), Tone::Quiet));
    }
    remarks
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
