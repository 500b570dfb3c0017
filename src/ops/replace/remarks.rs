//! What to tell a person before a replacement starts.

use similar::{ChangeTag, TextDiff};

use super::{obstacle, twin_name};
use crate::{
    gate::{Standing, Verdict, evaluate},
    model::{BOOTSTRAP_PREFIX, Cluster, Kind, Lease, Mode, Node, Rule, Time, count},
    report::{Remark, Tone},
};

/// Labels and annotations of tools that put a rule back as they know it.
const MANAGERS: [(&str, &str); 5] = [
    ("meta.helm.sh/release-name", "Helm"),
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("helm.toolkit.fluxcd.io/name", "Flux"),
];

/// What goes, labelled `-`, and what comes, labelled `+`. Empty when both mean the same.
pub fn diff(old: &Rule, new: &Rule) -> Vec<Remark> {
    let [old, new] = [old, new].map(facts);
    let [old, new] = [&old, &new].map(|facts| facts.iter().map(String::as_str).collect::<Vec<_>>());
    let changes = TextDiff::from_slices(&old, &new);
    let remarks = changes.iter_all_changes().filter_map(|change| match change.tag() {
        ChangeTag::Delete => Some(Remark::new("-", change.value(), Tone::Bad)),
        ChangeTag::Insert => Some(Remark::new("+", change.value(), Tone::Good)),
        ChangeTag::Equal => None,
    });
    remarks.collect()
}

/// Lines that each make sense alone.
fn facts(rule: &Rule) -> Vec<String> {
    let spec = rule.immutable_spec();
    let mut facts = vec![format!("name: {}", rule.name)];
    facts.extend(rule.labels.iter().map(|(key, value)| format!("label: {key}={value}")));
    facts.extend(rule.annotations.iter().map(|(key, value)| format!("annotation: {key}={value}")));
    facts.extend(spec.conditions.iter().map(|need| {
        let default = need.default_status.as_ref().map(|status| format!(", {status} if absent")).unwrap_or_default();
        format!("condition: {}={}{default}", need.kind, need.required_status)
    }));
    facts.extend([
        format!("conditionPolicy: {}", spec.condition_policy.unwrap_or_default()),
        format!("taint: {}", spec.taint),
        format!("enforcementMode: {}", spec.enforcement_mode),
        format!("nodeSelector: {}", spec.node_selector),
        format!("dryRun: {}", rule.spec.dry_run),
    ]);
    facts
}

/// What a replacement will do that its diff does not show, and what cannot be promised.
pub fn caveats(cluster: &Cluster, old: &Rule, new: &Rule, now: Time) -> Vec<Remark> {
    let mut remarks = Vec::new();
    if let Some((_, tool)) = MANAGERS.iter().find(|(key, _)| old.labels.contains(key) || old.annotations.contains(key))
    {
        let text = format!("{tool} manages this rule and may put the old one back; change it at its source too");
        remarks.push(Remark::new("managed", text, Tone::Warning));
    }
    if !old.needs_replacement_by(new) || obstacle(cluster, old, new).is_some() {
        return remarks;
    }
    remarks.extend(enforcer(cluster, old, new, now));
    let mut about_nodes = |label: &str, nodes: usize, text: String| {
        remarks.extend(
            (nodes > 0).then(|| Remark::new(label, format!("{}: {text}", count(nodes, "node")), Tone::Warning)),
        );
    };
    let nodes = || cluster.nodes.values();
    let held = nodes().filter(|node| old.holds(node)).count();
    if old.spec.dry_run {
        let left = nodes().filter(|node| node.taint(&old.spec.taint).is_some() && old.recorded_as_held(node));
        about_nodes("taint", left.count(), "the taint left from when it was enforcing will be lifted".into());
        if !new.spec.dry_run {
            remarks.push(Remark::plain("dry run", "it stays a dry run; enforce it once it is replaced"));
        }
        return remarks;
    }
    let (from, to) = (&old.spec.taint, &new.spec.taint);
    if !from.same_as(to) {
        about_nodes("taint", held, format!("{from} is lifted only once those that still fail have {to}"));
    } else if from.value != to.value {
        about_nodes("taint", held, "the taint keeps its old value until the node is released".into());
    }
    let excused = |node: &&std::sync::Arc<Node>| {
        evaluate(old, node, now).is_some_and(|verdict| verdict.bootstrapped)
            && evaluate(new, node, now)
                .is_some_and(|Verdict { met, standing, .. }| !met && !matches!(standing, Standing::Exempt(_)))
    };
    let by_nodegate = cluster.live_lease(now).is_some_and(Lease::held_by_nodegate);
    let fate = match new.spec.enforcement_mode {
        Mode::Continuous => "will be held, as a continuous rule takes no account of bootstrap",
        Mode::BootstrapOnly if by_nodegate => "stay released, unless you gate them again",
        Mode::BootstrapOnly => "will be held again, unless the enforcer is nodegate",
    };
    about_nodes(
        "bootstrap",
        nodes().filter(excused).count(),
        format!("past bootstrap but failing the new rule, they {fate}"),
    );
    if new.spec.enforcement_mode == Mode::BootstrapOnly {
        let retainted = nodes().filter(|node| evaluate(old, node, now).is_some_and(|it| it.held && it.bootstrapped));
        about_nodes("bootstrap", retainted.count(), "past bootstrap yet tainted; that taint will be lifted".into());
        let by_name = format!("{BOOTSTRAP_PREFIX}{}", new.name);
        let marked = nodes().filter(|node| node.annotations.contains(&by_name)).count();
        about_nodes("bootstrap", marked, format!("cannot be gated again while they have the annotation {by_name}"));
    }
    remarks
}

fn enforcer(cluster: &Cluster, old: &Rule, new: &Rule, now: Time) -> Option<Remark> {
    let twin = twin_name(old, new);
    let gap = format!(
        "deleting the old rule may lift the taint from failing nodes for a moment, and its webhook may refuse {twin}"
    );
    let text = match cluster.live_lease(now) {
        Some(lease) if lease.held_by_nodegate() || old.spec.dry_run => return None,
        None if !old.has_finalizer() => return None,
        Some(lease) => format!("{} is not nodegate: {gap}", lease.holder_name()),
        None if old.spec.dry_run => format!("none is in sight; with none, the replacement stops after creating {twin}"),
        None => {
            let unseen = if cluster.feed(Kind::Leases).is_live() {
                "nobody holds the Lease"
            } else {
                "the Lease cannot be read"
            };
            format!(
                "{unseen}. With no enforcer, the replacement stops after creating {twin}. With one that is not nodegate, {gap}"
            )
        }
    };
    Some(Remark::new("enforcer", text, Tone::Warning))
}
