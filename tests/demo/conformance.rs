//! The same requests go to the in-memory API and to a real server, and the answers must agree.

use std::collections::BTreeMap;

use http::Method;
use nodegate::demo::MemoryApi;
use serde_json::{Value, json};

use crate::support::{self, ControlPlane, Json, NODES, PODS, RULES, Refusal, merged};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
const STALE: &str = "1";
const STRANGER: &str = "00000000-0000-0000-0000-000000000000";

#[tokio::test]
async fn the_memory_api_answers_as_a_real_server_does() {
    let plane = ControlPlane::start().await;
    plane.install_crd(nodegate::model::crd()).await;
    let (real, memory) = (transcript(plane.client()).await, transcript(MemoryApi::new().client()).await);

    assert_eq!(real.len(), memory.len());
    let differing = real.iter().zip(&memory).filter(|((_, real), (_, memory))| real != memory);
    let report: Vec<_> =
        differing.map(|((what, real), (_, memory))| format!("{what}\n  real:   {real}\n  memory: {memory}")).collect();
    assert!(report.is_empty(), "{}", report.join("\n"));
}

async fn transcript(client: kube::Client) -> Vec<(String, Value)> {
    let mut script = Script { api: Json::new(client), versions: BTreeMap::new(), answers: Vec::new() };
    nodes(&mut script).await;
    ownership(&mut script).await;
    rules(&mut script).await;
    pods(&mut script).await;
    leases_and_events(&mut script).await;
    lists_and_watches(&mut script).await;
    script.answers
}

struct Script {
    api: Json,
    /// The last resourceVersion seen of each object, to tell whether a write made a new one.
    versions: BTreeMap<String, Value>,
    answers: Vec<(String, Value)>,
}

impl Script {
    async fn send(&mut self, method: Method, path: &str, content_type: &str, body: Value) -> Value {
        let answer = self.api.send(method.clone(), path, content_type, &body).await;
        let gist = match &answer {
            Err(Refusal { code, body }) => json!({"code": code, "reason": body["reason"].as_str().unwrap_or("")}),
            // A deletion answers with the object or with a Status, by kind. What it did shows in the next read.
            Ok(_) if method == Method::DELETE => json!("accepted"),
            Ok(list) if list["items"].is_array() => list["items"].as_array().unwrap().iter().map(gist).collect(),
            Ok(object) => {
                let (uid, version) = (object["metadata"]["uid"].to_string(), &object["metadata"]["resourceVersion"]);
                let is_new = self.versions.insert(uid, version.clone()).as_ref() != Some(version);
                merged(gist(object), json!({"newVersion": is_new}))
            }
        };
        self.answers.push((format!("{method} {path} {body:.200}", body = body.to_string()), gist));
        answer.unwrap_or_default()
    }

    async fn get(&mut self, path: &str) -> Value {
        self.send(Method::GET, path, "application/json", Value::Null).await
    }

    async fn create(&mut self, path: &str, object: Value) -> Value {
        self.send(Method::POST, path, "application/json", object).await
    }

    async fn put(&mut self, path: &str, object: Value) -> Value {
        self.send(Method::PUT, path, "application/json", object).await
    }

    async fn merge(&mut self, path: &str, patch: Value) -> Value {
        self.send(Method::PATCH, path, "application/merge-patch+json", patch).await
    }

    async fn strategic(&mut self, path: &str, patch: Value) -> Value {
        self.send(Method::PATCH, path, "application/strategic-merge-patch+json", patch).await
    }

    async fn json_patch(&mut self, path: &str, patch: Value) -> Value {
        self.send(Method::PATCH, path, "application/json-patch+json", patch).await
    }

    async fn apply(&mut self, path: &str, object: Value) -> Value {
        self.send(Method::PATCH, path, "application/apply-patch+yaml", object).await
    }

    async fn delete(&mut self, path: &str, options: Value) {
        self.send(Method::DELETE, path, "application/json", options).await;
        self.get(path.split('?').next().unwrap()).await;
    }
}

