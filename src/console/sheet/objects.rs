//! The sheets of nodes and rules.

use super::{NAMES_SHOWN, Sheet};
use crate::{
    analysis::{self, BlastRadius, Edit, Facts, Scenario},
    console::item::stance,
    gate::{checks, outcome},
    lint::{Flaw, Problem},
    model::{
        Cluster, HOLD_AFTER, MAX_HELD, Node, Pod, Policy, RELEASE_AFTER, Rule, STALE_AFTER, Severity, Software, Str,
        Time, age, count, some_of,
    },
    report::{self, FindingReport, Link, Remark, Tone, fix_remarks},
};

pub fn node(cluster: &Cluster, node: &Node, now: Time) -> Sheet {
    let why = report::why_node(cluster, node, now);
    let sheet =
        Sheet { remedy: why.remedy, suspect: why.suspect, ..Sheet::new(format!("Node {}", node.name), why.remarks) };
    let mut sheet = sheet.copying("the name", node.name.as_str()).with_fix(why.fix.as_deref());
    sheet.remarks.extend(why.contents.into_iter().chain([Remark::gap()]));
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
    sheet.remarks.extend(
        Remark::block("taints", taints)
            .chain(Remark::block("conditions", conditions))
            .chain(Remark::block("labels", labels)),
    );
    sheet.remarks.extend(software.map(|software| Remark::plain("software", software)));
    sheet
}

pub fn pod(cluster: &Cluster, pod: &Pod, now: Time) -> Sheet {
    let why = report::why_pod(cluster, pod, now);
    let sheet = Sheet::new(format!("Why: pod {}", pod.key), why.remarks);
    let mut sheet = sheet.copying("the name", pod.key.name.as_str()).with_fix(why.fix.as_deref());
    sheet.remarks.extend(why.contents);
    sheet
}

pub fn loss(cluster: &Cluster, which: &str, nodes: &[Str], now: Time) -> Sheet {
    let remarks = analysis::simulate(cluster, &[Edit::LoseNodes(nodes.into())], now).loss_remarks();
    Sheet::new(format!("Without {which}"), remarks.clone()).copying_remarks("the blast radius", &remarks)
}

pub fn rule(cluster: &Cluster, rule: &Rule, now: Time) -> Sheet {
    let spec = &rule.spec;
    let selected: Vec<_> = cluster.selected_by(rule).collect();
    let mut remarks = Vec::new();
    let mut name = |label: &str, names: Vec<&Str>, tone| {
        if !names.is_empty() {
            let remark = Remark::new(label, format!("{}: {}", names.len(), some_of(&names, NAMES_SHOWN)), tone);
            remarks.push(remark.linked(Link::nodes(format!("Nodes: {label}"), names)));
        }
    };
    name("held", selected.iter().filter(|node| rule.holds(node)).map(|node| &node.name).collect(), Tone::Bad);
    let next = outcome(cluster, rule, now);
    // A dry run's blast radius names them.
    if !spec.dry_run {
        name("to hold", next.to_add.iter().collect(), Tone::Warning);
        name("to release", next.to_remove.iter().collect(), Tone::Good);
        name("spared", next.spared.iter().collect(), Tone::Warning);
    }

    let mut failing = vec![0; spec.conditions.len()];
    for node in &selected {
        for (check, sum) in checks(rule, node, now).zip(&mut failing) {
            *sum += usize::from(!check.met);
        }
    }
    let needs = spec.conditions.iter().zip(failing).map(|(need, failing)| {
        let default = need.default_status.as_ref().map(|status| format!(" ({status} if absent)")).unwrap_or_default();
        let met = format!("met on {} of {}", selected.len() - failing, selected.len());
        let tone = if failing == 0 { Tone::Plain } else { Tone::Warning };
        (format!("{}={}{default}: {met}", need.kind, need.required_status), tone)
    });
    remarks.extend(Remark::block(if spec.condition_policy == Some(Policy::AnyOf) { "any of" } else { "needs" }, needs));
    let selector = if spec.node_selector.is_empty() { "every node".into() } else { spec.node_selector.to_string() };
    remarks.push(Remark::plain("selects", format!("{selector}: {}", count(selected.len(), "node"))));
    remarks.push(Remark::plain("taint", format!("{}, {}", spec.taint, spec.enforcement_mode)));
    remarks.extend(Remark::block("brakes", brakes(rule, now)));
    let failed = rule
        .record
        .failed
        .iter()
        .take(NAMES_SHOWN)
        .map(|failure| (format!("{}: {}", failure.node_name, failure.cause()), Tone::Bad));
    let defect = rule.defect.iter().map(|defect| (defect.to_string(), Tone::Bad));
    remarks.extend(Remark::block("failed", defect.chain(failed)));
    if spec.dry_run {
        let radius = analysis::blast_radius(cluster, rule, Scenario::Now, now);
        remarks.extend([Remark::gap(), Remark::line("If it is enforced:", Tone::Quiet)]);
        remarks.extend(radius.remarks());
    }
    Sheet::new(format!("Rule {}: {}", rule.name, stance(rule)), remarks).copying("the name", rule.name.as_str())
}

fn brakes(rule: &Rule, now: Time) -> impl Iterator<Item = (String, Tone)> {
    let set = [MAX_HELD, HOLD_AFTER, RELEASE_AFTER, STALE_AFTER].into_iter();
    let set = set.filter_map(|key| Some((format!("{key}: {}", rule.annotations.get(key)?), Tone::Plain)));
    let exempt = rule.brakes.exempt.iter().filter(move |(_, until)| now < **until);
    let exempt =
        exempt.map(move |(node, until)| (format!("{node} is exempt for {}", age(*until - now)), Tone::Warning));
    let malformed = rule.brakes.malformed.iter().map(|brake| (brake.to_string(), Tone::Bad));
    malformed.chain(set).chain(exempt.take(NAMES_SHOWN))
}

pub fn blast_radius(cluster: &Cluster, rule: &Rule, scenario: Scenario, now: Time) -> Sheet {
    let (mut remarks, findings) = (Vec::new(), report::describe_all(analysis::rule_findings(cluster, rule, now), now));
    for finding in &findings {
        remarks.push(Remark::new(finding.severity.to_string(), &finding.message, finding.severity.into()));
        remarks.extend(finding.fix.iter().flat_map(|fix| fix_remarks(fix)));
    }
    // The findings above tell the deadlocks.
    let radius = BlastRadius { deadlocks: vec![], ..analysis::blast_radius(cluster, rule, scenario, now) };
    remarks.extend(radius.remarks());
    let when = match scenario {
        Scenario::Now => "now",
        Scenario::AllFail => "if every selected node fails",
    };
    let sheet = Sheet::new(format!("Blast radius of {}, {when}", rule.name), remarks.clone());
    let doubts = findings.iter().filter_map(|finding| doubt(rule, finding)).collect();
    Sheet { doubts, ..sheet.copying_remarks("the blast radius", &remarks) }
}

/// A finding that one field of the rule is to blame for. It is only a warning: the reporter may be yet to come.
fn doubt(rule: &Rule, finding: &FindingReport) -> Option<Problem> {
    let field = match &finding.facts {
        Facts::EmptySelector(_) => "spec.nodeSelector".into(),
        Facts::UnreportedCondition(unreported) if finding.severity > Severity::Info => {
            let index = rule.spec.conditions.iter().position(|need| need.kind == unreported.condition.kind)?;
            format!("spec.conditions[{index}].type")
        }
        _ => return None,
    };
    Some(Problem::warning(Flaw::Cluster { message: finding.message.clone() }).field(field))
}
