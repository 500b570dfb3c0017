//! Taints that no rule will lift, that two rules claim, or that the autoscaler misreads.

use std::collections::{BTreeMap, BTreeSet};

use super::names;
use crate::{
    analysis::{
        Finding,
        conditions::{PATIENCE, joining},
        kubectl,
    },
    gate::put_there,
    model::{
        Cause, Cluster, Kind, Mode, Node, READINESS_PREFIX, Remark, Rule, Severity, Since, Str, Taint, Time, count,
        is_label_key, some_of,
    },
};

/// The start of a key, and who lifts it.
const STARTUP_TAINTS: [(&str, &str); 7] = [
    ("node.cilium.io/agent-not-ready", "Cilium"),
    ("ebs.csi.aws.com/agent-not-ready", "the EBS CSI driver"),
    ("efs.csi.aws.com/agent-not-ready", "the EFS CSI driver"),
    ("karpenter.sh/unregistered", "Karpenter"),
    ("node.cloudprovider.kubernetes.io/uninitialized", "the cloud controller manager"),
    ("startup-taint.cluster-autoscaler.kubernetes.io/", "an agent on the node"),
    ("ignore-taint.cluster-autoscaler.kubernetes.io/", "an agent on the node"),
];

pub fn startup_taint_owner(taint: &Taint) -> Option<&'static str> {
    STARTUP_TAINTS.iter().find(|(key, _)| taint.key.starts_with(key)).map(|(_, owner)| *owner)
}

/// Why no rule will lift this readiness taint, if none will.
pub fn orphan_reason(cluster: &Cluster, node: &Node, taint: &Taint) -> Option<String> {
    let owners = || cluster.rules.values().filter(|rule| rule.spec.taint.same_as(taint));
    let manages = |rule: &Rule| {
        (!rule.spec.dry_run || rule.deleting)
            && (rule.selects(node) || rule.recorded_as_held(node) || put_there(rule, node))
    };
    if !taint.is_readiness() || owners().any(|rule| manages(rule)) {
        return None;
    }
    let same_key = || cluster.rules.values().find(|rule| rule.spec.taint.key == taint.key);
    Some(if let Some(rule) = owners().find(|rule| rule.selects(node)) {
        format!("rule {} is a dry run, which lifts nothing", rule.name)
    } else if let Some(rule) = owners().next() {
        format!("rule {} selects only {}", rule.name, rule.spec.node_selector)
    } else if let Some(rule) = same_key() {
        format!("rule {} has that key with the effect {}", rule.name, rule.spec.taint.effect)
    } else if knows_the_rules(cluster) {
        "no rule has that taint".to_owned()
    } else {
        "rules were not read, so one may have that taint".to_owned()
    })
}

/// A cluster without the CRD has no rules, while files without rules may only lack them.
pub fn knows_the_rules(cluster: &Cluster) -> bool {
    let feed = cluster.feed(Kind::Rules);
    feed.listed && feed.unreadable.is_empty() || feed.cause() == Some(Cause::Absent) && cluster.saved_at.is_none()
}

fn tainted_since(node: &Node, taint: &Taint) -> Option<Since> {
    let known = taint.time_added.map(|at| Since { at, estimate: false });
    known.or(node.created.map(|at| Since { at, estimate: true }))
}

/// A finding for each taint and reason, on the nodes for which `reason` gives one.
fn by_taint<R: Ord>(
    cluster: &Cluster,
    reason: impl Fn(&Node, &Taint) -> Option<R>,
    finding: impl Fn(&Taint, R, &[Str]) -> Finding,
) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, (&Taint, Vec<&Node>)>::new();
    for node in cluster.nodes.values() {
        for taint in &node.taints {
            if let Some(reason) = reason(node, taint) {
                groups.entry((&taint.key, &taint.effect, reason)).or_insert((taint, vec![])).1.push(node);
            }
        }
    }
    let findings = groups.into_iter().map(|((.., reason), (taint, nodes))| {
        let since = nodes.iter().filter_map(|node| tainted_since(node, node.taint(taint)?)).min();
        let nodes = names(&nodes);
        let finding = finding(taint, reason, &nodes);
        let taint = Some(Taint { value: Str::default(), time_added: None, ..taint.clone() });
        Finding { nodes, since, taint, ..finding }
    });
    findings.collect()
}