/// What must agree: everything that nodegate reads, without times, ids and defaults.
fn gist(object: &Value) -> Value {
    const COMPARED: [&str; 19] = [
        "/metadata/name",
        "/metadata/namespace",
        "/metadata/labels",
        "/metadata/annotations",
        "/metadata/finalizers",
        "/metadata/generation",
        "/metadata/deletionGracePeriodSeconds",
        "/spec/taints",
        "/spec/unschedulable",
        "/spec/dryRun",
        "/spec/nodeName",
        "/spec/holderIdentity",
        "/status/phase",
        "/status/observedGeneration",
        "/involvedObject",
        "/regarding",
        "/message",
        "/note",
        "/reportingController",
    ];
    let present = COMPARED.iter().filter_map(|pointer| Some((*pointer, object.pointer(pointer)?.clone())));
    let mut gist: Value = present.collect();
    gist["deleting"] = object["metadata"]["deletionTimestamp"].is_string().into();
    if object["status"]["nodeInfo"].is_object() {
        let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        gist["conditions"] = conditions.map(|c| (c["type"].to_string(), json!([c["status"], c["reason"]]))).collect();
        gist["owners"] = json!(owners(object));
    }
    gist
}

/// Who owns each label and annotation.
fn owners(object: &Value) -> Vec<String> {
    let mut owners = Vec::new();
    for entry in object["metadata"]["managedFields"].as_array().into_iter().flatten() {
        for map in ["f:labels", "f:annotations"] {
            let keys = entry["fieldsV1"]["f:metadata"][map].as_object().into_iter().flat_map(|map| map.keys());
            let owner =
                [&entry["manager"], &entry["operation"], &entry["subresource"]].map(|v| v.as_str().unwrap_or(""));
            owners.extend(keys.filter(|key| *key != ".").map(|key| format!("{key} {}", owner.join(" "))));
        }
    }
    owners.sort();
    owners
}

async fn nodes(s: &mut Script) {
    let (path, status) = (&format!("{NODES}/a"), &format!("{NODES}/a/status"));
    let node = support::node("a", &[("pool", "db")], &[("Agent", "False")]);
    s.create(&format!("{NODES}?dryRun=All"), node.clone()).await;
    s.get(path).await;
    let first = s.create(NODES, node.clone()).await;
    s.create(NODES, node.clone()).await;
    s.create(NODES, support::node("Not_A_Name", &[], &[])).await;
    s.create(NODES, json!({"metadata": "text"})).await;
    s.create(NODES, json!([])).await;

    let gate = support::taint("readiness.k8s.io/a", "NoSchedule");
    for taints in [
        json!([gate]),
        json!([gate]),
        json!([gate, gate]),
        json!([{"key": "k", "value": "not valid", "effect": "NoSchedule"}]),
        json!([{"key": "a/b/c", "effect": "NoSchedule"}]),
        json!([{"key": "k", "effect": "Never"}]),
        json!([{"key": "k", "value": "", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}]),
        json!([]),
        Value::Null,
    ] {
        s.merge(path, json!({"spec": {"taints": taints}})).await;
    }
    s.merge(&format!("{path}?dryRun=All"), json!({"spec": {"unschedulable": true}})).await;
    s.merge(path, json!({"spec": {"unschedulable": false}})).await;
    s.merge(path, json!({"metadata": {"labels": {"bad key": "x"}}})).await;
    s.merge(path, json!({"metadata": {"name": "b"}})).await;
    s.merge(path, json!({"metadata": {"resourceVersion": STALE}})).await;
    s.merge(path, json!({"metadata": {"uid": STRANGER}, "spec": {"unschedulable": true}})).await;
    s.merge(path, json!({"metadata": {"uid": STRANGER, "resourceVersion": STALE}})).await;
    s.merge(path, json!({"status": {"conditions": []}})).await;
    s.merge(&format!("{NODES}/absent"), json!({})).await;

    s.strategic(status, json!({"status": {"conditions": [{"type": "Agent", "status": "True"}]}})).await;
    s.strategic(status, json!({"status": {"conditions": [{"type": "New", "status": "Maybe"}]}})).await;
    s.strategic(status, json!({"status": {"conditions": [{"type": "Agent", "$patch": "delete"}]}})).await;
    s.strategic(status, json!({"spec": {"unschedulable": true}})).await;
    s.merge(status, json!({"status": {"conditions": [{"type": "Only", "status": "True"}]}})).await;

    s.json_patch(path, json!([{"op": "add", "path": "/spec/taints", "value": [gate]}])).await;
    s.json_patch(path, json!([{"op": "test", "path": "/spec/taints/0/key", "value": "other"}])).await;
    s.json_patch(path, json!([{"op": "remove", "path": "/spec/taints/3"}])).await;
    s.json_patch(path, json!([{"op": "replace", "path": "/metadata/resourceVersion", "value": STALE}])).await;

    s.put(path, first).await;
    let current = s.get(path).await;
    s.put(path, current.clone()).await;
    s.put(path, merged(current.clone(), json!({"metadata": {"uid": STRANGER}}))).await;
    s.put(status, merged(current, json!({"status": {"conditions": [{"type": "Put", "status": "True"}]}}))).await;
    s.put(path, node).await;

    s.delete(path, json!({"preconditions": {"uid": STRANGER}})).await;
    s.delete(path, json!({"preconditions": {"resourceVersion": STALE}})).await;
    s.delete(path, json!({"dryRun": ["All"]})).await;
    s.delete(path, Value::Null).await;
    s.delete(path, Value::Null).await;
    s.get("/api/v1/unheard-of").await;
}

