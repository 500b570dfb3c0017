//! The part of a pod's spec that decides where it can run. Replicas share one copy.

use serde::{Deserialize, de::IgnoredAny};

use super::{Effect, Labels, Node, NodeTerm, PodTerm, Preference, Quantity, Resources, Str, Taint, Toleration};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub node_selector: Labels,
    /// Required node affinity: any one term must match. `None` asks nothing.
    pub required: Option<Vec<NodeTerm>>,
    pub preferred: Vec<Preference>,
    pub tolerations: Vec<Toleration>,
    /// Required pod affinity.
    pub pod_affinity: Vec<PodTerm>,
    /// Required pod anti-affinity.
    pub pod_anti_affinity: Vec<PodTerm>,
    /// What the scheduler sets aside, by resource name, with one of `pods`. No amount is zero.
    pub requests: Vec<(Str, Quantity)>,
    pub priority: i32,
    /// It may take the place of pods of lower priority.
    pub preempts: bool,
    /// It has an emptyDir volume.
    pub local_data: bool,
    pub unmodelled: Vec<Unmodelled>,
    /// The command line, if this is the Cluster Autoscaler.
    pub autoscaler_flags: Option<Vec<Str>>,
}

/// Something that the scheduler weighs and nodegate does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
pub enum Unmodelled {
    #[strum(to_string = "persistent volumes")]
    Volumes,
    #[strum(to_string = "topology spread")]
    Spread,
    #[strum(to_string = "host ports")]
    HostPorts,
    #[strum(to_string = "resource claims")]
    Claims,
    #[strum(to_string = "scheduling gates")]
    Gates,
    #[strum(to_string = "another scheduler")]
    Scheduler,
    #[strum(to_string = "namespace labels")]
    NamespaceLabels,
    #[strum(to_string = "an unknown toleration operator")]
    Operator,
    #[strum(to_string = "preemption")]
    Preemption,
}

impl Shape {
    /// Whether the nodeSelector and the required node affinity allow this node.
    pub fn admits(&self, node: &Node) -> bool {
        self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.required.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }

    /// The sum of the weights of the preferred node affinities that this node meets.
    pub fn score(&self, node: &Node) -> i64 {
        self.preferred.iter().filter(|wish| wish.term.matches(node)).map(|wish| i64::from(wish.weight)).sum()
    }

    /// `None` when the answer rests on an operator that we do not know.
    pub fn tolerates(&self, taint: &Taint) -> Option<bool> {
        let answers = self.tolerations.iter().map(|toleration| toleration.tolerates(taint));
        if answers.clone().any(|answer| answer == Some(true)) {
            Some(true)
        } else {
            answers.min().unwrap_or(Some(false))
        }
    }

    /// Whether the taint surely keeps a new pod off a node.
    pub fn is_barred_by(&self, taint: &Taint) -> bool {
        matches!(taint.effect, Effect::NoSchedule | Effect::NoExecute) && self.tolerates(taint) == Some(false)
    }
}

/// A PodSpec as the API sends it. `Env` is what to make of a container's environment.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec<Env: Default = IgnoredAny> {
    pub node_name: Option<Str>,
    pub host_network: Option<bool>,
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
    topology_spread_constraints: Option<Vec<Spread>>,
    resource_claims: Option<Vec<IgnoredAny>>,
    scheduling_gates: Option<Vec<IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container<Env: Default> {
    pub env: Option<Env>,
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
    host_port: Option<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    empty_dir: Option<IgnoredAny>,
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spread {
    when_unsatisfiable: Option<Str>,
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
#[serde(rename_all = "camelCase")]
struct NodeTerms {
    node_selector_terms: Option<Vec<NodeTerm>>,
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
            if init.restart_policy.as_deref() == Some("Always") {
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

    pub fn into_shape(mut self) -> Shape {
        let affinity = self.affinity.take().unwrap_or_default();
        let node_affinity = affinity.node_affinity.unwrap_or_default();
        let [pod_affinity, pod_anti_affinity] = [affinity.pod_affinity, affinity.pod_anti_affinity]
            .map(|affinity| affinity.and_then(|affinity| affinity.required).unwrap_or_default());
        let tolerations = self.tolerations.take().unwrap_or_default();
        let volumes = || self.volumes.iter().flatten();
        let mut ports = self.all_containers().flat_map(|container| container.ports.iter().flatten());
        let mut spreads = self.topology_spread_constraints.iter().flatten();
        let uses = [
            (Unmodelled::Volumes, volumes().any(|v| v.persistent_volume_claim.is_some() || v.ephemeral.is_some())),
            (Unmodelled::Spread, spreads.any(|spread| spread.when_unsatisfiable.as_deref() != Some("ScheduleAnyway"))),
            (Unmodelled::HostPorts, ports.any(|port| port.host_port.is_some_and(|number| number > 0))),
            (Unmodelled::Claims, self.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty())),
            (Unmodelled::Gates, self.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty())),
            (Unmodelled::Scheduler, !matches!(self.scheduler_name.as_deref(), None | Some("" | "default-scheduler"))),
            (Unmodelled::NamespaceLabels, !pod_affinity.iter().chain(&pod_anti_affinity).all(PodTerm::is_modelled)),
            (Unmodelled::Operator, tolerations.iter().any(|t| !matches!(&*t.operator, "" | "Equal" | "Exists"))),
        ];
        drop(ports);
        let autoscaler = self.all_containers().find(|container| container.is_autoscaler());
        Shape {
            required: node_affinity.required.map(|required| required.node_selector_terms.unwrap_or_default()),
            preferred: node_affinity.preferred.unwrap_or_default(),
            tolerations,
            pod_affinity,
            pod_anti_affinity,
            requests: self.requests(),
            priority: self.priority.unwrap_or_default(),
            preempts: self.preemption_policy.as_deref() != Some("Never"),
            local_data: volumes().any(|volume| volume.empty_dir.is_some()),
            unmodelled: uses.into_iter().filter_map(|(what, used)| used.then_some(what)).collect(),
            autoscaler_flags: autoscaler.map(|container| container.command_line().map(Str::from).collect()),
            node_selector: self.node_selector,
        }
    }
}
