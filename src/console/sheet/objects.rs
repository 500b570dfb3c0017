//! The sheets of nodes and rules.

use super::{NAMES_SHOWN, Sheet, severity_tone};
use crate::{
    analysis::{self, Scenario, fix_remarks},
    console::item::stance,
    gate::{checks, outcome},
    model::*,
};

/// Lines under one label, which only the first of them carries.
fn block(label: &str, lines: impl IntoIterator<Item = (String, Tone)>) -> impl Iterator<Item = Remark> {
    lines.into_iter().enumerate().map(move |(i, (text, tone))| Remark::new(if i == 0 { label } else { "" }, text, tone))
}

pub fn node(cluster: &Cluster, node: &Node, now: Time) -> Sheet {
    let why = analysis::why_node(cluster, node, now);
    let sheet = Sheet::new(format!("Node {}", node.name), why.remarks).copying("the name", node.name.as_str());
    let mut sheet = sheet.with_fix(why.fix.as_deref());
    let taints = node.taints.iter().map(|taint| {
        let age = taint.time_added.map(|at| format!(", for {}", age(now - at))).unwrap_or_default();
        (format!("{taint}{age}"), Tone::Plain)
    });
    let conditions = node.conditions.iter().map(|condition| {
        let since =
            node.condition_since(Some(condition)).map(|at| format!(" for {}", age(now - at))).unwrap_or_default();
        let cause = [&condition.reason, &condition.message].into_iter().filter(|text| !text.is_empty());
        let cause: String = cause.map(|text| format!(": {text}")).collect();
        (format!("{}={}{since}{cause}", condition.kind, condition.status), Tone::Plain)
    });
    let labels = node.labels.iter().map(|(key, value)| (format!("{key}={value}"), Tone::Plain));
    let Software { kubelet_version, os_image, kernel_version, container_runtime_version } = &*node.software;
    let software = [kubelet_version, os_image, kernel_version, container_runtime_version];
    let software = Some(some_of(software.into_iter().filter(|part| !part.is_empty()), 4)).filter(|all| !all.is_empty());
    sheet.remarks.extend(block("taints", taints).chain(block("conditions", conditions)).chain(block("labels", labels)));
    sheet.remarks.extend(software.map(|software| Remark::plain("software", software)));
    sheet
}

pub fn rule(cluster: &Cluster, rule: &Rule, now: Time) -> Sheet {
    let spec = &rule.spec;
    let selected: Vec<_> = cluster.nodes.values().filter(|node| rule.selects(node)).collect();
    let mut remarks = Vec::new();
    let mut name = |label: &str, names: Vec<&Str>, tone| {
        if !names.is_empty() {
            remarks.push(Remark::new(label, format!("{}: {}", names.len(), some_of(names, NAMES_SHOWN)), tone));
        }
    };
    name("held", selected.iter().filter(|node| rule.holds(node)).map(|node| &node.name).collect(), Tone::Bad);
    let next = outcome(cluster, rule, now);
    let [hold, release] = if spec.dry_run { ["would hold", "would release"] } else { ["to hold", "to release"] };
    name(hold, next.to_add.iter().collect(), Tone::Warning);
    name(release, next.to_remove.iter().collect(), Tone::Good);
    name("spared", next.spared.iter().collect(), Tone::Warning);

    let mut failing = vec![0; spec.conditions.len()];
    for node in &selected {
        checks(rule, node, now).zip(&mut failing).for_each(|(check, sum)| *sum += usize::from(!check.met));
    }
    let needs = spec.conditions.iter().zip(failing).map(|(need, failing)| {
        let default = need.default_status.as_ref().map(|status| format!(" ({status} if absent)")).unwrap_or_default();
        let met = format!("met on {} of {}", selected.len() - failing, selected.len());
        let tone = if failing == 0 { Tone::Plain } else { Tone::Warning };
        (format!("{}={}{default}: {met}", need.kind, need.required_status), tone)
    });
    remarks.extend(block(if spec.condition_policy == Some(Policy::AnyOf) { "any of" } else { "needs" }, needs));
    let selector = if spec.node_selector.is_empty() { "every node".into() } else { spec.node_selector.to_string() };
    remarks.push(Remark::plain("selects", format!("{selector}: {}", count(selected.len(), "node"))));
    remarks.push(Remark::plain("taint", format!("{}, {}", spec.taint, spec.enforcement_mode)));
    remarks.extend(block("brakes", brakes(rule, now)));
    let failed =
        rule.record.failed.iter().take(NAMES_SHOWN).map(|failure| {
            (format!("{}: {}", failure.node_name, failure.message.clone().unwrap_or_default()), Tone::Bad)
        });
    let defect = rule.defect.iter().map(|defect| (defect.to_string(), Tone::Bad));
    remarks.extend(block("failed", defect.chain(failed)));
    Sheet::new(format!("Rule {}: {}", rule.name, stance(rule)), remarks).copying("the name", rule.name.as_str())
}

fn brakes(rule: &Rule, now: Time) -> impl Iterator<Item = (String, Tone)> {
    let set = [MAX_HELD, HOLD_AFTER, RELEASE_AFTER, STALE_AFTER].into_iter();
    let set = set.filter_map(|key| Some((format!("{key}: {}", rule.annotations.get(key)?), Tone::Plain)));
    let exempt = rule.brakes.exempt.iter().filter(move |(_, until)| now < **until);
    let exempt =
        exempt.map(move |(node, until)| (format!("{node} is exempt for {}", age(*until - now)), Tone::Warning));
    let malformed = rule.brakes.malformed.iter().map(|(key, cause)| (format!("{key}: {cause}"), Tone::Bad));
    malformed.chain(set).chain(exempt.take(NAMES_SHOWN))
}

pub fn blast_radius(cluster: &Cluster, rule: &Rule, scenario: Scenario, now: Time) -> Sheet {
    let mut remarks = Vec::new();
    for finding in analysis::rule_findings(cluster, rule, now) {
        remarks.push(Remark::new(finding.severity.to_string(), &finding.message, severity_tone(&finding)));
        remarks.extend(finding.fix.iter().flat_map(|fix| fix_remarks(fix)));
    }
    remarks.extend(analysis::blast_radius(cluster, rule, scenario, now).remarks());
    let when = match scenario {
        Scenario::Now => "now",
        Scenario::AllFail => "if every selected node fails",
    };
    let text: String =
        remarks.iter().map(|remark| format!("{:10} {}\n", printable(&remark.label), printable(&remark.text))).collect();
    Sheet::new(format!("Blast radius of {}, {when}", rule.name), remarks).copying_lines("the blast radius", text)
}
