//! A finding in words: one line, the evidence, and a fix.

mod cluster;
mod nodes;
mod rules;
mod trust;

use std::ops::Deref;

use serde::{Serialize, Serializer};

pub(super) use self::cluster::orphan_reason;
use super::{
    Remark, Tone,
    kubectl::{self, kubectl},
    labels::name_or_count,
    problem,
};
use crate::{
    analysis::{Evidence, Facts, Finding, trust::Logged},
    model::{Cluster, Kind, MalformedBrake, REPORTER, Severity, Str, Time, count, some_of},
};

/// Texts are raw: whoever shows them makes them printable.
#[derive(Clone, Debug, PartialEq)]
pub struct FindingReport {
    pub finding: Finding,
    /// One line.
    pub message: String,
    /// The evidence, without the nodes and the fix.
    pub details: Vec<Remark>,
    /// A command or a piece of YAML, safe to paste.
    pub fix: Option<String>,
}

struct Words {
    message: String,
    details: Vec<Remark>,
    fix: Option<String>,
}

impl Words {
    fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), details: vec![], fix: None }
    }

    fn detail(self, label: &str, text: impl Into<String>) -> Self {
        self.details([Remark::plain(label, text)])
    }

    fn details(mut self, remarks: impl IntoIterator<Item = Remark>) -> Self {
        self.details.extend(remarks);
        self
    }

    fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

pub fn describe_all(findings: Vec<Finding>, now: Time) -> Vec<FindingReport> {
    findings.into_iter().map(|finding| describe(finding, now)).collect()
}

pub fn describe(finding: Finding, now: Time) -> FindingReport {
    let Words { message, details, fix } = words(&finding, now);
    FindingReport { finding, message, details, fix }
}

fn words(finding: &Finding, now: Time) -> Words {
    let nodes = &finding.nodes;
    let rule = finding.rule.as_deref().unwrap_or_default();
    let edit_rule = || kubectl(["edit", "nodereadinessrule", rule]);
    let key = finding.label.as_deref().unwrap_or("a bootstrap annotation");
    let who = || name_or_count(nodes.first(), nodes.len());
    let writers = |log: &Logged| name_or_count(log.writers.first(), log.writers.len());
    match &finding.facts {
        Facts::Deadlock(deadlock) => nodes::deadlock(deadlock, rule, nodes.len()),
        Facts::Stuck(held) | Facts::Failing(held) => nodes::held(held, now),
        Facts::UnreportedCondition(unreported) => nodes::unreported(unreported, nodes.len()),
        Facts::Stale(stale) => nodes::stale(stale),
        Facts::Flapping(flapping) => nodes::flapping(flapping, rule),

        Facts::BrokenRule { defect } => rules::broken(defect, rule),
        Facts::MalformedBrake(MalformedBrake { annotation, cause }) => {
            Words::new(format!("{annotation} is malformed, so the rule adds no taint: {cause}")).fix(edit_rule())
        }
        Facts::UnknownAnnotation { annotation, meant } => {
            let fix = problem::annotation_fix(*meant);
            Words::new(format!("the annotation {annotation} has no effect: {fix}")).fix(edit_rule())
        }
        Facts::MissingReporter { name } => {
            Words::new(format!("{REPORTER} names {name}, and there is no such DaemonSet")).fix(edit_rule())
        }
        Facts::EmptySelector(empty) => rules::empty_selector(empty),
        Facts::BrakeTripped(brake) => rules::tripped_brake(brake, rule, nodes.len()),
        Facts::Eviction { harm } => rules::eviction(*harm),
        Facts::HoldsMost { held, selected } => {
            let what = if finding.rule.is_some() { "it" } else { "the rules together" };
            Words::new(format!("enforcing {what} holds {held} of {}", count(*selected, "selected node")))
        }
        Facts::Lint { file, problem } => Words::new(problem::problem_line(file, problem)),

        Facts::Unreadable { resource, objects, cause } => cluster::unreadable(*resource, objects, cause),
        Facts::WriteFailed { node, cause } => Words::new(format!("the controller cannot write to {node}: {cause}"))
            .fix(kubectl(["get", "validatingadmissionpolicies,validatingwebhookconfigurations"])),
        Facts::ContestedTaint { node, cause } => Words::new(cause)
            .detail("note", "the controller tries less and less often; make that writer leave the taint to the rule")
            .fix(kubectl(["get", "node", node, "-o", "yaml", "--show-managed-fields"])),
        Facts::NotEnforced(idle) => cluster::not_enforced(idle, nodes.len(), now),
        Facts::OrphanTaint { taint, reason, rules_read: true } => {
            Words::new(format!("nothing will lift {taint}: {}", orphan_reason(reason)))
                .fix(kubectl::untaint(nodes, taint))
        }
        Facts::OrphanTaint { taint, reason, rules_read: false } => {
            Words::new(format!("{taint} may be an orphan: {}", orphan_reason(reason)))
                .fix("kubectl get nodereadinessrules -o yaml > rules.yaml")
        }
        Facts::StartupTaint { taint, owner } => Words::new(format!("{owner} has not lifted its startup taint {taint}"))
            .detail("note", "it is no readiness rule's; lifting it by hand admits pods too early")
            .fix(kubectl::pods_on(nodes.first().map_or("", Str::as_str))),
        Facts::SharedTaint { taint, rules } => cluster::shared_taint(taint, rules, nodes.len()),
        Facts::Autoscaler(autoscaler) => cluster::autoscaler(autoscaler),

        Facts::SelfAppliedLabel(applied)
        | Facts::SelfAppliedBootstrap(applied)
        | Facts::NodeAppliedLabel(applied)
        | Facts::NodeAppliedBootstrap(applied)
        | Facts::StatusAppliedLabel(applied)
        | Facts::StatusAppliedBootstrap(applied)
        | Facts::PlatformLabel(applied)
        | Facts::UnknownWriter(applied) => trust::applied(applied, finding),
        Facts::NodeChangedTaints(log) => {
            trust::logged(log, format!("{} changed the taints of {}", writers(log), who()))
        }
        Facts::OtherNodeWrite(log) => {
            trust::logged(log, format!("{} wrote to {}: a node may write only to itself", writers(log), who()))
        }
        Facts::DroppedLabel { selected_by_rule, log } => {
            let gate = if *selected_by_rule { ", which a rule selects on" } else { "" };
            trust::logged(log, format!("{} dropped {key}{gate}", who()))
        }
        Facts::RewroteManagedFields(log) => {
            trust::logged(log, format!("{} rewrote managedFields, the record of who set what", who()))
        }
        Facts::DeniedLabel(log) | Facts::DeniedBootstrap(log) => {
            trust::logged(log, format!("{} tried to write {key}, and the server refused", who()))
        }
        Facts::DeniedTaints(log) => {
            trust::logged(log, format!("{} tried to change taints, and the server refused", who()))
        }
        Facts::DeniedOtherNodeWrite(log) => {
            trust::logged(log, format!("{} tried to write to {}, and the server refused", writers(log), who()))
        }
        Facts::NodeRestrictionOff { because } => {
            Words::new("NodeRestriction is off, so a node can set any label on any node")
                .detail("because", because)
                .fix("# add NodeRestriction to kube-apiserver's --enable-admission-plugins")
        }
        Facts::NodeBinding(grant) | Facts::StatusBinding(grant) => Words::new(grant.to_string()),
        Facts::LogWithoutBodies { writes } => Words::new(format!(
            "the log has no body for {} to nodes, so it cannot show what was set; log nodes at the Request level",
            count(*writes as usize, "accepted write")
        )),
        Facts::LogOverflow { kept, left_out } => Words::new(format!(
            "the log shows more than {kept} distinct incidents, and {left_out} more were left out; split it"
        )),
        Facts::UnreadableEvents { file, unreadable, first_problem } => {
            let problem = first_problem.as_deref().unwrap_or("it is empty, and so proves nothing");
            let others =
                if *unreadable > 1 { format!(", and {} more were skipped", unreadable - 1) } else { String::new() };
            Words::new(format!("{file}: {problem}{others}"))
        }
    }
}

