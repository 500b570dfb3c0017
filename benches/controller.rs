//! Times a controller on a real control plane, beside what that server can do at best.
//!
//! `cargo bench --bench controller -- [--nodes N] [--rules N] [-- COMMAND ARGUMENT…]`
//!
//! CPU and memory are read from `/proc`, so they are shown on Linux only.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    collections::HashSet,
    fs::{self, File},
    process::{ExitCode, Stdio},
    time::{Duration, Instant},
};

use clap::Parser;
use futures::{StreamExt, stream};
use http::Method;
use nodegate::{
    cluster::{Access, Api, Call, Store, Watches, paths},
    model::Kind,
};
use serde_json::{Value, json};
use support::{ControlPlane, NODES, RULES};
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};

const REQUESTS_AT_ONCE: usize = 16;
const SINGLE_NODES: usize = 20;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(2..))]
    nodes: u32,
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    rules: u32,
    /// The longest that one phase may take, in seconds
    #[arg(long, default_value_t = 300)]
    limit: u64,
    /// The controller, which finds the cluster in KUBECONFIG [default: nodegate's]
    #[arg(last = true)]
    command: Vec<String>,
}

struct Bench {
    plane: ControlPlane,
    api: Api,
    store: Store,
    rules: usize,
    limit: Duration,
}

#[tokio::main]
async fn main() -> ExitCode {
    // Cargo appends `--bench`, which would land in the controller's command line.
    let args = Args::parse_from(std::env::args().filter(|arg| arg != "--bench"));
    let plane = ControlPlane::start().await;
    plane.install_crd(support::rule_crd()).await;
    let (api, store) = (Api::from_client(plane.client(), Access::ReadWrite), Store::default());
    let _watches = Watches::start(&api, &store, &[Kind::Nodes]);
    let bench = Bench { plane, api, store, rules: args.rules as usize, limit: Duration::from_secs(args.limit) };
    println!("{} nodes, {} rules", args.nodes, args.rules);
    match bench.run(args.nodes as usize, args.command).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(unfinished) => {
            eprintln!("{unfinished}");
            ExitCode::FAILURE
        }
    }
}

impl Bench {
    async fn run(&self, nodes: usize, command: Vec<String>) -> Result<(), String> {
        let names = |prefix: &str| (0..nodes).map(|number| format!("{prefix}-{number:05}")).collect::<Vec<_>>();
        let (fleet, joiners) = (names("node"), names("joiner"));
        self.phase("setup", self.registrations(&fleet), &fleet, 0).await?;
        let on = self.phase("floor", self.taintings(&fleet, self.rules), &fleet, self.rules).await?;
        let floor = (on + self.phase("floor", self.taintings(&fleet, 0), &fleet, 0).await?) / 2;
        row("floor", format!("{:.2} s", floor.as_secs_f64()), "tainting every node directly");

        let mut controller = self.spawn(command)?;
        sleep(Duration::from_secs(2)).await;
        if let Ok(Some(status)) = controller.try_wait() {
            let log = fs::read_to_string(self.plane.folder().join("controller.log")).unwrap_or_default();
            return Err(format!("the controller ended with {status}:\n{log}"));
        }
        self.await_quiet().await;
        let (pid, server) = (controller.id().expect("it is running"), self.plane.api_pid());
        let (writes_before, server_before) = (self.writes().await, cpu_seconds(server));
        let outcome = self.phases(&fleet, &joiners, floor, pid).await;

        let server_cpu = cpu_seconds(server).zip(server_before).map(|(after, before)| after - before);
        if let Some((own, server)) = cpu_seconds(pid).zip(server_cpu) {
            row(
                "controller CPU",
                format!("{own:.2} s"),
                &format!("{:.3}x the API server's {server:.1} s", own / server),
            );
        }
        let writes = self.writes().await;
        let notes = [format!("for {} changes", 3 * nodes), String::new(), String::new()];
        for (at, (label, note)) in ["node writes", "status writes", "Events"].into_iter().zip(notes).enumerate() {
            row(label, (writes[at] - writes_before[at]).to_string(), &note);
        }
        outcome
    }

