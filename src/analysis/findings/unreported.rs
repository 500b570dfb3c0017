//! A condition that no selected node reports.

use std::{cmp::Reverse, collections::BTreeMap};

use serde_json::json;

use super::{
    names,
    spelling::{Kinship, kinship},
};
use crate::{
    analysis::{
        Finding,
        conditions::{is_new, joining},
        reporters::{Reporters, report_on},
    },
    gate::{evaluate, held_since},
    model::{Cluster, Need, Node, Remark, Rule, Severity, Status, Str, Time, Tone, count, printable},
};

/// A condition that nodes do report, and that the rule may have meant.
pub struct Misspelling<'a> {
    name: &'a Str,
    kinship: Kinship,
    nodes: usize,
}

pub fn misspelling<'a>(cluster: &Cluster, rule: &Rule, need: &Need, nodes: &[&'a Node]) -> Option<Misspelling<'a>> {
    if Reporters::of(cluster, rule, need).confirm_the_name() {
        return None;
    }
    let mut reported = BTreeMap::<&Str, usize>::new();
    for condition in nodes.iter().flat_map(|node| &node.conditions) {
        *reported.entry(&condition.kind).or_default() += 1;
    }
    let unclaimed = reported.into_iter().filter(|(name, _)| rule.spec.conditions.iter().all(|it| it.kind != **name));
    let near =
        unclaimed.filter_map(|(name, nodes)| Some(Misspelling { name, kinship: kinship(&need.kind, name)?, nodes }));
    near.min_by_key(|near| (near.kinship, Reverse(near.nodes)))
}

impl Misspelling<'_> {
    pub fn describe(&self) -> String {
        match self.kinship {
            Kinship::Slip(_) => self.name.to_string(),
            Kinship::Opposite => format!("{}, which means the opposite", self.name),
        }
    }

    /// The entry of `conditions` that asks the same of the condition that is reported.
    pub fn fix(&self, need: &Need) -> String {
        let translate = |status: &Status| match (self.kinship, status) {
            (Kinship::Opposite, Status::True) => Status::False,
            (Kinship::Opposite, Status::False) => Status::True,
            _ => status.clone(),
        };
        let default =
            need.default_status.as_ref().map(|status| format!(", defaultStatus: {}", json!(translate(status))));
        let required = json!(translate(&need.required_status));
        let entry =
            format!("- {{type: {}, requiredStatus: {required}{}}}", json!(self.name), default.unwrap_or_default());
        printable(&entry).into_owned()
    }
}

pub fn unreported(
    cluster: &Cluster,
    rule: &Rule,
    selected: &[&Node],
    deadlocks: &[Finding],
    now: Time,
) -> Vec<Finding> {
    let Some(first) = selected.first() else { return vec![] };
    let locked = deadlocks.iter().filter(|it| it.kind == "deadlock" && it.rule.as_ref() == Some(&rule.name));
    let locked = locked.filter(|finding| finding.severity == Severity::Error);
    let all_locked = locked.map(|finding| finding.nodes.len()).sum::<usize>() >= selected.len();
    let is_joining = joining(cluster, now);
    let all_joining = selected.iter().all(|node| rule.holds(node) && is_joining(node));
    let absent =
        rule.spec.conditions.iter().filter(|need| selected.iter().all(|node| node.condition(&need.kind).is_none()));
    let findings = absent.filter_map(|need| {
        let reporters = Reporters::of(cluster, rule, need);
        let near = misspelling(cluster, rule, need, selected);
        let starting = reporters.confirm_the_name() && selected.iter().all(|node| is_new(node, now));
        if near.is_none() && (all_joining || !reporters.all().is_empty() && (all_locked || starting)) {
            return None;
        }
        let passes = need.met_by(None);
        let shut_out = |node: &&&Node| evaluate(rule, node, now).is_some_and(|it| !it.met && !it.bootstrapped);
        let failing = if passes { 0 } else { selected.iter().filter(shut_out).count() };
        let mut message = format!("no selected node reports {}", need.kind);
        if let Some(near) = &near {
            message += &format!("; {} of {} report {}", near.nodes, selected.len(), near.describe());
        }
        let mut details = vec![];
        if passes {
            message += "; absent passes, so it guards nothing";
            let counted = need
                .default_status
                .as_ref()
                .map_or("it counts as Unknown".into(), |status| format!("defaultStatus makes it count as {status}"));
            details.push(Remark::new("effect", format!("{counted}, which is what the rule asks"), Tone::Warning));
        } else if failing > 0 {
            details.push(Remark::new("effect", format!("{} cannot pass", count(failing, "node")), Tone::Bad));
        }
        let report = report_on(cluster, rule, need, first);
        details.push(report.remark);
        if near.is_some() {
            details.push(Remark::new("note", "conditions are immutable: replace the rule", Tone::Quiet));
        }
        let severity = match (failing, &near) {
            (1.., _) => Severity::Error,
            (0, Some(_)) => Severity::Warning,
            // A condition that appears only in times of trouble looks like this.
            (0, None) => Severity::Info,
        };
        Some(Finding {
            nodes: names(selected),
            since: selected.iter().filter(|_| failing > 0).filter_map(|node| held_since(rule, node, now)).min(),
            fix: near.map(|near| near.fix(need)).or(report.fix),
            details,
            ..Finding::new("unreported-condition", severity, message)
        })
    });
    findings.collect()
}
