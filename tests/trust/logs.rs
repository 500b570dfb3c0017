//! What audit logs prove.

use std::io::Read;

use chrono::Utc;
use nodegate::{
    analysis::trust::{AuditTrail, audit},
    cluster::{LogSummary, read_log},
    model::{Cluster, Node, Rule},
    report::describe_all,
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{hints::owned, support::*, *};

const NODE: &str = "system:node:n";

fn recorded(name: &str) -> String {
    std::fs::read_to_string(case(&format!("audit-plugin-{name}.jsonl"))).unwrap()
}

fn read(cluster: &Cluster, log: &str) -> (Vec<String>, LogSummary) {
    let mut ledger = AuditTrail::new(cluster, &[]);
    let summary = read_log(log.as_bytes(), &mut ledger).unwrap();
    (digest(&describe_all(audit(cluster, &[], &ledger, Utc::now()).findings, Utc::now())), summary)
}

fn alone(log: &str) -> Vec<String> {
    read(&Cluster::default(), log).0
}

/// Accepted writes to the node `n`, a second apart: who, the verb (with `/status` for the subresource), and the body.
fn log(writes: &[(&str, &str, Value)]) -> String {
    let line = |(second, (user, verb, body)): (usize, &(&str, &str, Value))| {
        let (verb, subresource) = verb.split_once('/').unwrap_or((verb, ""));
        let event = json!({
            "verb": verb, "requestURI": "/api/v1/nodes/n", "stageTimestamp": format!("2026-01-01T00:00:{second:02}Z"),
            "user": {"username": user, "groups": if user.ends_with("impostor") { json!([]) } else { json!(["system:nodes"]) }},
            "objectRef": {"resource": "nodes", "name": "n", "subresource": subresource},
            "responseStatus": {"code": 200}, "requestObject": body,
        });
        format!("{event}\n")
    };
    writes.iter().enumerate().map(line).collect()
}

fn set(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"labels": {key: value.into()}}})
}

const PLUGIN_OFF: [&str; 7] = [
    "error node-changed-taints audit-log at-update",
    "error other-node-write audit-log honest",
    "error self-applied-bootstrap audit-log gate-skipper",
    "error self-applied-label audit-log at-register,renamed,via-status,wiped",
    "error self-applied-label audit-log at-update",
    "info dropped-label audit-log gate-skipper",
    "warning rewrote-managed-fields audit-log wiped",
];

#[test]
fn recorded_logs_give_the_expected_findings() {
    assert_eq!(alone(&recorded("off-request")), PLUGIN_OFF);
    assert_eq!(read(&saved_nodes("nodes-plugin-off.json"), &recorded("off-request")).0, PLUGIN_OFF);
    let blind = "info log-without-bodies audit-log";
    assert_eq!(alone(&recorded("off-metadata")), ["error other-node-write audit-log honest", blind]);
    let denials = [
        "warning denied-label audit-log at-register,renamed,via-status,wiped",
        "warning denied-label audit-log at-update",
        "warning denied-other-node-write audit-log honest",
        "warning denied-taints audit-log at-update",
    ];
    assert_eq!(alone(&recorded("on-metadata")), [&[blind][..], &denials].concat());
    let accepted = [PLUGIN_OFF[2], PLUGIN_OFF[5]];
    assert_eq!(alone(&recorded("on-request")), [&accepted[..], &denials, &PLUGIN_OFF[6..]].concat());
}

