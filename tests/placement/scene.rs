//! A seeded cluster with zones, taints, volumes, devices and running pods.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{self, Json, gate, merged, pods_in, taint};

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const ZONES: [&str; 3] = ["east", "north", "west"];
pub const APPS: [&str; 3] = ["front", "ledger", "mail"];
pub const NAMESPACES: [&str; 3] = ["shop", "books", "vault"];
pub const PORTS: [u16; 2] = [7000, 7001];
/// Its pods are not to preempt, so the scheduler leaves their nominations alone.
pub const IMPORTANT: &str = "important";
pub const GPUS: &str = "gpu.example.com";

const NODES: usize = 12;
const RUNNING_PODS: usize = 45;
const DISKS: &str = "disks.example.com";
const STORAGE: &str = "/apis/storage.k8s.io/v1";
const DEVICES: &str = "/apis/resource.k8s.io/v1";

/// Objects are gathered first and created afterwards, so that what draws them is plain code.
pub struct Scene {
    pub dice: Rng,
    serial: usize,
    /// Each with its collection.
    objects: Vec<(String, Value)>,
}

pub fn node_name(index: usize) -> String {
    format!("node-{index:02}")
}

pub fn zone_of(index: usize) -> &'static str {
    ZONES[index % ZONES.len()]
}

