//! Times reading a saved cluster, and each question asked of it.
//!
//! `cargo bench --bench triage -- [NODES] [PODS] [FILE]`. With FILE, the cluster is kept there for `--from`.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../tests/support/usage.rs"]
mod usage;

use std::{
    fs::File,
    hint::black_box,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use nodegate::{
    analysis::{self, Scenario},
    cluster::saved,
    model::{Key, Rule},
};
use serde_json::{Value, json};

#[allow(dead_code)]
#[path = "../tests/support/objects.rs"]
mod objects;
use objects::merged;

const REPLICAS: usize = 50;
const RUNS: usize = 7;
const ZONE: &str = "topology.kubernetes.io/zone";
const DRIVER: &str = "disks.example.com";

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let size = |at: usize, default| arguments.get(at).map_or(default, |text| text.parse().expect("a number"));
    let (nodes, pods) = (size(0, 5000), size(1, 150_000));
    let folder = tempfile::tempdir().unwrap();
    let file = arguments.get(2).map_or(folder.path().join("cluster.json"), PathBuf::from);
    write_cluster(&file, nodes, pods);
    let megabytes = file.metadata().unwrap().len() as f64 / 1e6;
    println!("{nodes} nodes, {pods} pods, {megabytes:.0} MB of JSON\n");

    let started = Instant::now();
    let mut status = Command::new(env!("CARGO_BIN_EXE_nodegate"));
    assert!(status.arg("status").arg("--from").arg(&file).output().unwrap().status.success());
    println!("{:44} {:>9.0} MB/s", "status --from, start to exit", megabytes / started.elapsed().as_secs_f64());
    let cluster = saved::load(&[file]).unwrap();
    println!("{:44} {:>12}", "resident with the cluster loaded", usage::memory(std::process::id(), "VmRSS"));

    let now = cluster.saved_at.unwrap();
    println!("\n{:44} {:>9} {:>9}  result", "", "median ms", "worst ms");
    let rule: &Rule = &cluster.rules["agent"];
    for (name, scenario) in [("blast radius, now", Scenario::Now), ("blast radius, if all fail", Scenario::AllFail)] {
        time(name, || {
            let radius = analysis::blast_radius(&cluster, rule, scenario, now);
            black_box(radius.remarks());
            radius.summary()
        });
    }
    for (name, pod) in
        [("why pod", "waiting-1"), ("why pod, with anti-affinity", "waiting-0"), ("why pod, with spread", "waiting-4")]
    {
        let pod = cluster.pods.get(&Key::new("default", pod)).unwrap();
        time(name, || nodegate::report::why_pod(&cluster, pod, now).cause);
    }
    let node = cluster.nodes.values().next().unwrap();
    time("why node", || format!("{} lines", nodegate::report::why_node(&cluster, node, now).remarks.len()));
    time("pending workloads", || nodegate::report::pending_reports(&cluster, now).len().to_string());
    time("findings", || {
        nodegate::report::describe_all(analysis::all_findings(&cluster, &[], now), now).len().to_string()
    });
}

fn time(name: &str, mut work: impl FnMut() -> String) {
    let mut result = String::new();
    let mut times: [f64; RUNS] = std::array::from_fn(|_| {
        let started = Instant::now();
        result = work();
        started.elapsed().as_secs_f64() * 1000.0
    });
    times.sort_by(f64::total_cmp);
    println!("{name:44} {:>9.1} {:>9.1}  {result}", times[RUNS / 2], times[RUNS - 1]);
}

