//! Rules that cannot work as written, and brakes that have tripped.

use serde::Serialize;

use super::RuleScope;
use crate::{
    analysis::{
        About, Facts, Finding,
        reporters::{is_named, named_reporters},
    },
    gate::{outcome, selected_and_held},
    lint,
    model::{Kind, Limit, Severity},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TrippedBrake {
    pub limit: Limit,
    pub selected: usize,
    pub held: usize,
    /// The limit that would hold every failing node.
    pub needed: usize,
}

pub(super) fn defects(&RuleScope { cluster, rule, .. }: &RuleScope) -> Vec<Finding> {
    let mut found = Vec::new();
    if let Some(defect) = rule.defect.clone() {
        found.push(Finding::new(Severity::Error, Facts::BrokenRule { defect }));
    }
    for brake in rule.brakes.malformed.clone() {
        // A list of exemptions can have several bad entries.
        let about = About::Name(brake.to_string().into());
        found.push(Finding::new(Severity::Error, Facts::MalformedBrake(brake)).about(about));
    }
    for (annotation, meant) in lint::unknown_annotations(rule) {
        let facts = Facts::UnknownAnnotation { annotation: annotation.clone(), meant };
        found.push(Finding::new(Severity::Warning, facts).about(About::Name(annotation.clone())));
    }
    for name in named_reporters(rule) {
        if cluster.feed(Kind::DaemonSets).listed && !cluster.tables.daemon_sets.values().any(|set| is_named(set, name))
        {
            let facts = Facts::MissingReporter { name: name.into() };
            found.push(Finding::new(Severity::Warning, facts).about(About::Name(name.into())));
        }
    }
    found
}

pub(super) fn tripped_brake(&RuleScope { cluster, rule, now, .. }: &RuleScope) -> Vec<Finding> {
    let Some(limit) = rule.brakes.max_held else { return vec![] };
    let outcome = outcome(cluster, rule, now);
    if outcome.spared.is_empty() {
        return vec![];
    }
    let (selected, held) = selected_and_held(cluster, rule);
    let needed = (held + outcome.to_add.len() + outcome.spared.len()).saturating_sub(outcome.to_remove.len());
    let facts = Facts::BrakeTripped(TrippedBrake { limit, selected, held, needed });
    vec![Finding { nodes: outcome.spared, ..Finding::new(Severity::Warning, facts) }]
}