    async fn phases(&self, fleet: &[String], joiners: &[String], floor: Duration, pid: u32) -> Result<(), String> {
        let timed = async |label: &str, calls: Vec<Call>, group: &[String], taints: usize| {
            let took = self.phase(label, calls, group, taints).await;
            let took = took.inspect_err(|_| memory_row("peak memory", pid))?;
            row(label, format!("{:.2} s", took.as_secs_f64()), &format!("{:.2}x floor", took.div_duration_f64(floor)));
            self.await_quiet().await;
            Ok::<_, String>(())
        };
        let rule = |number| support::rule(&format!("gate-{number}"), &[(&need(number), "True")], &[("pool", "bench")]);
        let rules = (0..self.rules).map(|number| Call::create(RULES, &rule(number))).collect();
        timed("enforce", rules, fleet, self.rules).await?;

        let (singles, others) = fleet.split_at(SINGLE_NODES.min(fleet.len() / 2));
        let mut latencies = vec![];
        for single in singles.chunks(1) {
            latencies.push(self.phase("one node", self.recoveries(single), single, 0).await?.as_secs_f64() * 1000.0);
            sleep(Duration::from_millis(200)).await;
        }
        latencies.sort_by(f64::total_cmp);
        let (median, slowest) = (latencies[latencies.len() / 2], latencies[latencies.len() - 1]);
        row("one node, median", format!("{median:.1} ms"), &format!("slowest {slowest:.1} ms"));
        self.await_quiet().await;

        timed("storm", self.recoveries(others), others, 0).await?;
        memory_row("peak memory", pid);
        timed("join", self.registrations(joiners), joiners, self.rules).await?;
        memory_row("after the join", pid);
        Ok(())
    }

    /// Sends `calls`, and times how long it takes until each node of `group` has this many readiness taints.
    async fn phase(&self, label: &str, calls: Vec<Call>, group: &[String], taints: usize) -> Result<Duration, String> {
        let follower = self.store.follow();
        let mut waiting: HashSet<&str> = group.iter().map(String::as_str).collect();
        let started = Instant::now();
        let arrivals = async {
            while !waiting.is_empty() {
                follower.changed().await;
                let (cluster, touched) = follower.take();
                let arrived = |name: &str| {
                    let node = cluster.nodes.get(name);
                    node.is_some_and(|node| node.taints.iter().filter(|taint| taint.is_readiness()).count() == taints)
                };
                if touched.all_nodes {
                    waiting.retain(|name| !arrived(name));
                }
                touched.nodes.iter().filter(|name| arrived(name)).for_each(|name| _ = waiting.remove(name.as_str()));
            }
            started.elapsed()
        };
        let sending = stream::iter(calls).for_each_concurrent(REQUESTS_AT_ONCE, |call| self.send(call));
        let ended = timeout(self.limit, async { tokio::join!(arrivals, sending).0 }).await;
        let done = group.len() - waiting.len();
        ended.map_err(|_| format!("{label}: {done} of {} nodes after {} s", group.len(), self.limit.as_secs()))
    }

    async fn send(&self, call: Call) {
        while let Err(error) = self.api.send(call.clone().metadata_only().deadline(self.limit)).await {
            assert_eq!(error.code(), Some(429), "{error}");
            sleep(Duration::from_millis(100)).await;
        }
    }

    fn registrations(&self, names: &[String]) -> Vec<Call> {
        let register =
            |name: &String| Call::create(NODES, &cloud_node(name, self.rules)).query("fieldManager", "kubelet");
        names.iter().map(register).collect()
    }

    fn taintings(&self, names: &[String], taints: usize) -> Vec<Call> {
        let taints = (0..taints).map(|number| support::taint(&format!("readiness.k8s.io/gate-{number}"), "NoSchedule"));
        let patch = json!({"spec": {"taints": Vec::from_iter(taints)}});
        names.iter().map(|name| strategic_patch(paths::node(name), &patch)).collect()
    }

