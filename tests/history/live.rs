//! One real incident, told by every source, and the recorder as a process.

use std::{path::Path, process::Stdio};

use chrono::{TimeDelta, Utc};
use nodegate::{
    cluster::{Access, Api, Store},
    model::{Kind, Time},
    recording::Recording,
};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::process::Child;

use crate::{
    churn::AGENT,
    support::{
        self, ControlPlane, Finished, NODES, Options, PODS, RULES, Running, eventually, finish, merged, signal,
        unelected,
    },
};

async fn run(plane: &ControlPlane, words: &[&str]) -> Finished {
    let mut command = support::command(plane.folder());
    finish(command.env("KUBECONFIG", plane.kubeconfig()).current_dir(plane.folder()).args(words)).await
}

async fn recorded_until(folder: &Path, time: Time) {
    eventually("the recording to catch up", || async { Recording::open(folder).is_ok_and(|it| it.span().1 >= time) })
        .await;
}

async fn start_recorder(plane: &ControlPlane) -> Child {
    let (mut command, folder) = (support::command(plane.folder()), plane.folder().join("rec"));
    let child = command.env("KUBECONFIG", plane.kubeconfig()).arg("record").arg(&folder).stderr(Stdio::null()).spawn();
    recorded_until(&folder, Utc::now()).await;
    child.unwrap()
}