async fn ownership(s: &mut Script) {
    let by = |manager: &str| format!("{NODES}/o?fieldManager={manager}");
    let labels =
        |labels: Value| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "o", "labels": labels}});
    s.create(&format!("{NODES}?fieldManager=kubelet"), support::node("o", &[("a", "1"), ("b", "1")], &[])).await;
    s.merge(&by("admin"), labels(json!({"a": "1"}))).await;
    s.merge(&by("admin"), labels(json!({"a": "2", "c": "1"}))).await;
    s.merge(&by("other"), labels(json!({"c": null}))).await;
    s.merge(&by("other"), json!({"metadata": {"annotations": {"note": "x"}}})).await;
    s.merge(&format!("{NODES}/o/status?fieldManager=reporter"), labels(json!({"d": "1"}))).await;
    s.apply(&by("applier"), labels(json!({"b": "1", "e": "1"}))).await;
    s.apply(&by("applier"), labels(json!({"b": "2"}))).await;
    s.apply(&by("applier&force=true"), labels(json!({"a": "3"}))).await;

    let entries = s.get(&by("")).await["metadata"]["managedFields"].take();
    let others: Vec<_> = entries.as_array().unwrap().iter().filter(|entry| entry["manager"] != "other").collect();
    s.merge(&by("admin"), json!({"metadata": {"managedFields": others}})).await;
    s.merge(&by("admin"), json!({"metadata": {"managedFields": []}})).await;
    s.merge(&by("admin"), json!({"metadata": {"managedFields": [{}]}})).await;
    s.merge(&by("admin"), labels(json!({"f": "1"}))).await;
    s.delete(&format!("{NODES}/o"), Value::Null).await;
}