pub fn orphans(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let sure = knows_the_rules(cluster);
    if !sure && cluster.saved_at.is_none() {
        return vec![];
    }
    let finding = |taint: &Taint, reason: String, nodes: &[Str]| {
        let (severity, message, fix) = if sure {
            (Severity::Warning, format!("nothing will lift {taint}: {reason}"), kubectl::untaint(nodes, taint))
        } else {
            let save = "kubectl get nodereadinessrules -o yaml > rules.yaml".to_owned();
            (Severity::Info, format!("{taint} may be an orphan: {reason}"), save)
        };
        Finding { fix: Some(fix), ..Finding::new("orphan-taint", severity, message) }
    };
    let is_joining = joining(cluster, now);
    let awaits_label = |node: &Node, taint: &Taint| {
        is_joining(node) && cluster.rules.values().any(|rule| rule.is_enforcing() && rule.spec.taint.same_as(taint))
    };
    by_taint(cluster, |node, taint| orphan_reason(cluster, node, taint).filter(|_| !awaits_label(node, taint)), finding)
}

pub fn lingering(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let is_late = |node: &Node, taint: &Taint| tainted_since(node, taint).is_some_and(|it| now - it.at >= PATIENCE);
    let finding = |taint: &Taint, owner: &str, nodes: &[Str]| Finding {
        details: vec![Remark::plain("note", "it is no readiness rule's; lifting it by hand admits pods too early")],
        fix: nodes.first().map(|node| kubectl::pods_on(node)),
        ..Finding::new("startup-taint", Severity::Warning, format!("{owner} has not lifted its startup taint {taint}"))
    };
    by_taint(cluster, |node, taint| startup_taint_owner(taint).filter(|_| is_late(node, taint)), finding)
}

/// Rules with one taint that select the same nodes: among the cluster's, or those that `newcomer` would join.
pub fn shared(cluster: &Cluster, newcomer: Option<&Rule>) -> Vec<Finding> {
    let stays = |rule: &&Rule| !rule.deleting && newcomer.is_none_or(|newcomer| newcomer.name != rule.name);
    let mut by_taint = BTreeMap::<_, Vec<&Rule>>::new();
    for rule in newcomer.into_iter().chain(cluster.rules.values().map(AsRef::as_ref).filter(stays)) {
        by_taint.entry((&rule.spec.taint.key, &rule.spec.taint.effect)).or_default().push(rule);
    }
    let findings = by_taint.into_iter().filter(|(_, rules)| rules.len() > 1).filter_map(|((key, effect), rules)| {
        let (mut sharers, mut nodes) = (BTreeSet::new(), vec![]);
        for node in cluster.nodes.values() {
            let selecting: Vec<_> = rules.iter().filter(|rule| rule.selects(node)).map(|rule| &rule.name).collect();
            if selecting.len() > 1 && newcomer.is_none_or(|rule| selecting.contains(&&rule.name)) {
                sharers.extend(selecting);
                nodes.push(node.name.clone());
            }
        }
        let message = format!("rules {} share the taint {key}:{effect}", some_of(&sharers, 4));
        let effect = "nodegate keeps it on while any of them wants it; upstream's controller makes it flap";
        let own_key = serde_json::json!(format!("{READINESS_PREFIX}{}", sharers.last()?));
        Some(Finding {
            rule: newcomer.map(|rule| rule.name.clone()),
            details: vec![Remark::plain("effect", format!("on {}, {effect}", count(nodes.len(), "node")))],
            nodes,
            fix: Some(format!("taint: {{key: {own_key}, effect: {}}}", serde_json::json!(rules[0].spec.taint.effect))),
            ..Finding::new("shared-taint", Severity::Warning, message)
        })
    });
    findings.collect()
}

/// What the Cluster Autoscaler can be told of a taint.
#[derive(Clone, Copy, PartialEq, strum::Display)]
enum TaintClass {
    /// The node is still starting. It counts as unready, and its pods wait for it.
    #[strum(to_string = "--startup-taint")]
    Startup,
    /// The node is out of use for now. It counts as ready, and its pods get room elsewhere.
    #[strum(to_string = "--status-taint")]
    Status,
}

