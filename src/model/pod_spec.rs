//! A PodSpec as the API sends it, and the shape and claims that it comes to.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    HostPort, Labels, PodClaim, PodTerm, Preference, Quantity, Resources, Selector, Shape, Spread, Str, Toleration,
    Unmodelled, pod_status::PodStatus, scheduling::NodeTerms,
};

/// `Env` is what to make of a container's environment.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec<Env: Default = IgnoredAny> {
    pub node_name: Option<Str>,
    host_network: Option<bool>,
    containers: Option<Vec<Container<Env>>>,
    init_containers: Option<Vec<Container<Env>>>,
    node_selector: Labels,
    affinity: Option<Affinity>,
    tolerations: Option<Vec<Toleration>>,
    resources: Option<Requirements>,
    overhead: Option<Resources>,
    priority: Option<i32>,
    preemption_policy: Option<Str>,
    scheduler_name: Option<Str>,
    volumes: Option<Vec<Volume>>,
    topology_spread_constraints: Option<Vec<WireSpread>>,
    resource_claims: Option<Vec<Reference>>,
    scheduling_gates: Option<Vec<Reference>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container<Env: Default> {
    pub env: Option<Env>,
    name: String,
    image: Option<String>,
    command: Option<Vec<String>>,
    args: Option<Vec<String>>,
    resources: Option<Requirements>,
    restart_policy: Option<Str>,
    ports: Option<Vec<Port>>,
}

