//! Findings about one rule as it is written.

use super::Words;
use crate::{
    analysis::{
        Harm,
        findings::{
            empty_selector::{EmptySelector, SelectorPart},
            rules::TrippedBrake,
        },
    },
    model::{Defect, MAX_HELD, Str, count, some_of},
    report::{Remark, kubectl::kubectl},
};

pub fn broken(defect: &Defect, rule: &str) -> Words {
    let note = match defect {
        Defect::Unknown(_) => "the cluster's CRD is newer: upgrade nodegate, or write the rule without it",
        Defect::Selector(_) | Defect::TaintValue(_) => "the spec is immutable: replace the rule",
    };
    Words::new(defect.to_string()).detail("note", note).fix(kubectl(["get", "nodereadinessrule", rule, "-o", "yaml"]))
}

pub fn empty_selector(EmptySelector { selector, parts }: &EmptySelector) -> Words {
    let parts = parts.iter().map(|part| match part {
        SelectorPart::Matches { requirement, nodes } => {
            format!("{requirement} alone matches {}", count(*nodes, "node"))
        }
        SelectorPart::OtherValues { requirement, values } => {
            format!("{requirement} matches none; its values are {}", some_of(values, 5))
        }
        SelectorPart::NoSuchLabel { key, similar: Some(near) } => {
            format!("no node has the label {key}; some have {near}")
        }
        SelectorPart::NoSuchLabel { key, similar: None } => format!("no node has the label {key}"),
    });
    let keys: Vec<_> = selector.keys().map(Str::as_str).collect();
    Words::new(format!("the selector {selector} matches no node"))
        .details(parts.map(|text| Remark::plain("selector", text)))
        .fix(kubectl(["get", "nodes", "-L", &keys.join(",")]))
}

pub fn tripped_brake(&TrippedBrake { limit, selected, held, needed }: &TrippedBrake, rule: &str, open: usize) -> Words {
    let raise = kubectl(["annotate", "--overwrite", "nodereadinessrule", rule, &format!("{MAX_HELD}={needed}")]);
    Words::new(format!("{MAX_HELD} is {limit}, which leaves {} open", count(open, "failing node")))
        .detail("brake", format!("it allows {} of {selected} selected, and {held} are held", limit.of(selected)))
        .fix(format!("# only if the failures are real, and not the reporter's:\n{raise}"))
}

/// `cause` is like "enforcing it".
pub fn eviction(cause: &str, harm: Option<Harm>) -> Words {
    let Some(harm) = harm else { return Words::new(format!("{cause} may evict pods, which could not be read")) };
    let harms = [
        ("evicts", harm.evicted, "pod"),
        ("may evict", harm.maybe_evicted, "pod"),
        ("strands", harm.stranded, "replacement"),
        ("breaches", harm.breached_budgets, "budget"),
        ("fails", harm.failed_jobs, "Job"),
        ("evicts", harm.evicted_agents, "network or storage agent"),
    ];
    let done = harms.into_iter().filter(|(_, number, _)| *number > 0);
    let done: Vec<_> = done.map(|(verb, number, noun)| format!("{verb} {}", count(number, noun))).collect();
    Words::new(format!("{cause} {}", done.join(", ")))
}