pub fn autoscalers<'a>(cluster: &'a Cluster, rules: impl IntoIterator<Item = &'a Rule>) -> Vec<Finding> {
    let asked: Vec<_> = rules.into_iter().filter(|rule| rule.is_enforcing()).collect();
    let others =
        cluster.rules.values().filter(|rule| rule.is_enforcing() && asked.iter().all(|it| it.name != rule.name));
    let mut classes = BTreeMap::new();
    // A key that no node can carry has no place in a fix.
    for rule in others.map(AsRef::as_ref).chain(asked.iter().copied()).filter(|rule| is_label_key(&rule.spec.taint.key))
    {
        let class = classes.entry(rule.spec.taint.key.as_str()).or_insert(TaintClass::Startup);
        if rule.spec.enforcement_mode == Mode::Continuous {
            *class = TaintClass::Status;
        }
    }
    let is_asked = |key: &str| asked.iter().any(|rule| rule.spec.taint.key == *key);
    let mut findings = BTreeMap::new();
    for pod in cluster.pods.autoscalers() {
        let flags = pod.shape.autoscaler_flags.as_deref().unwrap_or_default();
        if let Some((details, fix)) = autoscaler_advice(flags, &classes, is_asked) {
            let workload = pod.workload();
            let message = format!("the Cluster Autoscaler ({workload}) misreads readiness taints");
            let finding = Finding { details, fix: Some(fix), ..Finding::new("autoscaler", Severity::Warning, message) };
            findings.insert(workload, finding);
        }
    }
    findings.into_values().collect()
}

/// The facts and the flags to pass, if the autoscaler does not know the class of a key that was asked about.
fn autoscaler_advice(
    flags: &[Str],
    classes: &BTreeMap<&str, TaintClass>,
    is_asked: impl Fn(&str) -> bool,
) -> Option<(Vec<Remark>, String)> {
    let (mut unknown, mut taken_for_startup, mut to_drop) = (vec![], vec![], BTreeSet::new());
    for (&key, &class) in classes.iter().filter(|(key, _)| is_asked(key)) {
        let as_startup = excuses(flags, key, TaintClass::Startup);
        if class == TaintClass::Status && !as_startup.is_empty() {
            taken_for_startup.push(key);
            to_drop.extend(as_startup);
        } else if excuses(flags, key, class).is_empty() {
            unknown.push(key);
        }
    }
    let mut details = vec![];
    if !unknown.is_empty() {
        details
            .push(Remark::plain("taint", format!("its flags do not give the right class to {}", some_of(&unknown, 3))));
        details.push(Remark::plain("effect", "it takes held nodes for unusable, and scales up again"));
    }
    if !taken_for_startup.is_empty() {
        let keys = some_of(&taken_for_startup, 3);
        details
            .push(Remark::plain("taint", format!("it takes {keys} for a startup taint, but the rule is continuous")));
        details.push(Remark::plain("effect", "held nodes count as unready, so it may remove them or stop scaling"));
        details.push(Remark::plain("remove", some_of(&to_drop, 5)));
    }
    if details.is_empty() {
        return None;
    }
    // Dropping a prefix also uncovers the keys that it was right for.
    let needs_flag = |key: &str, class| {
        let given = excuses(flags, key, class);
        let uncovered = !given.is_empty() && given.iter().all(|flag| to_drop.contains(flag));
        uncovered || unknown.contains(&key) || taken_for_startup.contains(&key)
    };
    let needed = classes.iter().filter(|(key, class)| needs_flag(key, **class));
    Some((details, needed.map(|(key, class)| format!("{class}={key}")).collect::<Vec<_>>().join("\n")))
}

/// The flags that put this key in `class`. They may be one string for a shell.
fn excuses(flags: &[Str], key: &str, class: TaintClass) -> Vec<String> {
    let words = flags.iter().flat_map(|flag| flag.split([' ', '\n', '=', '"', '\'']).filter(|word| !word.is_empty()));
    let covers = |&(flag, value): &(&str, &str)| match (flag.trim_start_matches('-'), class) {
        ("startup-taint-prefix", TaintClass::Startup) => key.starts_with(value),
        ("startup-taint" | "ignore-taint", TaintClass::Startup) | ("status-taint", TaintClass::Status) => key == value,
        _ => false,
    };
    words.clone().zip(words.skip(1)).filter(covers).map(|(flag, value)| format!("{flag}={value}")).collect()
}
