//! Findings that are no one rule's fault: enforcement, taints, the autoscaler, unreadable objects.

use serde_json::json;

use super::Words;
use crate::{
    analysis::findings::{
        autoscaler::Autoscaler,
        enforcement::{LeaseState, NotEnforced},
        taints::OrphanReason,
    },
    model::{Key, Kind, READINESS_PREFIX, Str, Taint, Time, age, count, some_of},
    report::{
        Remark, Tone,
        kubectl::{self, kubectl},
    },
};

pub fn unreadable(kind: Kind, objects: &[Key], cause: &str) -> Words {
    let (key, resource) = (objects.first().cloned().unwrap_or_default(), kind.resource());
    let words = match kind {
        Kind::Nodes => Words::new(format!("the node {key} cannot be read, so no rule holds or releases it: {cause}")),
        Kind::Rules => Words::new(format!("the rule {key} cannot be read, so it is not enforced: {cause}")),
        _ => Words::new(format!("these {resource} cannot be read, and are left out: {}", some_of(objects, 4)))
            .detail("cause", format!("{key}: {cause}")),
    };
    let namespace = if key.namespace.is_empty() { vec![] } else { vec!["-n", &key.namespace] };
    words.fix(kubectl(namespace.into_iter().chain(["get", resource, &key.name, "-o", "yaml"])))
}

pub fn not_enforced(facts: &NotEnforced, overdue: usize, now: Time) -> Words {
    let sign = match overdue {
        0 => "no controller holds the Lease".to_owned(),
        _ => format!("the taints of {} are overdue", count(overdue, "node")),
    };
    let lease = match &facts.lease {
        LeaseState::Held { holder, namespace } => format!("{holder} holds it in {namespace}, and is not keeping up"),
        LeaseState::GivenUp { namespace } => format!("it was given up in {namespace}"),
        LeaseState::Lapsed { holder, renewed: Some(at) } => format!("{holder} last renewed it {} ago", age(now - *at)),
        LeaseState::Lapsed { holder, renewed: None } => format!("{holder} last renewed it never"),
        LeaseState::Absent => "there is none in any namespace".into(),
        LeaseState::Unread => "not read".into(),
    };
    let mut words =
        Words::new(format!("nobody is enforcing {}: {sign}", some_of(&facts.rules, 4))).detail("lease", lease);
    for (nodes, state) in
        [(&facts.to_release, "still held, though no rule wants it"), (&facts.to_hold, "still open, though they fail")]
    {
        if !nodes.is_empty() {
            words.details.push(Remark::new("overdue", format!("{state}: {}", some_of(nodes, 4)), Tone::Bad));
        }
    }
    words.fix(kubectl::start_controller(facts.controller_namespace.as_ref()))
}

pub fn orphan_reason(reason: &OrphanReason) -> String {
    match reason {
        OrphanReason::NoRule => "no rule has that taint".into(),
        OrphanReason::OtherEffect { rule, effect } => format!("rule {rule} has that key with the effect {effect}"),
        OrphanReason::DryRun { rule } => format!("rule {rule} is a dry run, which lifts nothing"),
        OrphanReason::NotSelected { rule, selector } => format!("rule {rule} selects only {selector}"),
        OrphanReason::BootstrapDone { rule, controller } => {
            format!("the node is annotated as done with the bootstrap of rule {rule}, so {controller} skips it")
        }
        OrphanReason::RulesUnread => "rules were not read, so one may have that taint".into(),
    }
}

pub fn shared_taint(taint: &Taint, rules: &[Str], nodes: usize) -> Words {
    let effect = "nodegate keeps it on while any of them wants it; upstream's controller makes it flap";
    let own_key = format!("{READINESS_PREFIX}{}", rules.last().map_or("", Str::as_str));
    Words::new(format!("rules {} share the taint {taint}", some_of(rules, 4)))
        .detail("effect", format!("on {}, {effect}", count(nodes, "node")))
        .fix(format!("taint: {{key: {}, effect: {}}}", json!(own_key), json!(taint.effect)))
}

pub fn autoscaler(facts: &Autoscaler) -> Words {
    let mut words = Words::new(format!("the Cluster Autoscaler ({}) misreads readiness taints", facts.workload));
    if !facts.unknown.is_empty() {
        words = words
            .detail("taint", format!("its flags do not give the right class to {}", some_of(&facts.unknown, 3)))
            .detail("effect", "it takes held nodes for unusable, and scales up again");
    }
    if !facts.taken_for_startup.is_empty() {
        let keys = some_of(&facts.taken_for_startup, 3);
        words = words
            .detail("taint", format!("it takes {keys} for a startup taint, but the rule is continuous"))
            .detail("effect", "held nodes count as unready, so it may remove them or stop scaling")
            .detail("remove", some_of(&facts.flags_to_remove, 5));
    }
    words.fix(facts.flags_to_add.join("\n"))
}
