//! Each thing that placement models, as a pod that waits for a node.

use serde_json::{Value, json};

use crate::{
    scene::*,
    support::{gate, merged},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub enum Feature {
    /// Meets the room that resizes and nominations take.
    LargeRequest,
    InitContainers,
    Nominated,
    SchedulingGate,
    HostPort,
    PodAffinity,
    NamespaceSelector,
    SpreadOverZones,
    SpreadOverNodes,
    TwoSpreads,
    ZonalVolume,
    LocalVolume,
    ClaimAwaitingItsPod,
    ClaimUnboundOrMissing,
    ReadWriteOncePod,
    Devices,
}

impl Feature {
    /// Adds a pod that uses it, and returns its namespace and name.
    pub fn add_pod(self, scene: &mut Scene) -> (&'static str, String) {
        let (namespace, app) = (scene.pick(NAMESPACES), scene.pick(APPS));
        let mut spec = self.spec(scene, namespace, app);
        if scene.one_in(4) {
            spec["nodeSelector"] = json!({"pool": "usual"});
        }
        if scene.one_in(3) {
            spec["tolerations"] = json!([{"key": gate("network")["key"], "operator": "Exists"}]);
        }
        let mut patch = json!({"spec": spec});
        if self == Self::Nominated {
            patch["status"] = json!({"nominatedNodeName": node_name(scene.any_node())});
        }
        (namespace, scene.pod(namespace, app, patch))
    }

    fn spec(self, scene: &mut Scene, namespace: &str, app: &str) -> Value {
        let asking = |millis: usize| json!({"resources": {"requests": {"cpu": format!("{millis}m")}}});
        match self {
            Self::LargeRequest => container(asking(scene.dice.usize(1000..5000))),
            Self::InitContainers => {
                let named = |name, patch| merged(json!({"name": name, "image": "example.com/init"}), patch);
                let sidecar = merged(asking(scene.dice.usize(500..2000)), json!({"restartPolicy": "Always"}));
                let mut init = [named("sidecar", sidecar), named("setup", asking(scene.dice.usize(1000..3000)))];
                scene.dice.shuffle(&mut init);
                json!({"initContainers": init})
            }
            Self::Nominated => merged(container(asking(900)), json!({"priorityClassName": IMPORTANT})),
            Self::SchedulingGate => json!({"schedulingGates": [{"name": "example.com/quota"}]}),
            Self::HostPort => {
                let (port, protocol) = (scene.pick(PORTS), scene.pick(["TCP", "TCP", "UDP"]));
                let address = scene.pick(["", "127.0.0.1"]);
                let port = json!({"containerPort": port, "hostPort": port, "protocol": protocol, "hostIP": address});
                container(json!({"ports": [port]}))
            }
            Self::PodAffinity => affinity(scene, json!({})),
            Self::NamespaceSelector => {
                let secret = scene.pick(["true", "false"]);
                affinity(scene, json!({"namespaceSelector": {"matchLabels": {"secret": secret}}}))
            }
            Self::SpreadOverZones => spreading(scene, app, &[ZONE]),
            Self::SpreadOverNodes => spreading(scene, app, &[HOST]),
            Self::TwoSpreads => spreading(scene, app, &[ZONE, HOST]),
            Self::ZonalVolume => {
                let zone = scene.pick(ZONES);
                mounting(&scene.bound_claim(namespace, ZONE, zone, "ReadWriteOnce"))
            }
            Self::LocalVolume => {
                let host = node_name(scene.any_node());
                mounting(&scene.bound_claim(namespace, HOST, &host, "ReadWriteOnce"))
            }
            Self::ClaimAwaitingItsPod => {
                let class = scene.pick(["on-demand", "local"]);
                mounting(&scene.unbound_claim(namespace, class))
            }
            Self::ClaimUnboundOrMissing if scene.one_in(2) => mounting("absent"),
            Self::ClaimUnboundOrMissing => mounting(&scene.unbound_claim(namespace, "at-once")),
            Self::ReadWriteOncePod => {
                let node = scene.any_node();
                let spec = mounting(&scene.bound_claim(namespace, ZONE, zone_of(node), "ReadWriteOncePod"));
                if scene.one_in(2) {
                    let user = merged(spec.clone(), json!({"nodeName": node_name(node)}));
                    scene.pod(namespace, app, json!({"spec": user, "status": {"phase": "Running"}}));
                }
                spec
            }
            Self::Devices => {
                let mut request = json!({"count": scene.dice.usize(1..3)});
                if scene.one_in(2) {
                    let expression = format!("device.attributes['{GPUS}'].model == 'a'");
                    request["selectors"] = json!([{"cel": {"expression": expression}}]);
                }
                let claim = scene.device_claim(namespace, request, json!({}));
                json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]})
            }
        }
    }
}

fn affinity(scene: &mut Scene, patch: Value) -> Value {
    let selector = json!({"matchLabels": {"app": scene.pick(APPS)}});
    let term = merged(json!({"topologyKey": scene.pick([HOST, HOST, ZONE]), "labelSelector": selector}), patch);
    let relation = scene.pick(["podAffinity", "podAntiAffinity"]);
    json!({"affinity": {relation: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn spreading(scene: &mut Scene, app: &str, keys: &[&str]) -> Value {
    let constraints = keys.iter().map(|key| {
        let mut constraint = json!({
            "topologyKey": key, "maxSkew": scene.pick([1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": app}},
        });
        let options = [
            ("minDomains", json!(scene.pick([2, 5]))),
            ("nodeTaintsPolicy", json!("Honor")),
            ("nodeAffinityPolicy", json!("Ignore")),
            ("matchLabelKeys", json!(["track"])),
        ];
        for (field, value) in options {
            if scene.one_in(3) {
                constraint[field] = value;
            }
        }
        constraint
    });
    json!({"topologySpreadConstraints": Value::from_iter(constraints)})
}
