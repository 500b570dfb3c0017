//! The reports, on saved files.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{fixtures::*, support::Finished, why::gpu_pool};

/// A folder with `cluster.json`.
fn saved(objects: &[Value]) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("cluster.json"), json!({"kind": "List", "items": objects}).to_string()).unwrap();
    folder
}

fn incident() -> TempDir {
    let rest = [
        pod("web-2", "", "web", json!({"nodeSelector": {"pool": "gpu"}})),
        budget("web", json!({"minAvailable": 1})),
        lease(0),
    ];
    saved(&[gpu_pool(), rest.into()].concat())
}

async fn report(folder: &TempDir, line: &str) -> Finished {
    run(folder.path(), line.split(' ').chain(["--from", "cluster.json"])).await
}

#[tokio::test]
async fn status() {
    let folder = incident();
    let ran = report(&folder, "status").await;
    assert_eq!(ran.code, 0);
    insta::assert_snapshot!(ran.out);

    let ran = report(&folder, "status -o json --fail-on error").await;
    let json = ran.json();
    assert_eq!(ran.code, 1);
    assert_eq!(json["findings"][0]["kind"], "deadlock");
    assert_eq!(json["findings"][0]["nodes"], json!(["gpu-2", "gpu-3", "gpu-4"]));
    let taint = json!({"key": "readiness.k8s.io/gpu", "value": "pending", "effect": "NoSchedule", "class": "rule", "owner": "gpu"});
    let node = json!({"name": "gpu-2", "state": "held", "heldBy": ["gpu"], "cordoned": false, "taints": [taint]});
    assert_eq!(json["nodes"][2], node);
    assert_eq!(json["rules"], json!([{"name": "gpu", "selected": 4, "held": 3, "dryRun": false}]));
}

#[tokio::test]
async fn why() {
    let folder = incident();
    insta::assert_snapshot!(report(&folder, "why pod/default/web-2").await.out);
    let json = report(&folder, "why pod/web-2 -o json").await.json();
    assert_eq!((&json["fits"], &json["blockedOnlyByReadiness"]), (&json!([]), &json!(["gpu-2", "gpu-3"])));
    assert_eq!(json["findings"][0]["kind"], "deadlock");
    assert_eq!(report(&folder, "why node/gpu-2 -o json").await.json()["heldBy"], json!(["gpu"]));
    assert_eq!(report(&folder, "why node/gpu-2 --fail-on error").await.code, 1);
    assert_eq!(report(&folder, "why node/cpu-1 --fail-on warning").await.code, 0);
}

#[tokio::test]
async fn preview() {
    let folder = incident();
    fs::write(folder.path().join("stdin"), no_execute(rule("all", "GPUReady")).to_string()).unwrap();
    let ran = report(&folder, "preview -f - --all-fail -o json").await;
    assert_eq!(ran.code, 1, "it deadlocks");
    let rule = &ran.json()["rules"][0];
    assert_eq!(rule["toAdd"].as_array().unwrap().len(), 5);
    assert_eq!(
        rule["evicted"],
        json!([{"pod": "default/web-1", "afterSeconds": 0, "node": "gpu-1", "replacement": "stranded", "strandedBy": "no-open-node"}])
    );
    assert_eq!((&rule["stranded"], &rule["breachedBudgets"]), (&json!(["default/web-1"]), &json!(["default/web"])));
    assert_has(&report(&folder, "preview gpu").await.out, "if enforced now: would change nothing");
}

#[tokio::test]
async fn rules_of_one_file_are_previewed_together() {
    let sets = [reporter("a", "A", &["a"]), reporter("b", "B", &["b"])];
    let folder = saved(&[&sets[..], &[node("n", &[], &[])]].concat());
    fs::write(folder.path().join("stdin"), format!("{}\n---\n{}", rule("a", "A"), rule("b", "B"))).unwrap();
    let json = report(&folder, "preview -f - -o json").await.json();
    let kinds: Vec<_> = json["findings"].as_array().unwrap().iter().map(|finding| &finding["kind"]).collect();
    assert_eq!(kinds, ["deadlock", "deadlock", "holds-most", "holds-most"]);
}

