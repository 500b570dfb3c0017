//! Protected labels: hints, audit logs, the `audit` command, Talos configs, and real API servers.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod command;
mod hints;
mod logs;
mod server;
mod talos;

use std::path::PathBuf;

use nodegate::{
    model::{Cluster, Object},
    report::FindingReport,
};
use serde_json::Value;

const ROLE: &str = "node-role.kubernetes.io/control-plane";
const FIPS: &str = "node-restriction.kubernetes.io/fips";
const BOOTSTRAP: &str = "readiness.k8s.io/bootstrap-completed-network";

fn case(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/trust/cases").join(name)
}

fn load<T: Object>(cluster: &mut Cluster, objects: impl IntoIterator<Item = Value>) {
    cluster.load(objects.into_iter().map(|object| serde_json::from_value::<T>(object).unwrap()).collect());
}

fn saved_nodes(name: &str) -> Cluster {
    let list: Value = serde_json::from_slice(&std::fs::read(case(name)).unwrap()).unwrap();
    let mut cluster = Cluster::default();
    load::<nodegate::model::Node>(&mut cluster, list["items"].as_array().unwrap().clone());
    cluster
}

/// Each finding as `severity kind evidence nodes`, sorted.
fn digest(findings: &[FindingReport]) -> Vec<String> {
    digest_json(&serde_json::json!(findings))
}

fn digest_json(findings: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        let [severity, kind, evidence] = ["severity", "kind", "evidence"].map(|field| finding[field].as_str().unwrap());
        let nodes: Vec<_> = finding["nodes"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        format!("{severity} {kind} {evidence} {}", nodes.join(",")).trim_end().to_owned()
    };
    let mut lines: Vec<_> = findings.as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}
