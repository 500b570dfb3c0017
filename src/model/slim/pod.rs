//! The slim forms of pods and DaemonSets. Their containers become one, with no image, environment or arguments.

use serde_json::{Value, json};

use super::{SOME_TIME, Slim, metadata};
use crate::model::{
    ContainerTrouble, DaemonSet, Pod, PodClaim, PodTrouble, RemovalGuard, Shape, Spread, Unmodelled, pod::MIRROR,
    pod_status::BY_TAINT, workload::added_tolerations,
};

impl Slim for Pod {
    fn slim(&self) -> Value {
        let trouble = self.trouble.as_deref().cloned().unwrap_or_default();
        let mut annotations = json!({});
        if self.mirror {
            annotations[MIRROR] = "".into();
        }
        if let Some(guard) = self.removal_guard {
            annotations[guard.to_string()] = (guard == RemovalGuard::DoNotDisrupt).to_string().into();
        }
        let deleted = self.terminating.then(|| trouble.deleted.map_or(json!(SOME_TIME), |at| json!(at)));
        let owner =
            self.owner.as_ref().map(|owner| [json!({"kind": owner.kind, "name": owner.key.name, "controller": true})]);
        let mut pod = json!({
            "metadata": {
                "name": self.key.name, "namespace": self.key.namespace, "creationTimestamp": self.created,
                "deletionTimestamp": deleted, "labels": self.labels, "annotations": annotations,
                "finalizers": trouble.finalizers, "ownerReferences": owner,
            },
        });
        pod["spec"] = spec(&self.shape);
        pod["spec"]["nodeName"] = json!(self.node);
        if let Some(node) = &self.pinned_to {
            let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
            pod["spec"]["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": [term]});
        }
        pod["status"] = self.status(&trouble);
        self.add_claims(&mut pod);
        pod
    }
}

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

impl Pod {
    fn status(&self, trouble: &PodTrouble) -> Value {
        let ready = if self.ready { "True" } else { "False" };
        let mut conditions = vec![json!({"type": "Ready", "status": ready, "lastTransitionTime": self.ready_changed})];
        let refusal = trouble.scheduler_message.iter();
        conditions
            .extend(refusal.map(|message| json!({"type": "PodScheduled", "status": "False", "message": message})));
        if trouble.evicted_by_taint {
            conditions.push(json!({"type": "DisruptionTarget", "status": "True", "reason": BY_TAINT}));
        }
        let container = trouble.container.as_ref().map(|ContainerTrouble { name, waiting, message, restarts, last_exit }| {
            let exit = last_exit.as_ref().map(|exit| json!({"exitCode": exit.code, "reason": exit.reason, "message": exit.message}));
            let waiting = waiting.as_ref().map(|reason| json!({"reason": reason, "message": message}));
            [json!({"name": name, "restartCount": restarts, "state": {"waiting": waiting}, "lastState": {"terminated": exit}})]
        });
        json!({
            "phase": self.phase, "conditions": conditions, "containerStatuses": container,
            "nominatedNodeName": trouble.nominated_node,
        })
    }

    fn add_claims(&self, pod: &mut Value) {
        for (number, claim) in self.claims.iter().enumerate() {
            let name = number.to_string();
            let (list, item) = match claim {
                PodClaim::Volume(claim) => ("volumes", json!({"persistentVolumeClaim": {"claimName": claim}})),
                PodClaim::EphemeralVolume(claim) => {
                    ("volumes", json!({"name": claim.get(self.key.name.len() + 1..), "ephemeral": {}}))
                }
                PodClaim::SharedDevices(claim) => ("resourceClaims", json!({"name": name, "resourceClaimName": claim})),
                PodClaim::OwnDevices(made) => {
                    push(&mut pod["status"]["resourceClaimStatuses"], json!({"name": name, "resourceClaimName": made}));
                    ("resourceClaims", json!({"name": name}))
                }
            };
            push(&mut pod["spec"][list], item);
        }
    }
}

fn spec(shape: &Shape) -> Value {
    let requests = shape.requests.iter().filter(|(name, _)| name != "pods");
    let requests: Value = requests.map(|(name, amount)| (name.as_str(), json!(amount))).collect();
    let mut container = json!({"resources": {"requests": requests}});
    for port in &shape.host_ports {
        push(
            &mut container["ports"],
            json!({"hostPort": port.port, "protocol": port.protocol, "hostIP": port.address}),
        );
    }
    if let Some(flags) = &shape.autoscaler_flags {
        (container["image"], container["args"]) = ("cluster-autoscaler".into(), json!(flags));
    }
    let mut spec = json!({
        "containers": [container], "nodeSelector": shape.node_selector, "tolerations": shape.tolerations,
        "hostNetwork": shape.host_network, "priority": shape.priority,
    });
    if let Some(terms) = &shape.required {
        spec["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": terms});
    }
    for wish in &shape.preferred {
        push(&mut spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"], json!(wish));
    }
    for (relation, terms) in [("podAffinity", &shape.pod_affinity), ("podAntiAffinity", &shape.pod_anti_affinity)] {
        terms.iter().for_each(|term| push(&mut spec["affinity"][relation][REQUIRED], json!(term)));
    }
    shape.spreads.iter().for_each(|own| push(&mut spec["topologySpreadConstraints"], spread(own)));
    shape.scheduling_gates.iter().for_each(|name| push(&mut spec["schedulingGates"], json!({"name": name})));
    if !shape.preempts {
        spec["preemptionPolicy"] = "Never".into();
    }
    if shape.unmodelled.contains(&Unmodelled::Scheduler) {
        spec["schedulerName"] = "another".into();
    }
    for (source, has_one) in
        [("emptyDir", shape.local_data), ("iscsi", shape.unmodelled.contains(&Unmodelled::InlineDisks))]
    {
        if has_one {
            push(&mut spec["volumes"], json!({source: {}}));
        }
    }
    spec
}

fn spread(spread: &Spread) -> Value {
    let policy = |honours| if honours { "Honor" } else { "Ignore" };
    json!({
        "topologyKey": spread.topology_key, "maxSkew": spread.max_skew, "minDomains": spread.min_domains,
        "labelSelector": spread.selector,
        "nodeAffinityPolicy": policy(spread.honours_affinity), "nodeTaintsPolicy": policy(spread.honours_taints),
    })
}

impl Slim for DaemonSet {
    fn slim(&self) -> Value {
        let mut own = self.shape.clone();
        own.tolerations.truncate(own.tolerations.len().saturating_sub(added_tolerations(own.host_network).count()));
        let mut spec = spec(&own);
        for condition in &self.reports {
            push(&mut spec["containers"][0]["env"], json!({"name": "CONDITION_TYPE", "value": condition}));
        }
        json!({
            "metadata": metadata(&self.key),
            "spec": {"template": {"metadata": {"labels": self.labels}, "spec": spec}},
            "status": {"desiredNumberScheduled": self.desired, "numberReady": self.ready},
        })
    }
}
