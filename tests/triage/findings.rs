use chrono::TimeDelta;
use nodegate::{
    analysis,
    model::{Change, Event, Feed, Kind, Lease, Node},
};
use serde_json::{Value, json};

use crate::{fixtures::*, support::merged};

fn cni() -> Value {
    rule("cni", "CNIReady")
}

fn passing(name: &str) -> Value {
    node(name, &[("image", "v1")], &[("CNIReady", "True")])
}

fn failing(name: &str) -> Value {
    node(name, &[("image", "v2")], &[("CNIReady", "False")])
}

/// Sets the times of CNIReady, in minutes ago.
fn timed(mut node: Value, transition: i64, heartbeat: i64) -> Value {
    node["status"]["conditions"][1]["lastTransitionTime"] = ago(transition).into();
    node["status"]["conditions"][1]["lastHeartbeatTime"] = ago(heartbeat).into();
    node
}

#[test]
fn a_healthy_cluster_has_none_even_while_a_node_joins() {
    let joining = merged(held(node("new", &[], &[]), &[&cni()]), json!({"metadata": {"creationTimestamp": ago(2)}}));
    assert_eq!(findings(&[cni(), reporter("r", "CNIReady", &["cni"]), passing("a"), joining]), []);
}

#[test]
fn stuck_nodes_are_grouped_with_what_sets_them_apart() {
    let mut objects = vec![cni(), passing("a"), passing("b"), passing("c")];
    objects.extend(["x", "y"].map(|name| held(failing(name), &[&cni()])));
    objects.push(timed(held(failing("z"), &[&cni()]), 2, 0));
    let found = findings(&objects);
    assert_eq!(brief(&found), ["error stuck cni x,y", "warning failing cni z"]);
    assert_eq!(found[0].message, "CNIReady is False; image=v2 on 2 of 2 held, 0 of 3 others");
    assert_eq!(found[0].since.unwrap().age(now()), "~2h");
}

#[test]
fn a_taint_with_its_time_gives_no_estimate() {
    let taint = merged(cni()["spec"]["taint"].clone(), json!({"timeAdded": ago(42)}));
    assert_eq!(findings(&[cni(), tainted(failing("x"), json!([taint]))])[0].since.unwrap().age(now()), "42m");
}