/// As `kubectl get -o json` prints it. A tenth of the nodes fail the rule to preview, and a pool is held by another.
fn write_cluster(file: &Path, nodes: usize, pods: usize) {
    let agent = objects::rule("agent", &[("AgentReady", "True")], &[]);
    let agent = merged(agent, json!({"spec": {"dryRun": true, "taint": {"effect": "NoExecute"}}}));
    let gpu = objects::rule("gpu", &[("GPUReady", "True")], &[("pool", "pool-0")]);
    let apps = pods.div_ceil(REPLICAS);
    let home = |i: usize| i * 7919 % 1_000_003 % nodes;
    let running = (0..pods).flat_map(|i| {
        let (name, app) = (format!("app-{}-{i}", i % apps), i % apps);
        let storage = (app % 10 == 2).then(|| volume_and_claim(&name, app, home(i) % 3));
        storage.into_iter().flatten().chain([pod(&name, &format!("node-{}", home(i)), app)])
    });
    let waiting = (0..(pods / 50).max(2)).map(|i| {
        let held_pool = json!({"metadata": {"namespace": "default"}, "spec": {"nodeSelector": {"pool": "pool-0"}}});
        merged(pod(&format!("waiting-{i}"), "", i % 200), held_pool)
    });
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "zonal"},
        "provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer",
    });
    let items = (0..nodes)
        .flat_map(|i| [node(i), csi_node(i)])
        .chain([class])
        .chain(running)
        .chain(waiting)
        .chain((0..apps).step_by(3).map(budget))
        .chain([reporter(), agent, gpu]);

    let mut out = BufWriter::new(File::create(file).unwrap());
    out.write_all(br#"{"apiVersion": "v1", "items": ["#).unwrap();
    for (i, item) in items.enumerate() {
        let formatter = serde_json::ser::PrettyFormatter::with_indent(b"    ");
        out.write_all(if i == 0 { b"\n" } else { b",\n" }).unwrap();
        serde::Serialize::serialize(&item, &mut serde_json::Serializer::with_formatter(&mut out, formatter)).unwrap();
    }
    out.write_all(br#"], "kind": "List"}"#).unwrap();
    out.flush().unwrap();
}

fn node(i: usize) -> Value {
    let (pool, zone) = (format!("pool-{}", i % 20), format!("zone-{}", i % 3));
    let mut labels = vec![("pool", &*pool), (ZONE, &zone)];
    let filler: Vec<_> = (0..16).map(|label| format!("example.com/label-{label}")).collect();
    labels.extend(filler.iter().map(|key| (&**key, "value")));
    let agent = if i % 10 == 3 { "False" } else { "True" };
    let conditions =
        [("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False"), ("AgentReady", agent)];
    let taints = i.is_multiple_of(20).then(|| [objects::taint("readiness.k8s.io/gpu", "NoSchedule")]);
    let images = (0..20)
        .map(|image| json!({"names": [format!("example.com/image-{image}@sha256:{i:064}")], "sizeBytes": 1 << 27}));
    let rest = json!({"spec": {"taints": taints}, "status": {"images": images.collect::<Value>()}});
    merged(objects::node(&format!("node-{i}"), &labels, &conditions), rest)
}

/// Half of the workloads share one namespace, and the rest have a hundred between them.
fn namespace(app: usize) -> String {
    if app.is_multiple_of(2) { "default".into() } else { format!("team-{}", app % 200) }
}

/// Workloads differ in their requests; a tenth each keep apart, keep to a pool or have a volume, and a third spread.
fn pod(name: &str, node: &str, app: usize) -> Value {
    let label = format!("app-{app}");
    let apart = json!({"labelSelector": {"matchLabels": {"app": label}}, "topologyKey": "kubernetes.io/hostname"});
    let constraints = match app % 10 {
        0 => json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}}),
        1 => json!({"nodeSelector": {"pool": format!("pool-{}", app / 10 % 20)}}),
        2 => json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}),
        _ => json!({}),
    };
    let spread = json!({
        "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": label}},
    });
    let constraints = merged(constraints, json!({"topologySpreadConstraints": (app % 3 == 1).then_some([spread])}));
    let tolerations = ["not-ready", "unreachable"].map(|state| {
        json!({"key": format!("node.kubernetes.io/{state}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
    });
    let container = json!({
        "name": "main", "image": format!("example.com/{label}:v1"),
        "env": (0..8).map(|i| json!({"name": format!("SETTING_{i}"), "value": "a value"})).collect::<Value>(),
        "resources": {"requests": {"cpu": format!("{}m", 100 + app % 37 * 20), "memory": format!("{}Mi", 128 << (app % 4))}},
    });
    let conditions =
        ["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(|kind| objects::condition(kind, "True"));
    let rest = json!({
        "metadata": {"namespace": namespace(app), "creationTimestamp": "2025-01-01T00:00:00Z"},
        "spec": merged(constraints, json!({"containers": [container], "tolerations": tolerations})),
        "status": (!node.is_empty()).then(|| json!({"phase": "Running", "conditions": conditions})),
    });
    merged(objects::pod(name, node, &label), rest)
}

fn csi_node(i: usize) -> Value {
    let name = format!("node-{i}");
    let driver = json!({"name": DRIVER, "nodeID": name, "topologyKeys": [ZONE], "allocatable": {"count": 25}});
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": [driver]}})
}

fn volume_and_claim(name: &str, app: usize, zone: usize) -> [Value; 2] {
    let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [format!("zone-{zone}")]}]});
    let (size, both) =
        (json!({"storage": "10Gi"}), json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "zonal"}));
    let volume = json!({
        "capacity": size, "csi": {"driver": DRIVER, "volumeHandle": name},
        "claimRef": {"namespace": namespace(app), "name": name}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let claim = json!({"volumeName": name, "resources": {"requests": size}});
    let bound = json!({"pv.kubernetes.io/bind-completed": "yes"});
    [
        ("PersistentVolume", json!({"name": name}), volume),
        ("PersistentVolumeClaim", json!({"name": name, "namespace": namespace(app), "annotations": bound}), claim),
    ]
    .map(|(kind, metadata, spec)| {
        let spec = merged(both.clone(), spec);
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec, "status": {"phase": "Bound"}})
    })
}

fn budget(app: usize) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": format!("app-{app}"), "namespace": namespace(app)},
        "spec": {"maxUnavailable": "10%", "selector": {"matchLabels": {"app": format!("app-{app}")}}},
    })
}

fn reporter() -> Value {
    let variables = ["AgentReady", "GPUReady"].map(|kind| json!({"env": [{"name": "CONDITION_TYPE", "value": kind}]}));
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "reporter", "namespace": "kube-system"},
        "spec": {"template": {"spec": {"containers": variables}}},
    })
}
