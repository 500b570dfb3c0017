//! A finding in words: one line, the evidence, and a fix.

mod cluster;
mod gates;
mod health;
mod nodes;
mod rules;
mod trust;

use std::ops::Deref;

use indexmap::IndexSet;
use serde::{Serialize, Serializer};

pub use self::nodes::correlation;
pub(super) use self::{cluster::orphan_reason, health::said};
use super::{
    Link, Remark, Tone, history,
    kubectl::{self, kubectl},
    labels::name_or_count,
    problem,
};
use crate::{
    analysis::{Evidence, Facts, Finding, Remedy, Waiting, trust::Logged},
    model::{
        Cause, Cluster, Key, Kind, MalformedBrake, PodQuery, REPORTER, Role, Severity, Str, Time, age, count, some_of,
    },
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
    let fix = finding.remedy.as_ref().map(kubectl::remedy).or(fix);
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
        Facts::NotStarting(pods) => health::not_starting(pods, finding.pods.len()),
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
        Facts::Eviction { harm } => {
            rules::eviction(if rule.is_empty() { "losing these nodes" } else { "enforcing it" }, *harm)
        }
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
        Facts::StartupTaint(gate) => gates::stuck(gate, now),
        Facts::FailingAgent(agent) => gates::failing_agent(agent, now),
        Facts::KeptOff(locked_out) => gates::kept_off(locked_out),
        Facts::NotReady(facts) | Facts::BadCondition(facts) => health::unhealthy(facts, nodes.len(), now),
        Facts::Leaving(leaving) => health::leaving(leaving, nodes),
        Facts::NodeClaim(claims) => health::node_claims(claims),
        Facts::Pending(pending) => health::pending(pending),
        Facts::SharedTaint { taint, rules } => cluster::shared_taint(taint, rules, nodes.len()),
        Facts::Recovered(incident) => {
            let ago = incident.end.map(|end| format!("{} ago, ", age(now - end))).unwrap_or_default();
            Words::new(ago + &history::incident_headline(incident, now)).details(history::incident_remarks(incident, 6))
        }
        Facts::DamagedRecording { at } => Words::new(format!(
            "the recording is damaged at {} UTC, so objects may be missing or out of date until its next snapshot",
            history::moment(*at)
        )),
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
        let mut remarks = Vec::new();
        if !self.nodes.is_empty() && !matches!(self.facts, Facts::Recovered(_)) {
            let age = self.since.map(|since| format!(", for {}", since.age(now))).unwrap_or_default();
            let link = Link::nodes(format!("Nodes: {}", self.kind()), &self.nodes);
            remarks.push(Remark::plain("nodes", some_of(&self.nodes, 6) + &age).linked(link));
        }
        remarks.extend(waiting(&self.waiting));
        remarks.extend(self.details.iter().cloned());
        if !self.pods.is_empty() {
            remarks.push(
                Remark::plain("pods", some_of(&self.pods, 3))
                    .linked(Link::pods(format!("Pods: {}", self.kind()), &self.pods)),
            );
        }
        remarks
    }
}

/// "sts/postgres 1, deploy/checkout 7".
pub(super) fn waiting(waiting: &[Waiting]) -> Option<Remark> {
    let link = Link::pods("Pods that wait", waiting.iter().flat_map(|one| &one.pods))?;
    let workloads = waiting.iter().map(|one| format!("{} {}", one.workload, one.pods.len()));
    let pods = count(waiting.iter().map(|one| one.pods.len()).sum(), "pod");
    Some(Remark::new("waiting", format!("{pods}: {}", some_of(workloads, 6)), Tone::Warning).linked(link))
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
            pods: Vec<&'a Key>,
            waiting: Vec<&'a Key>,
            since: Option<Time>,
            #[serde(skip_serializing_if = "Option::is_none")]
            remedy: &'a Option<Remedy>,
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
        let Self {
            finding: Finding { facts, severity, nodes, rule, label, evidence, remedy, .. }, message, fix, ..
        } = self;
        let (kind, severity, evidence) = (self.kind().name(), *severity, *evidence);
        let waiting: Vec<_> = self.waiting.iter().flat_map(|one| &one.pods).collect();
        let pods = self.pods.iter().chain(waiting.iter().copied()).collect::<IndexSet<_>>().into_iter().collect();
        let since = self.since.map(|since| since.at);
        Json { kind, severity, message, nodes, pods, waiting, since, remedy, rule, label, evidence, fix, facts }
            .serialize(serializer)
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
        (Kind::NodeClaims, "Karpenter's NodeClaims"),
    ];
    // A server refuses a kind that it does not have just as it refuses one that it has.
    let has_karpenter = || cluster.nodes.values().any(|node| node.labels.contains("karpenter.sh/nodepool"));
    let unread = losses.into_iter().filter(|(kind, _)| !cluster.feed(*kind).listed).filter_map(|(kind, loss)| {
        let cause = why_unread(cluster, kind)?;
        (kind != Kind::NodeClaims || has_karpenter())
            .then(|| Remark::new("unknown", format!("{loss}: {cause}"), Tone::Quiet))
    });
    let is_sampled = cluster.knows_pods(&PodQuery::Unscheduled) && !cluster.knows_pods(&PodQuery::Starting);
    let sampled =
        "pods that cannot start: too many pods await a kubelet's first word to read them all; the console does";
    unread.chain(is_sampled.then(|| Remark::new("unknown", sampled, Tone::Quiet))).collect()
}

/// Why some or all of a kind is missing. That a cluster has none of an extra kind is not worth a word.
pub fn why_unread(cluster: &Cluster, kind: Kind) -> Option<String> {
    let feed = cluster.feed(kind);
    match (&feed.outage, &feed.only_in) {
        (Some(_), _) if matches!(kind.role(), Role::Extra | Role::OnRequest) && feed.cause() == Some(Cause::Absent) => {
            None
        }
        (Some(outage), _) => Some(outage.message.clone()),
        (None, Some(namespace)) => Some(format!(
            "you may not list {} in all namespaces, so only those of {namespace} were read",
            kind.resource()
        )),
        (None, None) => None,
    }
}