fn time(value: &Value) -> Time {
    value.as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn an_incident_is_told_by_events_by_an_audit_log_and_by_a_recording() {
    let plane = ControlPlane::with(Options { controllers: true, audit: Some("Request"), ..Options::default() }).await;
    plane.install_crd(support::rule_crd()).await;
    let api = &plane.json();
    for (name, zone) in [("a", "x"), ("b", "x"), ("c", "y"), ("d", "y")] {
        let labels = [("pool", "main"), ("topology.kubernetes.io/zone", zone)];
        api.add_node(&support::node(name, &labels, &[(AGENT, "True")])).await;
        let mut pod = support::pod(&format!("web-{name}"), name, "web");
        pod["metadata"]["ownerReferences"].take();
        pod["spec"]["containers"][0]["env"] = json!([{"name": "TOKEN", "value": "hunter2"}]);
        api.create(PODS, &pod).await;
    }
    let rule = support::rule("agent", &[(AGENT, "True")], &[("pool", "main")]);
    api.create(RULES, &merged(rule, json!({"spec": {"taint": {"effect": "NoExecute"}}}))).await;
    let writer = Api::from_client(plane.client(), Access::ReadWrite);
    let _controller = Running::start(writer, Store::default(), &[Kind::Nodes, Kind::Rules], unelected());
    let (mut recorder, folder) = (start_recorder(&plane).await, plane.folder().join("rec"));
    // By then a hold is no longer one that a node started with.
    recorded_until(&folder, time(&api.node("d").await["metadata"]["creationTimestamp"]) + TimeDelta::seconds(5)).await;

    for name in ["a", "b"] {
        let failed = merged(support::condition(AGENT, "False"), json!({"reason": "Crashed", "message": "no BTF"}));
        api.strategic_patch(&format!("{NODES}/{name}/status"), &json!({"status": {"conditions": [failed]}})).await;
        let is_evicted =
            || async { !api.get(&format!("{PODS}/web-{name}")).await["metadata"]["deletionTimestamp"].is_null() };
        eventually("the eviction", is_evicted).await;
    }
    recorded_until(&folder, Utc::now()).await;
    let during = Utc::now();
    recorded_until(&folder, during).await;
    for name in ["a", "b"] {
        api.set_condition(name, AGENT, "True").await;
        eventually("the release", || async { api.readiness_taints(name).await.is_empty() }).await;
    }
    eventually("the controller's Events", || async {
        let events = api.list("/api/v1/namespaces/default/events").await;
        events.iter().filter(|event| event["reason"] == "TaintRemoved").count() == 2
    })
    .await;
    recorded_until(&folder, Utc::now()).await;
    signal(&recorder, Signal::INT);
    assert!(recorder.wait().await.unwrap().success());

    let log = plane.audit_log();
    let sources: [&[&str]; 3] = [&[], &["--audit-log", log.to_str().unwrap()], &["--from", "rec"]];
    let mut incident = Value::Null;
    for source in sources {
        let history = run(&plane, &[&["history", "-o", "json"], source].concat()).await.json();
        assert_eq!(history["incidents"].as_array().unwrap().len(), 1, "{source:?}: {history:#}");
        incident = history["incidents"][0].clone();
        let told = ["/gate", "/nodes", "/evicted", "/firstCause/reason", "/firstCause/message", "/inCommon/0/value"];
        let told = Value::from_iter(told.map(|field| incident.pointer(field).cloned()));
        let expected =
            json!(["readiness.k8s.io/agent", ["a", "b"], ["default/web-a", "default/web-b"], "Crashed", "no BTF", "x"]);
        assert_eq!(told, expected, "{source:?}: {incident:#}");
        assert!(time(&incident["start"]) < during && during < time(&incident["end"]), "{source:?}: {incident:#}");
        assert_eq!(incident["writtenBy"] != json!([]), source.contains(&"--audit-log"), "{incident:#}");
    }
    run(&plane, &["status"]).await.said("info: recovered: ");
    run(&plane, &["history", "-o", "markdown"]).await.said("| Time (UTC) | What |");

    // The rule that was enforced, back-tested, gives the holds that really happened.
    let preview = run(&plane, &["preview", "agent", "--from", "rec", "--backtest", "-o", "json"]).await.json();
    let backtest = &preview["rules"][0]["backtest"];
    assert_eq!((&backtest["peakHeld"], &backtest["evicted"]), (&json!(2), &incident["evicted"]));
    assert_eq!(backtest["holds"].as_array().unwrap().len(), 2);
    for (tried, real) in backtest["holds"].as_array().unwrap().iter().zip(incident["holds"].as_array().unwrap()) {
        assert_eq!(tried["node"], real["node"]);
        assert!(
            ["start", "end"].iter().all(|edge| (time(&real[edge]) - time(&tried[edge])).abs() < TimeDelta::seconds(3))
        );
    }

    let at = during.to_rfc3339();
    run(&plane, &["status", "--from", "rec", "--at", &at]).await.said("2 open, 2 held");
    run(&plane, &["why", "node/a", "--from", "rec", "--at", &at]).await.said("no BTF");
    run(&plane, &["status", "--from", "rec", "--at", "3h"]).await.failed("the recording covers ");
    assert_eq!(run(&plane, &["export", "then.ngr", "--from", "rec", "--at", &at]).await.code, 0);
    run(&plane, &["status", "--from", "then.ngr"]).await.said("2 open, 2 held");
    assert_eq!(run(&plane, &["export", "rest.ngr", "--from", "rec", "--since", &at]).await.code, 0);
    run(&plane, &["history", "--from", "rest.ngr"]).await.said("no BTF");
    run(&plane, &["history", "--since", "2999-01-01T00:00:00Z"]).await.failed("--since is after ");
    run(&plane, &["export", "then.ngr"]).await.failed("File exists");

    assert_eq!(run(&plane, &["export", "now.ngr"]).await.code, 0);
    let bytes = std::fs::read(plane.folder().join("now.ngr")).unwrap();
    let mut decoder = zstd::Decoder::new(&bytes[19 + 34..]).unwrap().single_frame();
    let mut records = Vec::new();
    std::io::Read::read_to_end(&mut decoder, &mut records).unwrap();
    let records = String::from_utf8_lossy(&records);
    assert!(records.contains("web-c") && !records.contains("hunter2") && !records.contains("registry.example.com"));
}

#[tokio::test]
async fn a_killed_recorder_leaves_a_recording_that_the_next_goes_on_with() {
    let plane = ControlPlane::start().await;
    let (api, folder) = (plane.json(), plane.folder().join("rec"));
    api.add_node(&support::node("a", &[], &[])).await;
    let mut recorder = start_recorder(&plane).await;
    run(&plane, &["record", "rec"]).await.failed("another nodegate is recording into rec");
    api.add_node(&support::node("b", &[], &[])).await;
    recorded_until(&folder, Utc::now() + TimeDelta::milliseconds(500)).await;
    recorder.kill().await.unwrap();
    run(&plane, &["status", "--from", "rec"]).await.said("2 nodes");

    api.add_node(&support::node("c", &[], &[])).await;
    let _recorder = start_recorder(&plane).await;
    run(&plane, &["status", "--from", "rec"]).await.said("3 nodes");
    run(&plane, &["history", "--from", "rec"]).await.said("nothing was recording");
}
