//! Findings about the trusted labels and bootstrap annotations that nodes carry now.

use std::{cell::LazyCell, cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::{
    Logged, SetBy,
    dependants::{Dependants, Reliance, Usage},
    origin::{Field, Mark, Source, marks},
};
use crate::{
    analysis::{About, Evidence, Facts, Finding},
    model::{Cluster, Severity, Since, Str, Time},
};

/// A trusted key that was set by somebody who should not set it, or by nobody on record.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Applied {
    Present {
        field: Field,
        source: Source,
        /// If it is the same on all of the nodes.
        value: Option<Str>,
        set_by: Vec<SetBy>,
        /// kubectl leaves them out of what it saves, unless it is asked.
        saved_without_managed_fields: bool,
        /// Only looked up for a key that deserves more than info.
        usage: Option<Usage>,
    },
    /// Only the audit log shows it: it has since gone, or been set again.
    Past { source: Source, log: Logged },
}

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
    let no_records =
        LazyCell::new(|| cluster.is_from_files() && cluster.nodes.values().all(|node| node.writers.is_empty()));
    let mut found = Vec::new();
    for ((Reverse(severity), field, key, source, evidence), marks) in groups {
        let nodes: Vec<_> = marks.iter().map(|mark| mark.node.clone()).collect();
        let (mut usage, mut rule, mut since) = (None, None, None);
        if severity > Severity::Info {
            let used_by = &usage.insert(dependants.usage(cluster, field, key, &nodes)).used_by;
            rule = used_by.iter().find(|one| one.need == Reliance::EndsBootstrap).map(|one| one.name.as_str().into());
            let earliest = marks.iter().filter_map(|mark| mark.time).min();
            since = earliest.map(|at| Since { at: at.min(now), estimate: evidence != Evidence::AuditLog });
        }
        let applied = Applied::Present {
            field,
            source,
            value: marks.iter().all(|mark| mark.value == marks[0].value).then(|| marks[0].value.clone()),
            set_by: SetBy::of(&marks),
            saved_without_managed_fields: source == Source::Unknown && *no_records,
            usage,
        };
        let (facts, about) = (facts_of(field, source, applied), About::Writer(field, source, evidence));
        let (label, evidence) = (Some(key.clone()), Some(evidence));
        found.push(Finding { nodes, rule, label, about, evidence, since, ..Finding::new(severity, facts) });
    }
    found
}

pub(super) fn facts_of(field: Field, source: Source, applied: Applied) -> Facts {
    match (source, field) {
        (Source::Itself, Field::Label) => Facts::SelfAppliedLabel(applied),
        (Source::Itself, Field::Annotation) => Facts::SelfAppliedBootstrap(applied),
        (Source::OtherNode, Field::Label) => Facts::NodeAppliedLabel(applied),
        (Source::OtherNode, Field::Annotation) => Facts::NodeAppliedBootstrap(applied),
        (Source::Status, Field::Label) => Facts::StatusAppliedLabel(applied),
        (Source::Status, Field::Annotation) => Facts::StatusAppliedBootstrap(applied),
        (Source::Platform, _) => Facts::PlatformLabel(applied),
        (Source::Unknown | Source::Outside, _) => Facts::UnknownWriter(applied),
    }
}
