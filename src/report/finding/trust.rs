//! Findings about trusted labels, and what an audit log shows.

use std::fmt;

use super::Words;
use crate::{
    analysis::{
        Evidence, Finding,
        trust::{Applied, Field, Grant, Holder, Logged, LoggedWrite, Source},
    },
    model::stamp,
    report::{Remark, labels},
};

/// How many writers and dependants a finding names.
const SHOWN: usize = 4;

pub fn applied(applied: &Applied, finding: &Finding) -> Words {
    let key = finding.label.as_deref().unwrap_or_default();
    let nodes = labels::name_or_count(finding.nodes.first(), finding.nodes.len());
    match applied {
        Applied::Past { source, log } => {
            let how = match source {
                Source::Itself => "self-applied",
                Source::OtherNode => "set by another node",
                _ => "set through nodes/status",
            };
            logged(log, format!("{key} was {how} on {nodes}; it has since gone, or been set again"))
        }
        Applied::Present { field, source, value, set_by, saved_without_managed_fields, usage } => {
            let what = match value {
                Some(value) if *field == Field::Label && !value.is_empty() => format!("{key}={value}"),
                _ => key.to_owned(),
            };
            let itself = if finding.nodes.len() == 1 { "itself" } else { "themselves" };
            let mut words = Words::new(match (source, field) {
                (Source::Itself, Field::Label) => format!("{nodes} gave {itself} {what}"),
                (Source::Itself, Field::Annotation) => format!("{nodes} gave {itself} {what}, which skips a gate"),
                (Source::OtherNode, _) => format!("{nodes} got {what} from another node"),
                (Source::Status, _) => format!("{nodes} got {what} through nodes/status"),
                (Source::Platform, _) => format!("{nodes} registered with {what}, as OpenShift allows"),
                (Source::Unknown | Source::Outside, _) => format!("writer unknown for {what} on {nodes}"),
            });
            words.details = labels::set_by(set_by, SHOWN);
            if *saved_without_managed_fields {
                words.message += "; the nodes were saved without managedFields (use --show-managed-fields)";
                words.fix = Some("kubectl get nodes -o json --show-managed-fields".into());
            }
            if let Some(usage) = usage {
                words.details.extend(labels::usage(usage, SHOWN));
                words.fix = labels::removal(*field, key, &finding.nodes);
            }
            words
        }
    }
}

pub fn logged(log: &Logged, message: String) -> Words {
    let lines = log.writes.iter().map(|LoggedWrite { node, origin, times, last }| {
        let repeats = if *times > 1 { format!("{times} times, last ") } else { String::new() };
        format!("{}, on {node}, {repeats}at {}", labels::writer(origin), stamp(*last))
    });
    Words::new(message)
        .details(labels::listed("writer", lines, log.total))
        .details(log.refusal.as_deref().map(|reason| Remark::plain("refusal", reason)))
        .details([labels::evidence(Evidence::AuditLog)])
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { binding, role, subject, may, holder } = self;
        let labels = if *holder == Holder::ServiceAccount { ", and with it any label" } else { "" };
        write!(f, "ClusterRoleBinding {binding} (role {role}) lets {subject} {}{labels}", may.join(", "))
    }
}