async fn rules(s: &mut Script) {
    let (path, status) = (&format!("{RULES}/r"), &format!("{RULES}/r/status"));
    let rule = support::rule("r", &[("Agent", "True")], &[("pool", "db")]);
    let need = json!({"type": "Agent", "requiredStatus": "True"});
    for spec in [
        json!({"conditions": []}),
        json!({"conditions": [need, need]}),
        json!({"conditions": [{"type": "Agent", "requiredStatus": "Yes"}]}),
        json!({"taint": {"key": "example.com/r"}}),
        json!({"taint": {"effect": "Never"}}),
        json!({"taint": {"value": "not valid"}}),
        json!({"enforcementMode": "sometimes"}),
        json!({"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "Near"}]}}),
    ] {
        s.create(&format!("{RULES}?dryRun=All"), merged(rule.clone(), json!({"spec": spec}))).await;
    }
    s.create(RULES, merged(rule.clone(), json!({"status": {"observedGeneration": 7}}))).await;
    for spec in [
        json!({"dryRun": true}),
        json!({"dryRun": true}),
        json!({"conditionPolicy": "anyOf"}),
        json!({"conditionPolicy": "allOf"}),
        json!({"conditions": [{"type": "Other", "requiredStatus": "True"}]}),
        json!({"enforcementMode": "bootstrap-only"}),
        json!({"nodeSelector": {"matchLabels": {"pool": "web"}}}),
        json!({"taint": {"value": "other"}}),
        json!({"dryRun": false}),
    ] {
        s.merge(path, json!({"spec": spec})).await;
    }
    s.strategic(path, json!({})).await;
    s.put(path, rule).await;
    s.merge(path, json!({"metadata": {"uid": STRANGER}, "spec": {"dryRun": true}})).await;
    s.merge(path, json!({"metadata": {"annotations": {"nodegate/max-held": "1"}, "finalizers": ["a.io/x"]}})).await;
    s.merge(status, json!({"metadata": {"labels": {"a": "b"}}, "status": {"observedGeneration": 2}})).await;
    s.merge(status, json!({"status": {"observedGeneration": 2}})).await;
    s.merge(status, json!({"metadata": {"resourceVersion": STALE}, "status": {"observedGeneration": 3}})).await;
    s.merge(status, json!({"metadata": {"uid": STRANGER}, "status": {"observedGeneration": 4}})).await;
    s.merge(path, json!({"status": {"observedGeneration": 9}})).await;

    s.delete(path, Value::Null).await;
    s.delete(path, Value::Null).await;
    s.merge(path, json!({"metadata": {"finalizers": ["a.io/x", "a.io/y"]}})).await;
    // The two servers answer this one with different moments of the object's end.
    s.api.merge_patch(path, &json!({"metadata": {"finalizers": []}})).await;
    s.get(path).await;
}

async fn pods(s: &mut Script) {
    let path = &format!("{PODS}/p");
    let pod = merged(support::pod("p", "", "web"), json!({"status": {"phase": "Running"}}));
    s.create(&support::pods_in("kube-system"), pod.clone()).await;
    s.create(&support::pods_in("absent"), merged(pod.clone(), json!({"metadata": {"namespace": null}}))).await;
    s.create(PODS, pod).await;
    let binding = json!({"metadata": {"name": "p"}, "target": {"name": "a"}});
    s.api.create(&format!("{path}/binding"), &binding).await;
    s.create(&format!("{path}/binding"), binding).await;
    s.merge(&format!("{path}/status"), json!({"status": {"phase": "Running"}})).await;
    s.get("/api/v1/pods?fieldSelector=spec.nodeName%3Da").await;
    s.get("/api/v1/pods?fieldSelector=status.phase!%3DRunning").await;
    s.get(&support::pods_in("kube-system")).await;
    s.delete(path, Value::Null).await;
    s.delete(path, json!({"gracePeriodSeconds": 0})).await;
    s.create(PODS, support::pod("p", "", "web")).await;
    s.delete(path, Value::Null).await;
}

async fn leases_and_events(s: &mut Script) {
    let path = &format!("{LEASES}/l");
    let lease = json!({"metadata": {"name": "l"}, "spec": {"holderIdentity": "one"}});
    let first = s.create(LEASES, lease.clone()).await;
    s.put(path, merged(first.clone(), json!({"spec": {"holderIdentity": "two"}}))).await;
    s.put(path, merged(first, json!({"spec": {"holderIdentity": "three"}}))).await;
    s.put(path, lease).await;
    s.get("/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3Dl").await;

    let event = json!({
        "metadata": {"name": "a.1"}, "eventTime": "2020-01-01T00:00:00.000000Z", "type": "Normal",
        "reason": "TaintAdded", "action": "AddTaint", "note": "held", "regarding": {"kind": "Node", "name": "a"},
        "reportingController": "example.com/test", "reportingInstance": "one",
    });
    s.create("/apis/events.k8s.io/v1/namespaces/default/events", event).await;
    s.get("/api/v1/namespaces/default/events/a.1").await;
    s.get("/api/v1/events?fieldSelector=involvedObject.name%3Da").await;
    s.get("/apis/events.k8s.io/v1/events?fieldSelector=regarding.name%3Da").await;
}

async fn lists_and_watches(s: &mut Script) {
    s.create(NODES, support::node("w1", &[("pool", "db")], &[])).await;
    let start = s.get(NODES).await["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
    s.create(NODES, support::node("w2", &[("pool", "web")], &[])).await;
    for selector in ["pool%3Ddb", "pool+in+(db,web)", "!pool", "pool+in+(db"] {
        s.get(&format!("{NODES}?labelSelector={selector}")).await;
    }
    s.merge(&format!("{NODES}/w2"), json!({"metadata": {"labels": {"pool": "db"}}})).await;
    s.merge(&format!("{NODES}/w2"), json!({"spec": {"unschedulable": true}})).await;
    s.merge(&format!("{NODES}/w1"), json!({"metadata": {"labels": {"pool": "web"}}})).await;
    s.delete(&format!("{NODES}/w2"), Value::Null).await;

    let from_start = format!("resourceVersion={start}");
    for query in [from_start.clone(), format!("{from_start}&labelSelector=pool%3Ddb"), String::new()] {
        let events = crate::watch(&s.api, &format!("{NODES}?{query}")).await;
        assert!(!events.is_empty(), "{query}");
        let events = events.iter().map(|event| json!([event["type"], event["object"]["metadata"]["name"]]));
        s.answers.push((format!("watch {query}"), events.collect()));
    }
}
