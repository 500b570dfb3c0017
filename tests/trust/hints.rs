//! What managedFields shows, and what depends on a label.

use chrono::Utc;
use nodegate::{
    analysis::trust::{self, flags},
    model::{Cluster, Node, Pod, Rule, Severity, Time},
    report::{FindingReport, LabelReport, Remark, describe_all},
};
use serde_json::{Value, json};

use crate::{support::*, *};

/// A node on which `manager` owns all the given labels. `manager/status` writes through the subresource.
pub fn owned(name: &str, manager: &str, labels: &[(&str, &str)]) -> Value {
    let (manager, subresource) = manager.split_once('/').map_or((manager, None), |(name, sub)| (name, Some(sub)));
    let keys: Value = labels.iter().map(|(key, _)| (format!("f:{key}"), json!({}))).collect();
    let entry = json!({"manager": manager, "subresource": subresource, "fieldsV1": {"f:metadata": {"f:labels": keys}}});
    merged(node(name, labels, &[]), json!({"metadata": {"managedFields": [entry]}}))
}

fn cluster_of(nodes: impl IntoIterator<Item = Value>) -> Cluster {
    let mut cluster = Cluster::default();
    load::<Node>(&mut cluster, nodes);
    cluster
}

fn findings(cluster: &Cluster, trusted_prefixes: &[String], now: Time) -> Vec<FindingReport> {
    describe_all(trust::findings(cluster, trusted_prefixes, now), now)
}

fn labels(cluster: &Cluster, trusted_prefixes: &[String]) -> Vec<LabelReport> {
    trust::labels(cluster, trusted_prefixes).into_iter().map(LabelReport::from).collect()
}

fn lines(remarks: &[Remark]) -> String {
    remarks.iter().map(|remark| format!("{}: {}\n", remark.label, remark.text)).collect()
}

#[test]
fn recorded_dumps_give_the_expected_findings() {
    let of = |name| digest(&findings(&saved_nodes(name), &[], Utc::now()));
    assert_eq!(
        of("nodes-plugin-off.json"),
        [
            "error self-applied-bootstrap managed-fields gate-skipper",
            "error self-applied-label managed-fields at-register,via-status",
            "error self-applied-label managed-fields at-update",
            "info unknown-writer none wiped",
        ]
    );
    assert_eq!(of("nodes-plugin-on.json"), ["error self-applied-bootstrap managed-fields gate-skipper"]);
}

#[test]
fn each_kind_of_writer_gets_its_verdict() {
    let openshift = ("node.openshift.io/os_id", "rhcos");
    let trusted = ["corp.example/".to_owned(), String::new()];
    for (manager, labels, expected) in [
        ("kubelet", &[(FIPS, "true")][..], "error self-applied-label managed-fields n"),
        ("kubelet.exe", &[(FIPS, "true")], "error self-applied-label managed-fields n"),
        ("kubelet/status", &[(ROLE, "")], "error self-applied-label managed-fields n"),
        ("kubelet", &[("corp.example/pci", "yes")], "error self-applied-label managed-fields n"),
        ("reporter/status", &[(FIPS, "true")], "warning status-applied-label managed-fields n"),
        ("kubelet", &[(ROLE, ""), openshift], "info platform-label managed-fields n"),
        ("kubelet/status", &[(ROLE, ""), openshift], "error self-applied-label managed-fields n"),
        ("kubelet", &[(FIPS, "true"), openshift], "error self-applied-label managed-fields n"),
        ("k3s", &[(ROLE, "true")], "info unknown-writer none n"),
        ("Go-http-client", &[(ROLE, "")], "info unknown-writer none n"),
        ("ancient-changes", &[(ROLE, "")], "info unknown-writer none n"),
        ("kubeadm", &[(ROLE, "")], ""),
        ("kubectl-label", &[("kubernetes.io/role", "agent")], ""),
        ("aws-cloud-controller-manager", &[("k8s.io/cloud-provider-aws", "0f")], ""),
        ("kubelet", &[("cloud.google.com/gke-nodepool", "a"), ("node.kubernetes.io/instance-type", "b")], ""),
    ] {
        let cluster = cluster_of([owned("n", manager, labels)]);
        assert_eq!(digest(&findings(&cluster, &trusted, Utc::now())).concat(), expected, "{manager} {labels:?}");
        let flagged = expected.starts_with(['e', 'w']).then_some(labels[0].0);
        assert_eq!(flags(&cluster.nodes["n"], &trusted), Vec::from_iter(flagged), "{manager} {labels:?}");
    }
}

#[test]
fn only_a_dump_without_managed_fields_is_told_how_to_get_them() {
    let mut cluster = cluster_of([node("n", &[(ROLE, "")], &[])]);
    assert_eq!(findings(&cluster, &[], Utc::now())[0].fix, None);
    cluster.saved_at = Some(Utc::now());
    let [finding] = &findings(&cluster, &[], Utc::now())[..] else { panic!("expected one finding") };
    assert_eq!(finding.severity, Severity::Info);
    assert!(finding.fix.as_ref().unwrap().ends_with("--show-managed-fields"));
}