impl FindingReport {
    pub fn headline(&self) -> String {
        let rule = self.rule.as_ref().map(|rule| format!(" (rule {rule})")).unwrap_or_default();
        format!("{}: {}{rule}: {}", self.severity, self.kind(), self.message)
    }

    /// Its nodes and its evidence, as the console and the text reports both show them.
    pub fn remarks(&self, now: Time) -> Vec<Remark> {
        let mut remarks = self.details.clone();
        if !self.nodes.is_empty() {
            let age = self.since.map(|since| format!(", for {}", since.age(now))).unwrap_or_default();
            remarks.insert(0, Remark::plain("nodes", some_of(&self.nodes, 6) + &age));
        }
        remarks
    }
}

impl Deref for FindingReport {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.finding
    }
}

impl Serialize for FindingReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            kind: &'a str,
            severity: Severity,
            message: &'a str,
            nodes: &'a [Str],
            #[serde(skip_serializing_if = "Option::is_none")]
            rule: &'a Option<Str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            label: &'a Option<Str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            evidence: Option<Evidence>,
            #[serde(skip_serializing_if = "Option::is_none")]
            fix: &'a Option<String>,
            facts: &'a Facts,
        }
        let Self { finding: Finding { facts, severity, nodes, rule, label, evidence, .. }, message, fix, .. } = self;
        let (kind, severity, evidence) = (self.kind().name(), *severity, *evidence);
        Json { kind, severity, message, nodes, rule, label, evidence, fix, facts }.serialize(serializer)
    }
}

/// What could not be checked, because a kind of object was not read.
pub fn blind_spots(cluster: &Cluster) -> Vec<Remark> {
    let losses = [
        (Kind::Rules, "which rule holds a node"),
        (Kind::DaemonSets, "reporters and deadlocks"),
        (Kind::Pods, "Pending pods, evictions and the autoscaler"),
        (Kind::Budgets, "breached budgets"),
        (Kind::Leases, "who enforces the rules"),
    ];
    let unread = losses.into_iter().filter(|(kind, _)| !cluster.feed(*kind).listed).filter_map(|(kind, loss)| {
        let outage = cluster.feed(kind).outage.as_ref()?;
        Some(Remark::new("unknown", format!("{loss}: {}", outage.message), Tone::Quiet))
    });
    unread.collect()
}