    fn recoveries(&self, names: &[String]) -> Vec<Call> {
        let conditions = (0..self.rules).map(|number| support::condition(&need(number), "True"));
        let patch = json!({"status": {"conditions": Vec::from_iter(conditions)}});
        let report =
            |name: &String| strategic_patch(paths::node(name) + "/status", &patch).query("fieldManager", "reporter");
        names.iter().map(report).collect()
    }

    fn spawn(&self, mut command: Vec<String>) -> Result<Child, String> {
        if command.is_empty() {
            command = [&*support::binary().to_string_lossy(), "controller", "--health-probe-bind-address=0"]
                .map(String::from)
                .into();
        }
        let log = File::create(self.plane.folder().join("controller.log")).expect("create a log");
        let mut process = Command::new(&command[0]);
        process.args(&command[1..]).env("KUBECONFIG", self.plane.kubeconfig()).kill_on_drop(true);
        process.stdin(Stdio::null()).stdout(log.try_clone().expect("share the log")).stderr(log);
        process.spawn().map_err(|error| format!("cannot start {}: {error}", command[0]))
    }

    /// Waits until status and Events are written too, so that one phase does not pay for the one before.
    async fn await_quiet(&self) {
        let quiet = async {
            let mut before = None;
            loop {
                let now = Some(self.writes().await);
                if now == std::mem::replace(&mut before, now) {
                    return;
                }
                sleep(Duration::from_secs(3)).await;
            }
        };
        _ = timeout(self.limit, quiet).await;
    }

    /// How many writes the server has had: to existing nodes, to the status of rules, and of Events.
    async fn writes(&self) -> [u64; 3] {
        let metrics = self.plane.json().get("/metrics").await;
        let requests = metrics.as_str().unwrap_or_default().lines();
        let requests = requests.filter(|line| line.starts_with("apiserver_request_total{"));
        let kinds = [("nodes", "", 1), ("nodereadinessrules", "status", 1), ("events", "", 0)];
        kinds.map(|(resource, subresource, first_verb)| {
            let counted = |line: &&str| {
                let has = |label: &str, value: &str| line.contains(&format!(",{label}=\"{value}\""));
                let verbs = &["POST", "PUT", "PATCH", "APPLY"][first_verb..];
                has("resource", resource)
                    && has("subresource", subresource)
                    && verbs.iter().any(|verb| has("verb", verb))
            };
            requests
                .clone()
                .filter(counted)
                .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
                .sum::<f64>() as u64
        })
    }
}

fn need(rule: usize) -> String {
    format!("example.com/Agent{rule}Ready")
}

fn strategic_patch(path: String, patch: &Value) -> Call {
    Call::with_body(Method::PATCH, path, "application/strategic-merge-patch+json", patch)
}

/// An unready node with the labels and images of one in a managed cloud, since size sets what a write costs.
fn cloud_node(name: &str, rules: usize) -> Value {
    let needs: Vec<_> = (0..rules).map(need).collect();
    let pressures = ["MemoryPressure", "DiskPressure", "PIDPressure"];
    let conditions: Vec<_> = needs.iter().map(String::as_str).chain(pressures).map(|kind| (kind, "False")).collect();
    let mut node = support::node(name, &[("pool", "bench")], &conditions);
    for number in 0..20 {
        node["metadata"]["labels"][format!("cloud.example.com/trait-{number}")] = "present".into();
    }
    let image = |number: usize| {
        let repository = format!("registry.example.com/apps/service-{number}");
        json!({"names": [format!("{repository}@sha256:{number:064x}"), format!("{repository}:1.0")], "sizeBytes": 50 << 20})
    };
    node["status"]["images"] = (0..25).map(image).collect();
    node
}

fn row(label: &str, figure: String, note: &str) {
    println!("{}", format!("{label:<18}{figure:>10}  {note}").trim_end());
}

fn memory_row(label: &str, pid: u32) {
    row(label, support::memory(pid, "VmHWM"), "");
}

fn cpu_seconds(pid: u32) -> Option<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // After the program's name, the 12th and 13th fields are user and system time.
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2).map(|field| field.parse::<f64>().ok());
    Some(ticks.sum::<Option<f64>>()? / rustix::param::clock_ticks_per_second() as f64)
}