#[test]
fn a_label_reports_its_dependants_and_the_pods_that_it_placed() {
    let mut cluster = cluster_of([
        owned("edge-7", "kubelet", &[(FIPS, "true"), ("pool", "edge")]),
        owned("vault-1", "kubectl-label", &[(FIPS, "true")]),
    ]);
    let term = |key| json!({"matchExpressions": [{"key": key, "operator": "Exists"}]});
    let affinity = |affinity| json!({"spec": {"affinity": {"nodeAffinity": affinity}}});
    let selecting = json!({"spec": {"nodeSelector": {FIPS: "true"}}});
    let either =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term(FIPS), term("pool")]}});
    let wish = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 80, "preference": term(FIPS)}]});
    let pods = [
        merged(pod("pay-1", "edge-7", "pay"), selecting.clone()),
        merged(pod("pay-2", "vault-1", "pay"), selecting.clone()),
        merged(merged(pod("done", "edge-7", "old"), selecting), json!({"status": {"phase": "Succeeded"}})),
        merged(pod("either-1", "edge-7", "either"), affinity(either)),
        merged(pod("web-1", "edge-7", "web"), affinity(wish)),
    ];
    assert!(lines(&labels(&cluster, &[])[0].remarks).contains("unknown for rules and pods, which were not read"));
    load::<Pod>(&mut cluster, pods);
    load::<Rule>(&mut cluster, [rule("cni", &[("Cni", "True")], &[("pool", "edge"), ("rack", "9")])]);

    let [fips, pool, rack] = &labels(&cluster, &[])[..] else { panic!("expected three labels") };
    assert_eq!((fips.severity, fips.nodes, &*fips.flagged), (Some(Severity::Error), 2, &["edge-7".into()][..]));
    assert_eq!((&*fips.writers, &*fips.dependants), ("kubelet, kubectl-label", "3 workloads"));
    assert_eq!(
        lines(&fips.remarks).replace(FIPS, "FIPS"),
        "guard: protected: with NodeRestriction on, a node cannot set or drop it
values: \"true\" on 2 nodes
flagged: edge-7
set by: manager kubelet, on edge-7
: manager kubectl-label, on vault-1
evidence: managedFields: a hint, since a writer picks its own name; an audit log is proof
used by: deploy/either in default requires FIPS
: deploy/pay in default requires FIPS=true
: deploy/web in default prefers FIPS (weight 80)
pods: 1 pod there only because of it: default/pay-1
pods: 1 pod drawn there by it: default/web-1
"
    );
    assert_eq!(fips.fix, Some(format!("kubectl label node/edge-7 {FIPS}-")));
    assert_eq!((pool.protected, pool.severity, &*pool.dependants), (false, None, "1 workload, 1 rule"));
    assert!(lines(&pool.remarks).contains("a node may set or drop it itself, and so leave a rule's gate"));
    assert!(lines(&rack.remarks).contains("no node carries it"));
}

#[test]
fn a_self_applied_bootstrap_names_the_rule_that_it_skips() {
    let mut cluster = saved_nodes("nodes-plugin-on.json");
    let once = json!({"spec": {"enforcementMode": "bootstrap-only"}});
    load::<Rule>(&mut cluster, [merged(rule("network", &[("Net", "True")], &[]), once)]);
    let finding = &findings(&cluster, &[], Utc::now())[0];
    assert_eq!(finding.rule.as_deref(), Some("network"));
    assert_eq!(finding.fix, Some(format!("kubectl annotate node/gate-skipper {BOOTSTRAP}-")));
    assert_eq!(labels(&cluster, &[])[0].key, BOOTSTRAP);
}

#[test]
fn a_fleet_is_one_finding_with_a_fix_that_is_safe_to_paste() {
    let names = (0..30).map(|n| format!("n{n}")).chain(["a; rm x".to_owned()]);
    let cluster = cluster_of(names.map(|name| owned(&name, "kubelet", &[(FIPS, "true")])));
    let [finding] = &findings(&cluster, &[], Utc::now())[..] else { panic!("expected one finding") };
    assert_eq!(finding.message, format!("31 nodes gave themselves {FIPS}=true"));
    let fix = finding.fix.as_ref().unwrap();
    assert!(fix.starts_with("kubectl label 'node/a; rm x' node/n0 ") && fix.contains("\n# and 11 more"), "{fix}");
}

#[test]
fn a_label_that_talos_would_put_back_says_so() {
    for (list, expected) in [(json!([FIPS]), true), (json!(["other"]), false)] {
        let annotated = json!({"metadata": {"annotations": {"talos.dev/owned-labels": list.to_string()}}});
        let cluster = cluster_of([merged(owned("n", "kubelet", &[(FIPS, "true")]), annotated)]);
        assert_eq!(lines(&findings(&cluster, &[], Utc::now())[0].details).contains("will put it back"), expected);
    }
}