#[derive(Deserialize)]
struct Requirements {
    requests: Option<Resources>,
    limits: Option<Resources>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Port {
    host_port: Option<u16>,
    protocol: Option<Str>,
    #[serde(rename = "hostIP")]
    host_ip: Option<Str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: Option<String>,
    empty_dir: Option<IgnoredAny>,
    persistent_volume_claim: Option<Reference>,
    ephemeral: Option<IgnoredAny>,
    /// The in-tree sources that the scheduler has filters for. A volume has one source at most.
    #[serde(alias = "awsElasticBlockStore", alias = "gcePersistentDisk", alias = "azureDisk")]
    #[serde(alias = "cinder", alias = "rbd", alias = "iscsi", alias = "portworxVolume")]
    inline_disk: Option<IgnoredAny>,
}

/// A scheduling gate, a volume's claim or a resource claim.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    name: Option<Str>,
    #[serde(alias = "resourceClaimName")]
    claim_name: Option<Str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireSpread {
    when_unsatisfiable: Option<Str>,
    topology_key: Option<Str>,
    max_skew: Option<usize>,
    min_domains: Option<usize>,
    label_selector: Option<Selector>,
    match_label_keys: Option<Vec<Str>>,
    node_affinity_policy: Option<Str>,
    node_taints_policy: Option<Str>,
}

impl WireSpread {
    fn into_required(mut self, labels: &Labels) -> Option<Spread> {
        if self.when_unsatisfiable.as_deref() == Some("ScheduleAnyway") {
            return None;
        }
        if let Some(selector) = &mut self.label_selector {
            let own =
                self.match_label_keys.iter().flatten().filter_map(|key| Some((key.clone(), labels.get(key)?.clone())));
            selector.match_labels.extend(own);
        }
        Some(Spread {
            topology_key: self.topology_key.unwrap_or_default(),
            max_skew: self.max_skew.unwrap_or(1),
            min_domains: self.min_domains.unwrap_or(1),
            selector: self.label_selector,
            honours_affinity: self.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: self.node_taints_policy.as_deref() == Some("Honor"),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Affinity {
    node_affinity: Option<NodeAffinity>,
    pod_affinity: Option<PodAffinity>,
    pod_anti_affinity: Option<PodAffinity>,
}

#[derive(Default, Deserialize)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeTerms>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Option<Vec<Preference>>,
}

#[derive(Deserialize)]
struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Vec<PodTerm>>,
}

impl<Env: Default> Container<Env> {
    pub fn command_line(&self) -> impl Iterator<Item = &str> {
        self.command.iter().chain(&self.args).flatten().map(String::as_str)
    }

    /// A limit stands in for a missing request, as the API server defaults it in pods but not in templates.
    fn requests(&self) -> impl Iterator<Item = (&Str, &Quantity)> {
        self.resources.iter().flat_map(|Requirements { requests, limits }| {
            let unrequested = |name: &Str| !requests.as_ref().is_some_and(|requests| requests.contains_key(name));
            requests.iter().flatten().chain(limits.iter().flatten().filter(move |(name, _)| unrequested(name)))
        })
    }

    fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }

    /// During a resize the scheduler sets aside the greater of what is asked for and what the container has.
    fn take_in_resize(&mut self, status: &PodStatus) {
        let Some(granted) = status.granted(&self.name) else { return };
        for (name, granted) in [("cpu", granted.cpu), ("memory", granted.memory)] {
            let asked = self.requests().find(|(own, _)| *own == name).map(|(_, amount)| *amount);
            let counted = if status.resize_is_infeasible() { granted } else { granted.max(asked) };
            if counted != asked {
                let resources = self.resources.get_or_insert(Requirements { requests: None, limits: None });
                resources.requests.get_or_insert_default().insert(name.into(), counted.unwrap_or_default());
            }
        }
    }

    /// As `--flag=value`. They may come as one string for a shell. No other argument is kept, since one may be a secret.
    fn taint_flags(&self) -> Vec<Str> {
        let words = self.command_line().flat_map(|line| line.split([' ', '\n', '=', '"', '\'']));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let is_about_taints =
            |flag: &str| flag.starts_with('-') && flag.trim_end_matches("-prefix").ends_with("-taint");
        words.windows(2).filter(|pair| is_about_taints(pair[0])).map(|pair| pair.join("=").into()).collect()
    }

    fn is_autoscaler(&self) -> bool {
        let mut paths = self.image.iter().chain(self.command.iter().flatten().take(1));
        paths.any(|path| {
            path.rsplit('/').next().and_then(|name| name.split([':', '@']).next()) == Some("cluster-autoscaler")
        })
    }
}

fn add<'a>(total: &mut Resources, amounts: impl IntoIterator<Item = (&'a Str, &'a Quantity)>) {
    for (name, amount) in amounts {
        let sum = total.entry(name.clone()).or_default();
        sum.0 = sum.0.saturating_add(amount.0);
    }
}

impl<Env: Default> PodSpec<Env> {
    pub fn all_containers(&self) -> impl Iterator<Item = &Container<Env>> {
        self.containers.iter().chain(&self.init_containers).flatten()
    }

    fn requests(&self) -> Vec<(Str, Quantity)> {
        let (mut total, mut peak) = (Resources::new(), Resources::new());
        for init in self.init_containers.iter().flatten() {
            if init.is_sidecar() {
                add(&mut total, init.requests());
                continue;
            }
            for (name, amount) in init.requests() {
                let beside_sidecars = amount.0.saturating_add(total.get(name).map_or(0, |sum| sum.0));
                let peak = peak.entry(name.clone()).or_default();
                peak.0 = peak.0.max(beside_sidecars);
            }
        }
        add(&mut total, self.containers.iter().flatten().flat_map(Container::requests));
        for (name, peak) in peak {
            let sum = total.entry(name).or_default();
            *sum = peak.max(*sum);
        }
        total.extend(self.resources.iter().flat_map(|own| own.requests.clone()).flatten());
        add(&mut total, self.overhead.iter().flatten());
        total.insert("pods".into(), Quantity(1000));
        total.into_iter().filter(|(_, amount)| amount.0 > 0).collect()
    }

    /// The containers that run for as long as the pod does.
    fn lasting_containers(&self) -> impl Iterator<Item = &Container<Env>> {
        self.containers.iter().flatten().chain(self.init_containers.iter().flatten().filter(|init| init.is_sidecar()))
    }

