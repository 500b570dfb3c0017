//! What the CRD admits. Upstream's CRD, at e5ff8d1, gives each of these verdicts too.

use serde_json::{Value, json};

use crate::support::{ControlPlane, Json, RULES, merged, rule};

fn base(name: &str) -> Value {
    rule(name, &[("A", "True"), ("B", "False")], &[("pool", "gpu")])
}

fn needs(count: usize) -> Value {
    (0..count).map(|n| json!({"type": format!("C{n}"), "requiredStatus": "True"})).collect()
}

fn need(kind: &str, required: impl Into<Value>) -> Value {
    json!({"type": kind, "requiredStatus": required.into()})
}

/// Patches to the spec of [`base`], and whether the result may be created.
fn creations() -> Vec<(Value, bool)> {
    let key = |name: &str| json!({"taint": {"key": format!("readiness.k8s.io/{name}")}});
    let expression = |entry| json!({"nodeSelector": {"matchExpressions": [entry]}});
    vec![
        (json!({}), true),
        (Value::Null, false),
        (json!({"conditions": null}), false),
        (json!({"conditions": needs(0)}), false),
        (json!({"conditions": needs(32)}), true),
        (json!({"conditions": needs(33)}), false),
        (json!({"conditions": [need("A", "True"), need("A", "False")]}), false),
        (json!({"conditions": [need("", "True")]}), false),
        (json!({"conditions": [need(&"x".repeat(316), "Unknown")]}), true),
        (json!({"conditions": [need(&"x".repeat(317), "True")]}), false),
        (json!({"conditions": [need("any text at all", "True")]}), true),
        (json!({"conditions": [need("A", "true")]}), false),
        (json!({"conditions": [need("A", true)]}), false),
        (json!({"conditions": [{"type": "A"}]}), false),
        (json!({"conditions": [{"type": "A", "requiredStatus": "True", "defaultStatus": "False"}]}), true),
        (json!({"conditions": [{"type": "A", "requiredStatus": "True", "defaultStatus": null}]}), true),
        (json!({"conditions": [{"type": "A", "requiredStatus": "True", "defaultStatus": ""}]}), false),
        (json!({"conditionPolicy": "anyOf", "enforcementMode": "bootstrap-only"}), true),
        (json!({"conditionPolicy": "oneOf"}), false),
        (json!({"enforcementMode": null}), false),
        (json!({"enforcementMode": "Continuous"}), false),
        (json!({"dryRun": true}), true),
        (json!({"dryRun": "true"}), false),
        (json!({"unknown": 1}), true),
        (json!({"taint": null}), false),
        (json!({"taint": {"key": null}}), false),
        (json!({"taint": {"key": "example.com/a"}}), false),
        (json!({"taint": {"key": "readinessxk8s.io/a"}}), false),
        (json!({"taint": {"key": "a.readiness.k8s.io/a"}}), false),
        (key("a"), true),
        (key("A_b.c-9"), true),
        (key(&"x".repeat(63)), true),
        (key(&"x".repeat(64)), false),
        (key(""), false),
        (key("a/b"), false),
        (key("-a"), false),
        (key("a."), false),
        (key("a\n"), false),
        (key("é"), false),
        (json!({"taint": {"value": null}}), true),
        (json!({"taint": {"value": "not a label value"}}), true),
        (json!({"taint": {"value": "é".repeat(63)}}), true),
        (json!({"taint": {"value": "x".repeat(64)}}), false),
        (json!({"taint": {"effect": "NoExecute"}}), true),
        (json!({"taint": {"effect": "PreferNoSchedule"}}), true),
        (json!({"taint": {"effect": "noschedule"}}), false),
        (json!({"taint": {"effect": null}}), false),
        (json!({"taint": {"timeAdded": "2026-01-02T03:04:05Z"}}), true),
        (json!({"taint": {"timeAdded": "today"}}), false),
        (json!({"nodeSelector": null}), false),
        (json!({"nodeSelector": {"matchLabels": null}}), true),
        (json!({"nodeSelector": {"matchLabels": {"not a key": "not a value"}}}), true),
        (json!({"nodeSelector": {"matchLabels": {"pool": 1}}}), false),
        (expression(json!({"key": "a", "operator": "Near"})), true),
        (expression(json!({"key": "a"})), false),
        (expression(json!({"key": "a", "operator": "In", "values": [1]})), false),
    ]
}

/// Patches to the spec of [`base`] before and after it is created, and whether the second is allowed.
fn updates() -> Vec<(Value, Value, bool)> {
    let plain = || json!({});
    vec![
        (plain(), json!({"dryRun": true}), true),
        (json!({"dryRun": true}), json!({"dryRun": null}), true),
        (plain(), json!({"conditions": [need("A", "True")]}), false),
        (plain(), json!({"conditions": [need("A", "True"), need("B", "True")]}), false),
        (plain(), json!({"conditions": [need("B", "False"), need("A", "True")]}), true),
        (plain(), json!({"conditionPolicy": "allOf"}), true),
        (plain(), json!({"conditionPolicy": "anyOf"}), false),
        (json!({"conditionPolicy": "allOf"}), json!({"conditionPolicy": null}), true),
        (json!({"conditionPolicy": "anyOf"}), json!({"conditionPolicy": null}), false),
        (json!({"conditionPolicy": "anyOf"}), json!({"dryRun": true}), true),
        (plain(), json!({"enforcementMode": "bootstrap-only"}), false),
        (plain(), json!({"nodeSelector": {"matchLabels": {"zone": "a"}}}), false),
        (plain(), json!({"taint": {"key": "readiness.k8s.io/other"}}), false),
        (plain(), json!({"taint": {"effect": "NoExecute"}}), false),
        (plain(), json!({"taint": {"value": "other"}}), false),
        (plain(), json!({"taint": {"value": null}}), false),
        (json!({"taint": {"value": null}}), json!({"taint": {"value": "first"}}), true),
        (plain(), json!({"taint": {"timeAdded": "2026-01-02T03:04:05Z"}}), true),
    ]
}

