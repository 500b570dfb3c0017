//! What runs on the fleet in the opening scene.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    apps::{App, Owner},
    gates::{self, GATES, SeedRule},
    nodes::{FIPS_LABEL, Role, SeedNode},
    pools::{self, GPU_RESOURCE},
};

/// The namespaces and names of the workloads that only take up room.
const SERVICES: [(&str, &str); 12] = [
    ("shop", "web"),
    ("shop", "catalog"),
    ("platform", "gateway"),
    ("shop", "search"),
    ("data", "ingest"),
    ("platform", "auth"),
    ("shop", "cart"),
    ("data", "reports"),
    ("platform", "mailer"),
    ("shop", "reviews"),
    ("ml", "features"),
    ("platform", "thumbnails"),
];

/// `pods` is how many there should be in all, and `service_size` about how many replicas a service has.
pub fn all(members: &[SeedNode], pods: usize, service_size: usize, random: &mut Rng) -> Vec<App> {
    let mut apps = daemons(members);
    apps.extend(leads(members));
    let room = pods.saturating_sub(apps.iter().map(|app| app.homes.len()).sum());
    apps.extend(services(members, room, service_size, random));
    apps
}

fn those(members: &[SeedNode], wanted: impl Fn(&SeedNode) -> bool) -> Vec<Option<usize>> {
    members.iter().enumerate().filter(|(_, member)| wanted(member)).map(|(index, _)| Some(index)).collect()
}

/// `requests` is in thousandths of a core and in mebibytes.
fn container(name: &str, (cpu, memory): (usize, usize)) -> Value {
    json!({
        "name": name, "image": format!("registry.example/{name}:1.8"),
        "resources": {"requests": {"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")}},
    })
}

fn app(namespace: &'static str, name: &str, owner: Owner, requests: (usize, usize), homes: Vec<Option<usize>>) -> App {
    let spec = json!({"containers": [container(name, requests)]});
    App { namespace, name: name.into(), owner, uid: String::new(), spec, budget: None, homes }
}

impl App {
    fn with(mut self, spec: Value) -> Self {
        json_patch::merge(&mut self.spec, &spec);
        self
    }

    fn budgeted(self, limit: Value) -> Self {
        Self { budget: Some(limit), ..self }
    }
}

fn tolerating(keys: &[&str]) -> Value {
    keys.iter().map(|key| json!({"key": key, "operator": "Exists"})).collect()
}

fn daemons(members: &[SeedNode]) -> Vec<App> {
    let daemon = |namespace, gate: &SeedRule| {
        let locked_out = |member: &SeedNode| member.role == Role::Deadlocked && gate.is(&gates::GPU_DRIVER);
        let homes = those(members, |member| gate.selects(member.pool) && !locked_out(member));
        let mut app = app(namespace, gate.daemon, Owner::DaemonSet, (0, 0), homes);
        let reporters = GATES.iter().filter(|other| other.daemon == gate.daemon).map(|gate| {
            let mut container = container(gate.rule, (50, 128));
            container["env"] = json!([{"name": "CONDITION_TYPE", "value": gate.condition}]);
            container
        });
        app.spec = json!({"containers": reporters.collect::<Value>(), "tolerations": [{"operator": "Exists"}]});
        match gate.pools {
            [] => app,
            [pool] => app.with(json!({"nodeSelector": {"pool": pool}})),
            pools => {
                let terms = json!([{"matchExpressions": [{"key": "pool", "operator": "In", "values": pools}]}]);
                let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
                app.with(json!({"affinity": {"nodeAffinity": required}}))
            }
        }
    };
    // Every taint that a GPU node had before the newest rule was made.
    let outdated = tolerating(&[GPU_RESOURCE, &gates::CNI.taint_key(), &gates::NODE_CONFIG.taint_key()]);
    vec![
        daemon("networking", &gates::CNI),
        daemon("platform", &gates::NODE_CONFIG),
        daemon("security", &gates::SECURITY_AGENT),
        daemon("data", &gates::CSI),
        daemon("ml", &gates::GPU_DRIVER).with(json!({"tolerations": outdated})),
    ]
}