    pub fn take_in_resizes(&mut self, status: &PodStatus) {
        let sidecars = self.init_containers.iter_mut().flatten().filter(|init| init.is_sidecar());
        for container in self.containers.iter_mut().flatten().chain(sidecars) {
            container.take_in_resize(status);
        }
    }

    pub fn claims(&self, pod: &str, status: &PodStatus) -> Box<[PodClaim]> {
        let volumes = self.volumes.iter().flatten().filter_map(|volume| match &volume.persistent_volume_claim {
            Some(claim) => Some(PodClaim::Volume(claim.claim_name.clone().unwrap_or_default())),
            None => {
                let name = volume.name.as_deref().unwrap_or_default();
                volume.ephemeral.map(|_| PodClaim::EphemeralVolume(format!("{pod}-{name}").into()))
            }
        });
        let devices = self.resource_claims.iter().flatten().map(|claim| {
            let mut made = status.resource_claim_statuses.iter().flatten().filter(|made| made.name == claim.name);
            match &claim.claim_name {
                Some(name) => PodClaim::SharedDevices(name.clone()),
                None => PodClaim::OwnDevices(made.find_map(|made| made.resource_claim_name.clone())),
            }
        });
        volumes.chain(devices).collect()
    }

    fn host_ports(&self) -> Vec<HostPort> {
        let ports = self.lasting_containers().flat_map(|container| container.ports.iter().flatten());
        let ports = ports.filter_map(|port| {
            Some(HostPort {
                port: port.host_port.filter(|number| *number > 0)?,
                protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
                address: port.host_ip.clone().filter(|address| !matches!(address.as_str(), "" | "0.0.0.0")),
            })
        });
        ports.collect()
    }

    /// `labels` are the pod's.
    pub fn into_shape(mut self, labels: &Labels) -> Shape {
        let affinity = self.affinity.take().unwrap_or_default();
        let node_affinity = affinity.node_affinity.unwrap_or_default();
        let [pod_affinity, pod_anti_affinity] = [affinity.pod_affinity, affinity.pod_anti_affinity]
            .map(|affinity| affinity.and_then(|affinity| affinity.required).unwrap_or_default());
        let tolerations = self.tolerations.take().unwrap_or_default();
        let spreads = self.topology_spread_constraints.take().into_iter().flatten();
        let volumes = || self.volumes.iter().flatten();
        let uses = [
            (Unmodelled::InlineDisks, volumes().any(|volume| volume.inline_disk.is_some())),
            (Unmodelled::Scheduler, !matches!(self.scheduler_name.as_deref(), None | Some("" | "default-scheduler"))),
            (Unmodelled::Operator, tolerations.iter().any(|t| !matches!(&*t.operator, "" | "Equal" | "Exists"))),
        ];
        let autoscaler = self.all_containers().find(|container| container.is_autoscaler());
        Shape {
            required: node_affinity.required.map(|required| required.terms),
            preferred: node_affinity.preferred.unwrap_or_default(),
            tolerations,
            pod_affinity,
            pod_anti_affinity,
            spreads: spreads.filter_map(|spread| spread.into_required(labels)).collect(),
            host_ports: self.host_ports(),
            scheduling_gates: self.scheduling_gates.iter().flatten().filter_map(|gate| gate.name.clone()).collect(),
            host_network: self.host_network == Some(true),
            requests: self.requests(),
            priority: self.priority.unwrap_or_default(),
            preempts: self.preemption_policy.as_deref() != Some("Never"),
            local_data: volumes().any(|volume| volume.empty_dir.is_some()),
            unmodelled: uses.into_iter().filter_map(|(what, used)| used.then_some(what)).collect(),
            autoscaler_flags: autoscaler.map(Container::taint_flags),
            node_selector: self.node_selector,
        }
    }
}
