//! The kinds of machine.

use serde_json::{Value, json};

pub const GPU_RESOURCE: &str = "nvidia.com/gpu";

pub struct NodePool {
    pub name: &'static str,
    /// Of the fleet.
    percent: usize,
    pub instance_type: &'static str,
    pub arch: &'static str,
    cores: u32,
    gibibytes: u32,
    gpus: u32,
    /// The key and value of a taint that keeps ordinary pods off.
    pub dedicated: Option<(&'static str, &'static str)>,
}

const fn pool(name: &'static str, percent: usize, instance_type: &'static str, cores: u32, gibibytes: u32) -> NodePool {
    NodePool { name, percent, instance_type, arch: "amd64", cores, gibibytes, gpus: 0, dedicated: None }
}

/// It takes the nodes that the others leave.
pub static GENERAL: NodePool = pool("general", 0, "m6i.4xlarge", 16, 64);
pub static BATCH: NodePool = pool("batch", 17, "c6i.4xlarge", 16, 32);
pub static DB: NodePool = NodePool { dedicated: Some(("dedicated", "db")), ..pool("db", 10, "r6i.4xlarge", 16, 128) };
pub static GPU: NodePool =
    NodePool { gpus: 4, dedicated: Some((GPU_RESOURCE, "present")), ..pool("gpu", 14, "g5.12xlarge", 48, 192) };
pub static EDGE: NodePool = NodePool { arch: "arm64", ..pool("edge", 12, "c7g.2xlarge", 8, 16) };

/// How many of `nodes` each pool has.
pub fn sizes(nodes: usize) -> Vec<(&'static NodePool, usize)> {
    let least = [(&BATCH, 3), (&DB, 4), (&GPU, 3), (&EDGE, 3)];
    let mut sizes = Vec::from(least.map(|(pool, least)| (pool, (nodes * pool.percent / 100).max(least))));
    sizes.insert(0, (&GENERAL, nodes - sizes.iter().map(|(_, size)| size).sum::<usize>()));
    sizes
}

impl NodePool {
    pub fn is(&self, other: &NodePool) -> bool {
        self.name == other.name
    }

    /// No names stand for all pools.
    pub fn is_among(&self, names: &[&str]) -> bool {
        names.is_empty() || names.contains(&self.name)
    }

    /// What is left when the system has taken its thousandths of a core and its mebibytes.
    pub fn resources(&self, (cpu, memory): (u32, u32)) -> Value {
        let mut resources = json!({
            "cpu": format!("{}m", self.cores * 1000 - cpu),
            "memory": format!("{}Mi", self.gibibytes * 1024 - memory),
            "pods": "250",
        });
        if self.gpus > 0 {
            resources[GPU_RESOURCE] = self.gpus.to_string().into();
        }
        resources
    }
}