/// The workloads that the story is about.
fn leads(members: &[SeedNode]) -> Vec<App> {
    let general = |role| those(members, |member| member.pool.is(&pools::GENERAL) && member.role == role);
    let (exposed, safe) = (general(Role::OldKernel), general(Role::Plain));
    let mut trainers = those(members, |member| member.pool.is(&pools::GPU) && member.has_opened());
    let held = those(members, |member| member.role == Role::Deadlocked).len();
    trainers.extend(vec![None; held - held / 4]);
    let mut trainer = container("trainer", (32_000, 128 << 10));
    trainer["resources"]["limits"] = json!({GPU_RESOURCE: "4"});
    let mut vaults = those(members, |member| member.role == Role::Crowned);
    vaults.extend(those(members, |member| member.role == Role::Certified).into_iter().take(2));
    let grace = json!([{"key": gates::SECURITY_AGENT.taint_key(), "operator": "Exists", "effect": "NoExecute",
        "tolerationSeconds": 20}]);
    let mut session = container("sessions", (250, 2048));
    session["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    vec![
        app("ml", "trainer", Owner::ReplicaSet, (0, 0), trainers).with(json!({
            "containers": [trainer], "nodeSelector": {"pool": "gpu"}, "tolerations": tolerating(&[GPU_RESOURCE]),
        })),
        app("security", "vault", Owner::ReplicaSet, (250, 512), vaults)
            .with(json!({"nodeSelector": {FIPS_LABEL: "true"}})),
        // Each replica takes more than half a node, so an evicted one has nowhere to go.
        app("data", "postgres", Owner::StatefulSet, (8000, 96 << 10), those(members, SeedNode::has_local_disk))
            .with(json!({"nodeSelector": {"disk": "nvme"}, "tolerations": tolerating(&["dedicated"])}))
            .budgeted(json!({"maxUnavailable": 1})),
        app("shop", "checkout", Owner::ReplicaSet, (500, 1024), vec![exposed[0], exposed[exposed.len() - 1], safe[0]])
            .budgeted(json!({"minAvailable": 2})),
        app("shop", "sessions", Owner::ReplicaSet, (0, 0), vec![exposed[exposed.len() - 1], safe[1]])
            .with(json!({"containers": [session], "volumes": [{"name": "data", "emptyDir": {}}]})),
        app("platform", "queue-worker", Owner::ReplicaSet, (250, 512), vec![exposed[0], safe[0]])
            .with(json!({"tolerations": grace})),
        app("data", "migrate-orders", Owner::Nobody, (500, 512), vec![exposed[0]]),
    ]
}

/// Spreads `pods` evenly, sized to take about four cores of each node.
fn services(members: &[SeedNode], mut pods: usize, size: usize, random: &mut Rng) -> Vec<App> {
    let mut hosts = those(members, |member| member.pool.dedicated.is_none() && member.has_opened());
    random.shuffle(&mut hosts);
    let unit = (2000 / pods.div_ceil(hosts.len()).max(4)).next_multiple_of(10);
    let mut homes = hosts.into_iter().cycle();
    let mut apps = Vec::new();
    while pods > 0 {
        let wanted = random.usize(size / 2..=size * 3 / 2);
        // The last one takes the rest, or it could be so small that one eviction empties it.
        let replicas = if pods < wanted + size / 2 { pods } else { wanted };
        pods -= replicas;
        let ((namespace, name), round) = (SERVICES[apps.len() % SERVICES.len()], apps.len() / SERVICES.len());
        let name = if round == 0 { name.to_owned() } else { format!("{name}-{}", round + 1) };
        let cpu = unit * random.usize(1..=3);
        apps.push(app(namespace, &name, Owner::ReplicaSet, (cpu, 2 * cpu), homes.by_ref().take(replicas).collect()));
    }
    apps
}