#[test]
fn an_unreported_condition_names_what_the_nodes_do_report() {
    let typo = rule("cni", "CniReady");
    let found = findings(&[typo.clone(), held(passing("a"), &[&typo])]);
    assert_eq!(brief(&found), ["error unreported-condition cni a"]);
    assert_eq!(found[0].message, "no selected node reports CniReady; 1 of 1 report CNIReady");
    assert_eq!(found[0].fix.as_deref(), Some(r#"- {type: "CNIReady", requiredStatus: "True"}"#));

    let found = findings(&[dry_run(cni()), node("a", &[], &[("CNINotReady", "False")])]);
    assert_eq!(brief(&found), ["warning unreported-condition cni a"]);
    assert_has(&found[0].message, "opposite");
    assert_eq!(found[0].fix.as_deref(), Some(r#"- {type: "CNINotReady", requiredStatus: "False"}"#));
}

#[test]
fn a_default_status_that_makes_a_typo_pass() {
    let needing = |kind| {
        with_spec(cni(), json!({"conditions": [{"type": kind, "requiredStatus": "True", "defaultStatus": "True"}]}))
    };
    let found = findings(&[needing("CNIRaedy"), failing("a")]);
    assert_eq!(brief(&found), ["warning unreported-condition cni a"]);
    assert_has(&found[0].message, "guards nothing");
    assert_eq!(brief(&findings(&[needing("MaintenanceOver"), failing("a")])), ["info unreported-condition cni a"]);
}

#[test]
fn rules_that_cannot_work() {
    let selecting = |selector| with_spec(cni(), json!({"nodeSelector": selector}));
    let found = findings(&[selecting(json!({"matchLabels": {"image": "v3"}})), passing("a")]);
    assert_eq!(brief(&found), ["warning empty-selector cni"]);
    assert_has(&text(&found[0].details), "its values are v1");
    let found = findings(&[selecting(json!({"matchLabels": {"imgae": "v1"}})), passing("a")]);
    assert_has(&text(&found[0].details), "some have image");

    let malformed = selecting(json!({"matchExpressions": [{"key": "a", "operator": "Is"}]}));
    assert_eq!(brief(&findings(&[malformed, passing("a")])), ["error broken-rule cni"]);
    let braked = annotated(cni(), "nodegate/hold-after", "soon");
    assert_eq!(brief(&findings(&[braked, passing("a")])), ["error malformed-brake cni"]);
}

#[test]
fn a_tripped_brake_names_the_nodes_left_open() {
    let found = findings(&[annotated(cni(), "nodegate/max-held", "1"), held(failing("a"), &[&cni()]), failing("b")]);
    assert_eq!(brief(&found), ["error stuck cni a", "warning brake-tripped cni b"]);
    assert_has(found[1].fix.as_ref().unwrap(), "max-held=2");
}

#[test]
fn a_stopped_heartbeat_is_stale_but_a_reporter_that_writes_once_is_not() {
    let stale = |rule: Value, times: &[(i64, i64)]| {
        let nodes = times.iter().enumerate().map(|(i, it)| timed(passing(&format!("n{i}")), it.0, it.1));
        let found = findings(&nodes.chain([rule]).collect::<Vec<_>>());
        brief(&found).into_iter().find(|line| line.contains("stale"))
    };
    assert_eq!(stale(cni(), &[(600, 1), (600, 60)]).unwrap(), "warning stale cni n1");
    assert_eq!(stale(cni(), &[(600, 60), (600, 60)]).unwrap(), "warning stale cni n0,n1");
    assert_eq!(stale(cni(), &[(600, 1), (600, 1), (600, 600)]).unwrap(), "warning stale cni n2");
    assert_eq!(stale(cni(), &[(600, 600), (60, 60), (1, 1)]), None);
    assert_eq!(stale(cni(), &[(600, 600), (600, 600), (600, 300)]), None, "one of them was restarted");
    assert_eq!(
        stale(annotated(cni(), "nodegate/stale-after", "5m"), &[(6, 6), (1, 1)]).unwrap(),
        "warning stale cni n0"
    );
}

#[test]
fn flapping_shows_while_it_lasts() {
    let mut cluster = cluster(&[cni(), passing("a"), passing("b")]);
    for (seconds, node) in [(40, failing("a")), (30, passing("a")), (20, failing("a")), (10, passing("a"))] {
        cluster.apply(Event::new(now() - TimeDelta::seconds(seconds), Change::<Node>::Put(parse(&node))));
    }
    assert_eq!(brief(&worded(analysis::findings(&cluster, now()))), ["warning flapping cni a"]);
    assert!(
        analysis::findings(&cluster, now() + TimeDelta::minutes(11)).iter().all(|it| it.kind().name() != "flapping")
    );
}

#[test]
fn orphan_taints_say_why_nothing_lifts_them() {
    let other_pool = with_spec(cni(), json!({"nodeSelector": {"matchLabels": {"image": "v1"}}}));
    for (rule, reason) in [
        (Value::Null, "no rule has that taint"),
        (dry_run(cni()), "rule cni is a dry run"),
        (other_pool, "rule cni selects only image=v1"),
        (no_execute(cni()), "with the effect NoExecute"),
    ] {
        let found = findings(&[rule, held(node("a", &[], &[("CNIReady", "True")]), &[&cni()]), passing("b")]);
        assert_eq!(brief(&found), ["warning orphan-taint - a"]);
        assert_has(&found[0].message, reason);
        assert_eq!(found[0].fix.as_deref(), Some("kubectl taint nodes a readiness.k8s.io/cni:NoSchedule-"));
    }
}

#[test]
fn no_taint_is_called_an_orphan_while_rules_are_unread() {
    let mut cluster = cluster(&[held(passing("a"), &[&cni()])]);
    *cluster.feed_mut(Kind::Rules) = Feed::default();
    assert_eq!(analysis::findings(&cluster, now()), []);
}

#[test]
fn rules_that_nobody_enforces() {
    let with_leases = |leases: &[Value], objects: &[Value]| {
        let mut cluster = cluster(objects);
        cluster.load::<Lease>(leases.iter().map(parse).collect());
        brief(&worded(analysis::findings(&cluster, now())))
    };
    let tended = merged(cni(), json!({"metadata": {"finalizers": [nodegate::model::FINALIZER]}}));
    assert_eq!(with_leases(&[], &[cni(), passing("a")]), ["warning not-enforced cni"]);
    assert_eq!(with_leases(&[lease(5)], &[tended.clone(), passing("a")]), ["warning not-enforced cni"]);
    assert!(with_leases(&[], &[tended.clone(), passing("a")]).is_empty(), "its controller may be out of sight");
    assert!(with_leases(&[], &[dry_run(cni()), passing("a")]).is_empty());
    let behind = [tended.clone(), held(passing("a"), &[&cni()]), failing("b")];
    assert_eq!(with_leases(&[], &behind), ["error not-enforced cni a,b"]);
    assert_eq!(with_leases(&[lease(0)], &behind), ["error not-enforced cni a,b"]);
    assert!(with_leases(&[lease(0)], &[tended, timed(failing("b"), 0, 0)]).is_empty(), "it has only just failed");
}

#[test]
fn rules_that_share_a_taint_on_the_same_nodes() {
    let twin = merged(
        cni(),
        json!({"metadata": {"name": "twin"}, "spec": {"nodeSelector": {"matchLabels": {"image": "v1"}}}}),
    );
    let elsewhere = node("b", &[], &[("CNIReady", "True")]);
    assert_eq!(brief(&findings(&[cni(), twin.clone(), passing("a"), elsewhere])), ["warning shared-taint - a"]);
    let live = cluster(&[cni(), passing("a")]);
    assert_eq!(brief(&worded(analysis::rule_findings(&live, &parse(&twin), now()))), ["warning shared-taint twin a"]);
    assert_eq!(analysis::rule_findings(&live, &parse(&cni()), now()), [], "a rule takes its namesake's place");
}

#[test]
fn an_autoscaler_is_told_the_class_of_each_key() {
    const STARTUP: &str = "--startup-taint=readiness.k8s.io/boot";
    const STATUS: &str = "--status-taint=readiness.k8s.io/cni";
    const PREFIX: &str = "--startup-taint-prefix=readiness.k8s.io/";
    let boot = with_spec(rule("boot", "Ready"), json!({"enforcementMode": "bootstrap-only"}));
    for (flags, fix, remove) in [
        (json!(["--v=4"]), &[STARTUP, STATUS][..], None),
        (json!([STARTUP, STATUS]), &[], None),
        (json!(["--ignore-taint", "readiness.k8s.io/boot", "--status-taint", "readiness.k8s.io/cni"]), &[], None),
        (json!([format!("--startup-taint-prefix='readiness.k8s.io/b' {STATUS}")]), &[], None),
        (json!(["--status-taint=readiness.k8s.io/boot", STATUS]), &[STARTUP], None),
        (
            json!([STARTUP, "--startup-taint=readiness.k8s.io/cni"]),
            &[STATUS],
            Some("--startup-taint=readiness.k8s.io/cni"),
        ),
        (json!([PREFIX]), &[STARTUP, STATUS], Some(PREFIX)),
        (json!([PREFIX, STARTUP, STATUS]), &[STATUS], Some(PREFIX)),
    ] {
        let container = json!({"image": "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0", "args": flags});
        let autoscaler = pod("ca", "a", "cluster-autoscaler", json!({"containers": [container]}));
        let found = findings(&[cni(), boot.clone(), passing("a"), autoscaler]);
        let expected = if fix.is_empty() { vec![] } else { vec!["warning autoscaler -"] };
        assert_eq!(brief(&found), expected, "{flags}");
        for finding in &found {
            assert_eq!(finding.fix, Some(fix.join("\n")), "{flags}");
            let dropped = finding.details.iter().find(|remark| remark.label == "remove");
            assert_eq!(dropped.map(|remark| remark.text.as_str()), remove, "{flags}");
        }
    }
}

#[test]
fn a_fix_keeps_odd_names_as_single_words() {
    let found =
        findings(&[tainted(passing("a; b"), json!([{"key": "readiness.k8s.io/$(x)\n'", "effect": "NoSchedule"}]))]);
    let words = shlex::split(found[0].fix.as_ref().unwrap()).unwrap();
    assert_eq!(words, ["kubectl", "taint", "nodes", "a; b", "readiness.k8s.io/$(x)\\n':NoSchedule-"]);
}

#[test]
fn a_node_that_joins_may_wait_for_its_label_or_its_reporter() {
    let gpu = with_spec(rule("gpu", "GPUReady"), json!({"nodeSelector": {"matchLabels": {"pool": "gpu"}}}));
    let ready = node("old", &[("pool", "gpu"), ("found", "true")], &[("GPUReady", "True")]);
    let choosy = merged(
        reporter("r", "GPUReady", &["gpu"]),
        json!({"spec": {"template": {"spec": {"nodeSelector": {"found": "true"}}}}}),
    );
    for (labels, others, kind) in [
        (&[][..], vec![ready.clone()], "orphan-taint"),
        (&[("pool", "gpu")], vec![ready, choosy], "deadlock"),
        (&[("pool", "gpu")], vec![passing("old")], "unreported-condition"),
    ] {
        let kinds = |minutes| {
            let new = merged(
                held(node("new", labels, &[]), &[&gpu]),
                json!({"metadata": {"creationTimestamp": ago(minutes)}}),
            );
            findings(&[&[gpu.clone(), new], &others[..]].concat()).iter().map(|it| it.kind().name()).collect::<Vec<_>>()
        };
        assert_eq!((kinds(1), kinds(20)), (vec![], vec![kind]));
    }
}

#[test]
fn a_refused_write_a_dead_kubelet_and_a_misspelt_brake_are_named() {
    let failure = json!({"nodeName": "a", "message": "denied by policy", "lastEvaluationTime": ago(0)});
    let refused =
        findings(&[merged(cni(), json!({"status": {"failedNodes": [failure]}})), held(passing("a"), &[&cni()])]);
    assert_eq!(brief(&refused), ["error write-failed cni a"]);
    assert_has(&refused[0].message, "denied by policy");

    let dead = held(node("x", &[], &[("Ready", "Unknown"), ("CNIReady", "False")]), &[&cni()]);
    assert_has(&findings(&[cni(), passing("a"), dead])[0].message, "the kubelet has stopped reporting");
    assert_has(
        &findings(&[annotated(cni(), "nodegate/max_held", "1"), passing("a")])[0].message,
        "write nodegate/max-held",
    );
}

#[test]
fn identity_does_not_rest_on_how_many_nodes_a_finding_has() {
    let id_of_unknown = |unknown: usize| {
        let status = |i| if i < unknown { "Unknown" } else { "False" };
        let nodes = (0..3).map(|i| held(node(&format!("n{i}"), &[], &[("CNIReady", status(i))]), &[&cni()]));
        let found = findings(&nodes.chain([cni()]).collect::<Vec<_>>());
        assert_ne!(found[0].id(), found[1].id());
        found.iter().find(|finding| finding.message == "CNIReady is Unknown").unwrap().id()
    };
    assert_eq!(id_of_unknown(1), id_of_unknown(2));
}

#[test]
fn json_carries_the_facts() {
    let found = json!(findings(&[cni(), passing("a"), held(failing("x"), &[&cni()])]));
    assert_eq!(found[0]["kind"], "stuck");
    assert_eq!(found[0]["facts"]["unmet"], json!([{"condition": "CNIReady", "reading": "False"}]));
    assert_eq!(found[0]["facts"]["examples"][0]["reporter"], json!({"node": "x", "state": "not-found"}));
}
