//! How fast an audit log streams, and in how much memory: `cargo bench --bench audit -- [MEGABYTES] [NODES]`.
//!
//! The logs are made up in memory from one block of events that repeats, so no disk is timed.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../tests/support/usage.rs"]
mod usage;

use std::{
    io::{self, Read},
    time::Instant,
};

use nodegate::{
    analysis::trust::{AuditTrail, findings, labels},
    cluster::read_log,
    model::{Cluster, Node},
};
use serde_json::{Value, json};

const FIPS: &str = "node-restriction.kubernetes.io/fips";

fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<usize>().ok());
    let (megabytes, nodes) = (numbers.next().unwrap_or(1000), numbers.next().unwrap_or(5000).max(1));
    println!("{:34} {:>6} {:>9} {:>7} {:>12}", "log", "MB", "events", "MB/s", "peak memory");
    for (name, others_per_write, as_list) in [
        ("JSON Lines, 1 in 10 a node write", 9, false),
        ("JSON Lines, only node writes", 0, false),
        ("EventList, 1 in 10 a node write", 9, true),
    ] {
        let separator = if as_list { "," } else { "\n" };
        let mut block = String::new();
        // A small block, so that the peak is the reader's own.
        for index in 0..nodes.min(1000) {
            let others = std::iter::repeat_n(lease_renewal(index), others_per_write);
            block.extend(others.chain([node_write(index)]).map(|event| event.to_string() + separator));
        }
        let (head, tail) =
            if as_list { (r#"{"items":["#, format!("{}]}}", node_write(0))) } else { ("", String::new()) };
        // Ten times the log should take the same memory.
        for megabytes in [megabytes / 10, megabytes] {
            let times = (megabytes * 1_000_000).div_ceil(block.len()).max(1);
            let log =
                head.as_bytes().chain(Repeated { block: block.as_bytes(), rest: &[], times }).chain(tail.as_bytes());
            let started = Instant::now();
            let summary = read_log(log, &mut AuditTrail::new(&Cluster::default(), &[])).expect("a readable log");
            let size = (block.len() * times) as f64 / 1e6;
            let speed = size / started.elapsed().as_secs_f64();
            assert_eq!(summary.unreadable, 0);
            println!(
                "{name:34} {size:>6.0} {:>9} {speed:>7.0} {:>12}",
                summary.events,
                usage::memory(std::process::id(), "VmHWM")
            );
        }
    }

    let mut cluster = Cluster::default();
    cluster.load::<Node>((0..nodes).map(|index| serde_json::from_value(node(index)).expect("a node")).collect());
    let started = Instant::now();
    let found = findings(&cluster, &[], chrono::Utc::now()).len();
    println!("\nfindings on {nodes} nodes: {found} in {:.1?}", started.elapsed());
    let started = Instant::now();
    let reported = labels(&cluster, &[]).len();
    println!("label reports on {nodes} nodes: {reported} in {:.1?}", started.elapsed());
}

struct Repeated<'a> {
    block: &'a [u8],
    rest: &'a [u8],
    times: usize,
}

impl Read for Repeated<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.rest.is_empty() && self.times > 0 {
            (self.rest, self.times) = (self.block, self.times - 1);
        }
        self.rest.read(buffer)
    }
}

/// Twenty labels and a role; one node in a hundred has crowned itself.
fn node(index: usize) -> Value {
    let mut own: Vec<_> = (0..20).map(|n| format!("example.com/label-{n}")).collect();
    own.extend(index.is_multiple_of(100).then(|| FIPS.to_owned()));
    let given = vec!["node-role.kubernetes.io/worker".to_owned()];
    let entry = |manager, keys: &[String]| {
        let fields: Value = keys.iter().map(|key| (format!("f:{key}"), json!({}))).collect();
        json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:metadata": {"f:labels": fields}}})
    };
    let labels: Value = own.iter().chain(&given).map(|key| (key.clone(), "true")).collect();
    let owners = [entry("kubelet", &own), entry("kubectl-label", &given)];
    json!({"kind": "Node", "metadata": {"name": format!("node-{index}"), "labels": labels, "managedFields": owners}})
}

/// Mostly heartbeats, with a registration and a patch of labels in every twenty.
fn node_write(index: usize) -> Value {
    let beat = |kind| json!({"type": kind, "lastHeartbeatTime": "2026-01-01T00:00:00Z"});
    let conditions = ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(beat);
    match index % 20 {
        0 => event(index, "create", json!({"resource": "nodes"}), node(index)),
        1 => event(index, "patch", json!({"resource": "nodes"}), json!({"metadata": {"labels": {FIPS: "true"}}})),
        _ => {
            let status = json!({"resource": "nodes", "subresource": "status"});
            event(index, "patch", status, json!({"status": {"conditions": conditions}}))
        }
    }
}

fn lease_renewal(index: usize) -> Value {
    let lease = json!({"resource": "leases", "namespace": "kube-node-lease", "apiGroup": "coordination.k8s.io"});
    event(index, "update", lease, Value::Null)
}

fn event(index: usize, verb: &str, mut object: Value, body: Value) -> Value {
    let name = format!("node-{index}");
    object["name"] = name.clone().into();
    json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": if body.is_null() { "Metadata" } else { "Request" },
        "auditID": format!("413a4a5e-7d8d-4319-9231-{index:012}"), "stage": "ResponseComplete",
        "requestURI": format!("/api/v1/{}/{name}?timeout=10s", object["resource"].as_str().unwrap_or_default()),
        "verb": verb,
        "user": {"username": format!("system:node:{name}"), "groups": ["system:nodes", "system:authenticated"]},
        "sourceIPs": ["192.0.2.7"], "userAgent": "kubelet/v1.34.3 (linux/amd64) kubernetes/df11db1",
        "objectRef": object, "responseStatus": {"metadata": {}, "code": 200}, "requestObject": body,
        "requestReceivedTimestamp": "2026-01-01T00:00:00.757224Z", "stageTimestamp": "2026-01-01T00:00:00.760036Z",
        "annotations": {"authorization.k8s.io/decision": "allow", "authorization.k8s.io/reason": ""},
    })
}
