use serde_json::{Value, from_value, json};

use super::*;
use crate::model::{Change, Defect};

fn rule(uid: &str) -> Rule {
    let need = |kind| json!({"type": kind, "requiredStatus": "True"});
    let spec = json!({
        "conditions": [need("A"), need("B")], "enforcementMode": "bootstrap-only", "nodeSelector": {},
        "taint": {"key": "readiness.k8s.io/r", "effect": "NoSchedule"},
    });
    let metadata =
        json!({"name": "r", "uid": uid, "resourceVersion": uid, "creationTimestamp": "2026-01-01T00:00:00Z"});
    from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn node(name: &str, created: &str, taints: Value) -> Node {
    let condition = json!({"type": "A", "status": "True", "lastTransitionTime": "2026-01-01T00:01:20Z"});
    let metadata = json!({"name": name, "creationTimestamp": created});
    from_value(json!({"metadata": metadata, "spec": {"taints": taints}, "status": {"conditions": [condition]}}))
        .unwrap()
}

fn lines(metrics: &Metrics) -> Vec<String> {
    metrics.page("2026-01-01T00:11:00Z".parse().unwrap()).text().lines().map(String::from).collect()
}

#[test]
fn work_and_fleet_are_counted_and_go_with_the_rule() {
    let taint = json!({"key": "readiness.k8s.io/r", "effect": "NoSchedule", "timeAdded": "2026-01-01T00:01:00Z"});
    let new = node("new", "2026-01-01T00:01:00Z", json!([taint]));
    let old = node("old", "2025-01-01T00:00:00Z", json!([]));
    let mut cluster = Cluster::default();
    cluster.load(vec![new.clone(), old.clone()]);
    cluster.load(vec![rule("1")]);
    let store = Store::new(cluster);
    let (metrics, first) = (Metrics::new(store.clone(), true), rule("1"));
    assert!(!lines(&metrics).iter().any(|line| line.contains("rules_total")), "a standby leaves it out");

    metrics.leading(true);
    metrics.evaluated(&first, &new, Duration::from_millis(20));
    metrics.taint_changed(&first, &new, Operation::Remove);
    metrics.bootstrap_completed(&first, &new);
    metrics.bootstrap_completed(&first, &old);
    metrics.failed(&first, Some(Operation::Add));
    metrics.spared(&first, 3);
    let page = lines(&metrics);
    for expected in [
        "node_readiness_rules_total 1",
        r#"node_readiness_rule_nodes{rule="r",state="held"} 1"#,
        r#"node_readiness_rule_nodes{rule="r",state="released"} 1"#,
        r#"node_readiness_blocked_nodes{rule="r",condition="A"} 0"#,
        r#"node_readiness_blocked_nodes{rule="r",condition="B"} 1"#,
        r#"node_readiness_nodes_by_state{rule="r",state="bootstrapping"} 1"#,
        r#"node_readiness_nodes_by_state{rule="r",state="not_ready"} 0"#,
        r#"node_readiness_taint_operations_total{rule="r",operation="remove"} 1"#,
        r#"node_readiness_failures_total{rule="r",reason="AddTaintError"} 1"#,
        r#"node_readiness_condition_failures_total{rule="r",condition="B"} 1"#,
        r#"node_readiness_evaluation_duration_seconds_bucket{rule="r",le="0.01"} 0"#,
        r#"node_readiness_evaluation_duration_seconds_bucket{rule="r",le="0.025"} 1"#,
        r#"node_readiness_reconciliation_latency_seconds_count{rule="r",operation="remove_taint"} 1"#,
        r#"node_readiness_enforcement_latency_seconds_count{rule="r",operation="remove"} 1"#,
        r#"node_readiness_enforcement_latency_seconds_bucket{rule="r",operation="add",le="300"} 0"#,
        r#"node_readiness_bootstrap_completed_total{rule="r"} 2"#,
        r#"node_readiness_bootstrap_duration_seconds_sum{rule="r"} 20"#,
        r#"nodegate_longest_hold_seconds{rule="r"} 600"#,
        r#"nodegate_spared_nodes{rule="r"} 3"#,
    ] {
        assert!(page.iter().any(|line| line == expected), "{expected} is not in {page:#?}");
    }
    let alerts = include_str!("../../../docs/alerts.yaml").lines().filter(|line| line.contains("expr:"));
    for word in alerts.flat_map(|line| line.split(|c: char| !c.is_ascii_lowercase() && c != '_')) {
        assert!(!word.contains('_') || page.iter().any(|line| line.starts_with(word)), "an alert reads {word}");
    }

    store.apply(Change::Listed(vec![rule("2")]));
    metrics.bootstrap_completed(&first, &new);
    assert!(lines(&metrics).contains(&r#"node_readiness_bootstrap_completed_total{rule="r"} 0"#.into()));
    store.apply(Change::<Rule>::Listed(vec![]));
    assert!(!lines(&metrics).iter().any(|line| line.contains("rule=")));
}

#[test]
fn every_replica_counts_rules_and_the_nodes_that_they_select() {
    let named = |name: &str| Rule { name: name.into(), ..rule(name) };
    let mut trial = named("trial");
    trial.spec.dry_run = true;
    let malformed = Rule { defect: Some(Defect::Selector(String::new())), ..named("malformed") };
    let mut cluster = Cluster::default();
    cluster.load(vec![node("a", "2026-01-01T00:00:00Z", json!([]))]);
    cluster.load(vec![named("live"), trial, malformed, Rule { deleting: true, ..named("leaving") }]);
    let mut page = lines(&Metrics::new(Store::new(cluster), false));
    page.retain(|line| line.starts_with("node_readiness_rules") || line.starts_with("node_readiness_rule_matched"));
    let expected = [
        r#"node_readiness_rules{enforcement_mode="bootstrap-only",dry_run="false"} 2"#,
        r#"node_readiness_rules{enforcement_mode="bootstrap-only",dry_run="true"} 1"#,
        r#"node_readiness_rule_matched_nodes{rule="leaving"} 1"#,
        r#"node_readiness_rule_matched_nodes{rule="live"} 1"#,
        r#"node_readiness_rule_matched_nodes{rule="trial"} 1"#,
    ];
    assert_eq!(page, expected);
}

#[test]
fn nothing_is_said_of_a_fleet_that_was_never_listed() {
    let metrics = Metrics::new(Store::default(), true);
    metrics.leading(true);
    let page = lines(&metrics);
    assert!(page.contains(&r#"nodegate_watch_up{resource="nodes"} 0"#.into()));
    assert!(!page.iter().any(|line| line.contains("rules_total")));
}