#[tokio::test]
async fn a_preview_has_the_total_of_its_rules_and_budgets_that_were_not_saved_are_unknown() {
    let failing = |name: &str, condition: &str, other: &str| node(name, &[], &[(condition, "False"), (other, "True")]);
    let pods = [pod("web-1", "a", "web", json!({})), pod("web-2", "b", "web", json!({}))];
    let folder = saved(&[&[failing("a", "A", "B"), failing("b", "B", "A"), rule("a", "A")], &pods[..]].concat());
    let rules = format!("{}\n---\n{}", no_execute(rule("a", "A")), no_execute(rule("b", "B")));
    fs::write(folder.path().join("stdin"), rules).unwrap();
    let json = report(&folder, "preview -f - -o json").await.json();
    assert_eq!(json["total"]["stranded"], json!(["default/web-1", "default/web-2"]));
    assert_eq!(json["total"]["workloadsAtZero"], json!([{"kind": "Deployment", "name": "default/web"}]));
    assert_eq!((&json["total"]["breachedBudgets"], &json["rules"][0]["breachedBudgets"]), (&Value::Null, &Value::Null));
    assert_eq!([0, 1].map(|rule| &json["rules"][rule]["needsReplacement"]), [true, false]);
    assert_has(
        &report(&folder, "preview -f -").await.out,
        "All together:\n  Evicts 2 pods. No node fits 2 replacements.",
    );
}

#[tokio::test]
async fn pods_that_the_files_lack_are_null_and_not_none() {
    let folder = saved(&[node("n", &[], &[("A", "False")]), dry_run(no_execute(rule("a", "A")))]);
    let json = report(&folder, "preview a -o json").await.json();
    assert_eq!((&json["rules"][0]["evicted"], &json["rules"][0]["stranded"]), (&Value::Null, &Value::Null));
    assert_has(json["unread"]["pods"].as_str().unwrap(), "hold no pods");
    assert_has(&report(&folder, "why pod/a/b").await.err, "hold no pods");
}

#[tokio::test]
async fn what_cannot_be_done_exits_with_2_and_says_why() {
    let folder = incident();
    fs::write(
        folder.path().join("bad.yaml"),
        with_spec(rule("a", "A"), json!({"enforcementMode": "always"})).to_string(),
    )
    .unwrap();
    fs::write(folder.path().join("none.yaml"), "kind: Service\n").unwrap();
    for (line, message) in [
        ("why svc/web", "write node/NAME"),
        ("why node/gpu1", "did you mean gpu-1?"),
        ("why pod/shop/web-2", "did you mean pod/default/web-2?"),
        ("preview gpus", "did you mean gpu?"),
        ("preview -f bad.yaml", "bad.yaml: line 1:"),
        ("preview -f none.yaml", "holds no NodeReadinessRule"),
        ("preview -f - --from -", "cannot both"),
        ("status --from missing.json", "cannot read missing.json"),
    ] {
        let ran = report(&folder, line).await;
        assert_eq!((ran.code, &*ran.out), (2, ""), "{line}");
        assert_has(&ran.err, message);
    }
    assert_has(&report(&saved(&[rule("a", "A")]), "status").await.err, "hold no nodes");
}

#[tokio::test]
async fn cluster_text_cannot_steer_the_terminal() {
    let gate = rule("a", "A");
    let mut node = held(node("n", &[], &[("A", "May\x1b[2Jbe")]), &[&gate]);
    node["status"]["conditions"][1]["message"] = "\x1b]52;c;eA==\x07".into();
    let folder = saved(&[node, gate]);
    for line in ["status", "why node/n"] {
        let out = report(&folder, line).await.out;
        assert_has(&out, "May\\u{1b}[2Jbe");
        assert!(!out.contains(['\x1b', '\x07']), "{out:?}");
    }
}

#[tokio::test]
async fn why_takes_a_workload_a_namespace_or_the_start_of_a_name() {
    let folder = incident();
    for line in ["why deploy/web", "why web", "why web-2", "why deployment.apps/default/we", "why pod/web-2 -n default"]
    {
        assert_eq!(report(&folder, &format!("{line} -o json")).await.json()["pod"], "default/web-2", "{line}");
    }
    assert_eq!(report(&folder, "why node/c -o json").await.json()["node"], "cpu-1");
    report(&folder, "why node/gpu").await.failed("several nodes start with gpu");
    report(&folder, "why pod/web").await.failed("pod/default/web-1, pod/default/web-2");
}

#[tokio::test]
async fn losing_nodes() {
    let folder = incident();
    let json = report(&folder, "preview --lose pool=gpu -o json").await.json();
    assert_eq!(json["lost"], json!(["gpu-1", "gpu-2", "gpu-3", "gpu-4"]));
    assert_eq!(json["total"]["evicted"][0]["replacement"], "fits");
    let ran = report(&folder, "preview --lose pool").await;
    insta::assert_snapshot!(ran.out);
    report(&folder, "preview --lose pool=tpu").await.failed("no node matches pool=tpu");
}
