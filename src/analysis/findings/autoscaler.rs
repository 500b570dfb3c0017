//! A Cluster Autoscaler that misreads readiness taints.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::{
    analysis::{About, Facts, Finding},
    model::{Cluster, Mode, Pod, Rule, Severity, Str, Workload, is_label_key},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaler {
    pub workload: Workload,
    /// Taint keys to which its flags do not give their class.
    pub unknown: Vec<Str>,
    /// The keys of continuous rules that it takes for startup taints.
    pub taken_for_startup: Vec<Str>,
    pub flags_to_remove: BTreeSet<String>,
    pub flags_to_add: Vec<String>,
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

pub(super) fn check<'a>(cluster: &'a Cluster, rules: impl IntoIterator<Item = &'a Rule>) -> Vec<Finding> {
    let asked: Vec<_> = rules.into_iter().filter(|rule| rule.is_enforcing()).collect();
    let others =
        cluster.rules.values().filter(|rule| rule.is_enforcing() && asked.iter().all(|asked| asked.name != rule.name));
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
        if let Some(facts) = misreadings(pod, &classes, is_asked) {
            let finding = Finding::new(Severity::Warning, Facts::Autoscaler(facts));
            findings.insert(pod.workload(), finding.about(About::Workload(pod.workload())));
        }
    }
    findings.into_values().collect()
}

/// `None` if the autoscaler knows the class of each key that was asked about.
fn misreadings(pod: &Pod, classes: &BTreeMap<&str, TaintClass>, is_asked: impl Fn(&str) -> bool) -> Option<Autoscaler> {
    let flags = pod.shape.autoscaler_flags.as_deref().unwrap_or_default();
    let (mut unknown, mut taken_for_startup, mut to_drop) = (vec![], vec![], BTreeSet::new());
    for (&key, &class) in classes.iter().filter(|(key, _)| is_asked(key)) {
        let as_startup = flags_for(flags, key, TaintClass::Startup);
        if class == TaintClass::Status && !as_startup.is_empty() {
            taken_for_startup.push(key);
            to_drop.extend(as_startup);
        } else if flags_for(flags, key, class).is_empty() {
            unknown.push(key);
        }
    }
    if unknown.is_empty() && taken_for_startup.is_empty() {
        return None;
    }
    // Dropping a prefix also uncovers the keys that it was right for.
    let needs_flag = |key: &str, class| {
        let given = flags_for(flags, key, class);
        let uncovered = !given.is_empty() && given.iter().all(|flag| to_drop.contains(flag));
        uncovered || unknown.contains(&key) || taken_for_startup.contains(&key)
    };
    let needed = classes.iter().filter(|(key, class)| needs_flag(key, **class));
    Some(Autoscaler {
        workload: pod.workload(),
        flags_to_add: needed.map(|(key, class)| format!("{class}={key}")).collect(),
        flags_to_remove: to_drop,
        unknown: unknown.into_iter().map(Str::from).collect(),
        taken_for_startup: taken_for_startup.into_iter().map(Str::from).collect(),
    })
}

/// The flags that put this key in `class`.
fn flags_for(flags: &[Str], key: &str, class: TaintClass) -> Vec<String> {
    let covers = |(flag, value): (&str, &str)| match (flag.trim_start_matches('-'), class) {
        ("startup-taint-prefix", TaintClass::Startup) => key.starts_with(value),
        ("startup-taint" | "ignore-taint", TaintClass::Startup) | ("status-taint", TaintClass::Status) => key == value,
        _ => false,
    };
    flags.iter().filter(|flag| flag.split_once('=').is_some_and(covers)).map(ToString::to_string).collect()
}