#[test]
fn every_layout_of_a_log_reads_the_same() {
    let lines = recorded("off-request");
    let events: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let list = |items: &[Value]| json!({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": items});
    for layout in [
        lines.replace('\n', "\r\n\r\n"),
        list(&events).to_string(),
        format!("{:#}", list(&events)),
        events.chunks(4).map(|batch| format!("{}\n", list(batch))).collect(),
        events.iter().map(|event| format!("{event:#}\n")).collect(),
        json!(events).to_string(),
    ] {
        let (findings, summary) = read(&Cluster::default(), &layout);
        assert_eq!((summary.events, summary.unreadable), (21, 0), "{}", &layout[..80]);
        assert_eq!(findings, PLUGIN_OFF);
    }
    let whole = list(&events).to_string();
    let (findings, summary) = read(&Cluster::default(), &whole[..whole.len() - 200]);
    assert_eq!((summary.events, summary.unreadable, findings.len()), (20, 1, 6));
}

#[test]
fn a_damaged_line_costs_only_that_line() {
    let lines = recorded("off-request");
    let (findings, summary) =
        read(&Cluster::default(), &format!("{}{lines}{}", &lines[300..=lines.find('\n').unwrap()], &lines[..700]));
    assert_eq!(findings, PLUGIN_OFF);
    assert_eq!((summary.events, summary.unreadable), (21, 2));
    assert!(summary.first_problem.unwrap().starts_with("line 1 "));
}

#[test]
fn events_may_span_buffers_up_to_the_limit() {
    let lines = recorded("off-request");
    let list = format!(r#"{{"items": [{}]}}"#, lines.repeat(40).trim_end().replace('\n', ","));
    let (findings, summary) = read(&Cluster::default(), &list);
    assert_eq!((findings, summary.events), (PLUGIN_OFF.map(String::from).to_vec(), 21 * 40));
    let endless = |opening: &'static str| opening.as_bytes().chain(std::io::repeat(b'x').take(65 << 20));
    let mut ledger = AuditTrail::new(&Cluster::default(), &[]);
    let summary = read_log(endless("").chain(&b"\n"[..]).chain(lines.as_bytes()), &mut ledger).unwrap();
    assert_eq!((summary.events, summary.first_problem.as_deref()), (21, Some("line 1 is longer than 64 MiB")));
    let error = read_log(endless(r#"{"items": [""#), &mut ledger).unwrap_err();
    assert_eq!(error.to_string(), "an event is larger than 64 MiB");
}

#[test]
fn writes_are_judged_by_what_they_change() {
    let (bare, labelled) = (node("n", &[], &[]), node("n", &[(FIPS, "true")], &[]));
    let carried = owned("n", "kubectl-label", &[(FIPS, "true")]);
    let tainted = merged(bare.clone(), json!({"spec": {"taints": [taint("readiness.k8s.io/cni", "NoSchedule")]}}));
    let openshift = node("n", &[(ROLE, ""), ("node.openshift.io/os_id", "rhcos")], &[]);
    let pointer = format!("/metadata/labels/{}", FIPS.replace('/', "~1"));
    let (joins, crowns) = ((NODE, "create", bare.clone()), (NODE, "patch", set(FIPS, "true")));
    let grants = ("admin", "patch", set(FIPS, "true"));
    let (standing, past) = ("error self-applied-label audit-log n", "warning self-applied-label audit-log n");
    let cases = [
        ("a PUT that adds", vec![joins.clone(), (NODE, "update", labelled.clone())], standing),
        ("a PUT with no past", vec![(NODE, "update", labelled.clone())], ""),
        ("a PUT after an unlogged grant", vec![joins.clone(), (NODE, "update", carried.clone())], ""),
        (
            "a PUT that changes",
            vec![joins.clone(), ("admin", "patch", set(FIPS, "no")), (NODE, "update", carried)],
            standing,
        ),
        (
            "a PUT that drops",
            vec![joins.clone(), grants.clone(), (NODE, "update", bare.clone())],
            "warning dropped-label audit-log n",
        ),
        (
            "a PUT after a blind write",
            vec![joins.clone(), ("admin", "patch", Value::Null), (NODE, "update", labelled.clone())],
            "info log-without-bodies audit-log",
        ),
        (
            "a PUT that sheds a taint",
            vec![(NODE, "create", tainted), ("admin", "patch", set("a", "b")), (NODE, "update", bare)],
            "error node-changed-taints audit-log n",
        ),
        ("a patch that repeats", vec![grants.clone(), crowns.clone()], ""),
        ("vouched for", vec![crowns.clone(), grants], past),
        ("an administrator's PUT vouches for nothing", vec![crowns.clone(), ("admin", "update", labelled)], standing),
        ("removed", vec![crowns.clone(), ("admin", "patch", set(FIPS, Value::Null))], past),
        ("deleted", vec![crowns.clone(), ("admin", "delete", json!({}))], past),
        ("registered again", vec![crowns, joins.clone()], past),
        ("copied", vec![(NODE, "patch", json!([{"op": "copy", "from": "/metadata/name", "path": pointer}]))], standing),
        ("only tested", vec![(NODE, "patch", json!([{"op": "test", "path": pointer, "value": "true"}]))], ""),
        (
            "the whole map",
            vec![joins, (NODE, "patch", json!([{"op": "add", "path": "/metadata/labels", "value": {FIPS: "1"}}]))],
            standing,
        ),
        (
            "one taint",
            vec![(NODE, "patch", json!([{"op": "remove", "path": "/spec/taints/0"}]))],
            "error node-changed-taints audit-log n",
        ),
        (
            "a reporter",
            vec![("reporter", "patch/status", set(FIPS, "true"))],
            "warning status-applied-label audit-log n",
        ),
        ("a name without the group", vec![("system:node:impostor", "patch", set(FIPS, "true"))], ""),
        ("OpenShift", vec![(NODE, "create", openshift)], "info platform-label audit-log n"),
    ];
    for (name, writes, expected) in cases {
        assert_eq!(alone(&log(&writes)).join("; "), expected, "{name}");
    }
}

#[test]
fn the_log_overrules_a_hint_unless_it_is_out_of_date() {
    let with = |manager, created: &str, written: &str| {
        let mut node = owned("n", manager, &[(FIPS, "true")]);
        node["metadata"]["creationTimestamp"] = format!("{created}-01-01T00:00:00Z").into();
        node["metadata"]["managedFields"][0]["time"] = format!("{written}-01-01T00:00:00Z").into();
        let mut cluster = Cluster::default();
        load::<Node>(&mut cluster, [node]);
        cluster
    };
    for (cluster, user, expected) in [
        (with("kubectl-label", "2025", "2026"), NODE, "error self-applied-label audit-log n"),
        (with("k3s", "2025", "2027"), "admin", ""),
        (with("kubelet", "2025", "2026"), "admin", ""),
        (with("kubelet", "2025", "2027"), "admin", "error self-applied-label managed-fields n"),
        (with("nodegate-vouch", "2025", "2027"), NODE, "warning self-applied-label audit-log n"),
        (with("k3s", "2027", "2027"), "admin", "info unknown-writer none n"),
    ] {
        assert_eq!(read(&cluster, &log(&[(user, "patch", set(FIPS, "true"))])).0.join("; "), expected);
    }
}

#[test]
fn dropping_a_label_that_a_rule_selects_on_is_a_warning() {
    let mut cluster = Cluster::default();
    load::<Rule>(&mut cluster, [rule("gpu", &[("Gpu", "True")], &[("pool", "gpu")])]);
    let writes = [(NODE, "create", node("n", &[("pool", "gpu")], &[])), (NODE, "update", node("n", &[], &[]))];
    assert_eq!(read(&cluster, &log(&writes)).0, ["warning dropped-label audit-log n"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(7), ..Default::default() })]

    #[test]
    fn the_order_of_events_does_not_matter(lines in Just(recorded("off-request").lines().map(String::from).collect::<Vec<_>>()).prop_shuffle()) {
        prop_assert_eq!(alone(&lines.join("\n")), PLUGIN_OFF);
    }

    #[test]
    fn a_log_cut_anywhere_keeps_its_whole_lines(cut in 2000..23_000usize) {
        let text = recorded("off-request");
        let (_, summary) = read(&Cluster::default(), &text[..cut]);
        let whole = text[..=cut].matches('\n').count() as u64;
        prop_assert_eq!(summary.events, whole);
    }
}