fn statuses() -> Vec<(Value, bool)> {
    let time = "2026-01-02T03:04:05Z";
    let names = |count| (0..count).map(|n| format!("n{n}")).collect::<Vec<_>>();
    let failure = |patch| merged(json!({"nodeName": "a.b-c", "lastEvaluationTime": time}), patch);
    let result = json!({"type": "A", "currentStatus": "Unknown", "requiredStatus": "True"});
    let evaluation = |patch| merged(failure(json!({"taintStatus": "Present", "conditionResults": [result]})), patch);
    vec![
        (json!({}), false),
        (json!({"observedGeneration": 1}), true),
        (json!({"observedGeneration": 0}), false),
        (json!({"appliedNodes": names(5000)}), true),
        (json!({"appliedNodes": names(5001)}), false),
        (json!({"appliedNodes": ["a", "a"]}), false),
        (json!({"appliedNodes": ["x".repeat(254)]}), false),
        (json!({"failedNodes": [failure(json!({"reason": "R", "message": "m"}))]}), true),
        (json!({"failedNodes": [failure(json!({})), failure(json!({}))]}), false),
        (json!({"failedNodes": [failure(json!({"nodeName": "Upper"}))]}), false),
        (json!({"failedNodes": [failure(json!({"reason": ""}))]}), false),
        (json!({"failedNodes": [failure(json!({"message": "x".repeat(10_241)}))]}), false),
        (json!({"failedNodes": [failure(json!({"lastEvaluationTime": null}))]}), false),
        (json!({"nodeEvaluations": [evaluation(json!({}))]}), true),
        (json!({"nodeEvaluations": [evaluation(json!({"taintStatus": "Gone"}))]}), false),
        (json!({"nodeEvaluations": [evaluation(json!({"conditionResults": null}))]}), false),
        (json!({"nodeEvaluations": [evaluation(json!({"conditionResults": [result, result]}))]}), false),
        (json!({"dryRunResults": {"summary": "s"}}), true),
        (json!({"dryRunResults": {"summary": ""}}), false),
        (json!({"dryRunResults": {"affectedNodes": 1}}), false),
        (json!({"dryRunResults": {"summary": "s", "taintsToAdd": -1}}), false),
    ]
}

async fn check_verdicts(api: &Json) {
    for (patch, expected) in creations() {
        let outcome = api.try_create(&format!("{RULES}?dryRun=All"), &merged(base("a"), json!({"spec": patch}))).await;
        assert_eq!(outcome.is_ok(), expected, "creating {patch}: {outcome:?}");
    }
    for (number, (before, patch, expected)) in updates().into_iter().enumerate() {
        api.create(RULES, &merged(base(&format!("u{number}")), json!({"spec": before}))).await;
        let outcome = api.try_merge_patch(&format!("{RULES}/u{number}"), &json!({"spec": patch})).await;
        assert_eq!(outcome.is_ok(), expected, "changing {before} by {patch}: {outcome:?}");
    }
    let created = api.create(RULES, &base("plain")).await;
    assert_eq!(created["spec"], base("plain")["spec"], "nothing is defaulted");
    for (status, expected) in statuses() {
        let path = format!("{RULES}/plain/status?dryRun=All");
        let outcome = api.try_merge_patch(&path, &json!({"status": status})).await;
        assert_eq!(outcome.is_ok(), expected, "{status:.200}: {:?}", outcome.as_ref().err());
        assert!(
            outcome.is_err() || outcome.is_ok_and(|stored| stored["status"] == status),
            "{status:.200} was altered"
        );
    }
    for (selector, count) in
        [("spec.dryRun=true", 2), ("spec.taint.key=readiness.k8s.io/plain", 1), ("spec.enforcementMode!=continuous", 0)]
    {
        assert_eq!(api.list(&format!("{RULES}?fieldSelector={selector}")).await.len(), count, "{selector}");
    }
}

#[tokio::test]
async fn the_crd_admits_what_upstreams_does() {
    let plane = ControlPlane::start().await;
    // `NODEGATE_TEST_CRD` holds another CRD to the same table.
    plane.install_crd(crate::support::rule_crd()).await;
    check_verdicts(&plane.json()).await;

    let request = http::Request::get(format!("{RULES}/plain"))
        .header("accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
        .body(Vec::new());
    let table: Value = plane.client().request(request.unwrap()).await.unwrap();
    let headings: Vec<_> =
        table["columnDefinitions"].as_array().unwrap().iter().map(|column| &column["name"]).collect();
    assert_eq!(headings, ["Name", "Mode", "Taint", "Effect", "DryRun", "Age"]);
    let cells = table["rows"][0]["cells"].as_array().unwrap();
    assert_eq!(cells[..4], ["plain", "continuous", "readiness.k8s.io/plain", "NoSchedule"]);
}