pub fn mounting(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

/// A pod's spec with one container, which has these fields too.
pub fn container(fields: Value) -> Value {
    let plain = json!({"name": "main", "image": "example.com/main", "resources": {"requests": {"cpu": "400m"}}});
    json!({"containers": [merged(plain, fields)]})
}

impl Scene {
    pub fn new(seed: u64) -> Self {
        let mut scene = Self { dice: Rng::with_seed(seed), serial: 0, objects: vec![] };
        for name in NAMESPACES {
            let labels = json!({"secret": (name == "vault").to_string()});
            scene.add("/api/v1/namespaces", name, json!({"metadata": {"labels": labels}}));
        }
        let important = json!({"value": 1000, "preemptionPolicy": "Never"});
        scene.add("/apis/scheduling.k8s.io/v1/priorityclasses", IMPORTANT, important);
        scene.add_classes();
        let held_zone = scene.pick(ZONES);
        (0..NODES).for_each(|index| scene.add_node(index, held_zone));
        for _ in 0..4 {
            let (host, size) = (node_name(scene.any_node()), scene.pick(["2Gi", "40Gi"]));
            scene.volume(HOST, &host, json!({"capacity": {"storage": size}}));
        }
        (0..RUNNING_PODS).for_each(|_| scene.add_running_pod());
        scene
    }

    pub fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.dice.usize(..N)]
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.dice.usize(..chances) == 0
    }

    pub fn any_node(&mut self) -> usize {
        self.dice.usize(..NODES)
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.serial += 1;
        format!("{stem}-{}", self.serial)
    }

    fn add(&mut self, collection: &str, name: &str, object: Value) {
        self.objects.push((collection.into(), merged(object, json!({"metadata": {"name": name}}))));
    }

    fn add_classes(&mut self) {
        let classes = format!("{STORAGE}/storageclasses");
        let class = |provisioner, mode| json!({"provisioner": provisioner, "volumeBindingMode": mode});
        self.add(&classes, "at-once", class(DISKS, "Immediate"));
        self.add(&classes, "local", class("kubernetes.io/no-provisioner", "WaitForFirstConsumer"));
        let left_out = self.pick(ZONES);
        let zones = Vec::from_iter(ZONES.into_iter().filter(|zone| *zone != left_out));
        let topologies = json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": zones}]}]});
        self.add(&classes, "on-demand", merged(class(DISKS, "WaitForFirstConsumer"), topologies));
        let selector = json!({"cel": {"expression": format!("device.driver == '{GPUS}'")}});
        self.add(&format!("{DEVICES}/deviceclasses"), GPUS, json!({"spec": {"selectors": [selector]}}));
    }

    fn add_node(&mut self, index: usize, held_zone: &str) {
        let (name, zone, pool) = (node_name(index), zone_of(index), self.pick(["usual", "usual", "large"]));
        let mut taints = Vec::from_iter((zone == held_zone || self.one_in(8)).then(|| gate("network")));
        taints.extend(self.one_in(8).then(|| taint("dedicated", "NoSchedule")));
        let spec = json!({"taints": taints, "unschedulable": self.one_in(12)});
        let node = support::node(&name, &[(ZONE, zone), ("pool", pool)], &[]);
        self.add(support::NODES, &name, merged(node, json!({"spec": spec, "status": {"allocatable": {"cpu": "6"}}})));

        let driver = json!({"name": DISKS, "nodeID": name, "topologyKeys": [ZONE], "allocatable": {"count": 2}});
        self.add(&format!("{STORAGE}/csinodes"), &name, json!({"spec": {"drivers": [driver]}}));
        let devices: Vec<_> = (0..self.dice.usize(..4))
            .map(|i| json!({"name": format!("gpu-{i}"), "attributes": {"model": {"string": self.pick(["a", "b"])}}}))
            .collect();
        let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
        let slice = json!({"driver": GPUS, "nodeName": name, "pool": pool, "devices": devices});
        self.add(&format!("{DEVICES}/resourceslices"), &name, json!({"spec": slice}));
        if !devices.is_empty() && self.one_in(3) {
            self.allocated_devices(NAMESPACES[0], index);
        }
    }

    fn add_running_pod(&mut self) {
        let (node, namespace, app) = (self.any_node(), self.pick(NAMESPACES), self.pick(APPS));
        let mut patch = json!({"spec": {"nodeName": node_name(node)}, "status": {"phase": "Running"}});
        let extra = match self.dice.usize(..10) {
            0..3 => json!({"spec": mounting(&self.bound_claim(namespace, ZONE, zone_of(node), "ReadWriteOnce"))}),
            3..5 => {
                let port = self.pick(PORTS);
                json!({"spec": container(json!({"ports": [{"containerPort": port, "hostPort": port}]}))})
            }
            // It was made smaller, and its kubelet has yet to follow.
            5 => {
                let had = json!({"cpu": "2500m"});
                let status = json!({"name": "main", "allocatedResources": had, "resources": {"requests": had}});
                json!({"status": {"containerStatuses": [status]}})
            }
            6 => json!({"status": {"phase": "Succeeded"}}),
            _ => json!({}),
        };
        patch = merged(patch, extra);
        self.pod(namespace, app, patch);
    }

    pub fn pod(&mut self, namespace: &str, app: &str, patch: Value) -> String {
        let (name, labels) = (self.fresh(app), json!({"app": app, "track": self.pick(["stable", "canary"])}));
        let plain = json!({"metadata": {"labels": labels}, "spec": container(json!({}))});
        self.add(&pods_in(namespace), &name, merged(plain, patch));
        name
    }

    /// On the nodes whose label `key` is `place`. On one host, it is a local volume.
    fn volume(&mut self, key: &str, place: &str, patch: Value) -> String {
        let name = self.fresh("volume");
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [place]}]});
        let source = match key {
            HOST => json!({"storageClassName": "local", "local": {"path": "/data"}}),
            _ => json!({"storageClassName": "at-once", "csi": {"driver": DISKS, "volumeHandle": name}}),
        };
        let plain = json!({
            "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"],
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        let phase = if patch["claimRef"].is_null() { "Available" } else { "Bound" };
        let spec = merged(merged(plain, source), patch);
        self.add("/api/v1/persistentvolumes", &name, json!({"spec": spec, "status": {"phase": phase}}));
        name
    }

    fn claim(&mut self, namespace: &str, name: &str, patch: Value) {
        let plain = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "8Gi"}}}});
        self.add(&format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims"), name, merged(plain, patch));
    }

    pub fn unbound_claim(&mut self, namespace: &str, class: &str) -> String {
        let name = self.fresh("claim");
        self.claim(namespace, &name, json!({"spec": {"storageClassName": class}}));
        name
    }

    pub fn bound_claim(&mut self, namespace: &str, key: &str, place: &str, mode: &str) -> String {
        let name = self.fresh("claim");
        let reference = json!({"namespace": namespace, "name": name});
        let volume = self.volume(key, place, json!({"accessModes": [mode], "claimRef": reference}));
        let class = if key == HOST { "local" } else { "at-once" };
        let bound = json!({
            "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"accessModes": [mode], "storageClassName": class, "volumeName": volume},
            "status": {"phase": "Bound"},
        });
        self.claim(namespace, &name, bound);
        name
    }

    /// A ResourceClaim whose one request has these fields too.
    pub fn device_claim(&mut self, namespace: &str, request: Value, status: Value) -> String {
        let (name, exactly) = (self.fresh("devices"), merged(json!({"deviceClassName": GPUS}), request));
        let claim = json!({"spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}, "status": status});
        self.add(&format!("{DEVICES}/namespaces/{namespace}/resourceclaims"), &name, claim);
        name
    }

    /// A ResourceClaim that has the node's first device.
    fn allocated_devices(&mut self, namespace: &str, node: usize) {
        let host = node_name(node);
        let result = json!({"request": "gpu", "driver": GPUS, "pool": host, "device": "gpu-0"});
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host]}]});
        let allocation = json!({"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [term]}});
        self.device_claim(namespace, json!({}), json!({"allocation": allocation}));
    }

    pub async fn create(&self, api: &Json) {
        for (collection, object) in &self.objects {
            if collection == support::NODES {
                api.add_node(object).await;
                continue;
            }
            api.create(collection, object).await;
            if let Some(status) = object.get("status") {
                let name = object["metadata"]["name"].as_str().unwrap();
                api.merge_patch(&format!("{collection}/{name}/status"), &json!({"status": status})).await;
            }
        }
    }
}
