//! Adds the planned taints to a node as it is created. It never refuses one: in doubt, it adds nothing.

use super::{AdmissionRequest, AdmissionResponse, joining_node};
use crate::{
    gate::{Basis, Extras, Ledger, Plan, plan},
    model::{Cluster, Kind, Node, Rule, Time},
};

/// What any replica may decide alone.
struct AnyReplica;

impl Ledger for AnyReplica {
    fn remembers(&self, _: &Rule, _: &Node) -> bool {
        false
    }

    /// Without its finalizer a rule could go and leave the taint. Only the leader can count towards a limit, and it
    /// holds the node as soon as it exists.
    fn has_room(&self, rule: &Rule, _: &Node) -> bool {
        rule.has_finalizer() && rule.brakes.max_held.is_none()
    }

    fn basis(&self) -> Basis {
        Basis::Observation
    }
}

pub fn admit(cluster: &Cluster, request: &AdmissionRequest, now: Time) -> AdmissionResponse {
    let (Some(object), None) = (request.object, request.old_object) else { return AdmissionResponse::default() };
    // A rule may have gone unseen, and then nothing would lift its taint.
    if !cluster.feed(Kind::Rules).is_live() {
        tracing::warn!("a node joins unchecked, because the rules are not known");
        return AdmissionResponse::default();
    }
    let (mut node, outline) = match joining_node::read(object, cluster) {
        Ok(read) => read,
        Err(error) => {
            tracing::warn!(%error, "a node joins unchecked, because it cannot be read");
            return AdmissionResponse::default();
        }
    };
    node.seen.server_ahead = cluster.server_ahead;
    // Releasing is left to the controller, which also records a finished bootstrap.
    let hold = plan(&node, cluster.rules.values(), &AnyReplica, now).hold;
    if hold.is_empty() {
        return AdmissionResponse::default();
    }
    if !request.dry_run {
        for rule in &hold {
            tracing::info!(node = %node.name, rule = %rule.name, "holding a node as it joins");
        }
    }
    let holds = Plan { hold, extras: Extras::Note, ..Plan::default() };
    AdmissionResponse { patch: outline.json_patch(&holds.patch(&node, now)), ..AdmissionResponse::default() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json, value::to_raw_value};

    use super::*;
    use crate::model::{FINALIZER, HELD_BY, MAX_HELD};

    fn cluster(metadata: Value) -> Cluster {
        let spec = json!({
            "conditions": [{"type": "A", "requiredStatus": "True"}], "enforcementMode": "continuous",
            "nodeSelector": {}, "taint": {"key": "readiness.k8s.io/r", "effect": "NoSchedule"},
        });
        let mut cluster = Cluster::default();
        cluster.load(vec![serde_json::from_value::<Rule>(json!({"metadata": metadata, "spec": spec})).unwrap()]);
        cluster
    }

    /// The patch, as text.
    fn admitted(cluster: &Cluster, node: Value) -> String {
        let object = to_raw_value(&node).unwrap();
        let request = AdmissionRequest { uid: String::new(), dry_run: false, object: Some(&object), old_object: None };
        let answer = admit(cluster, &request, Time::UNIX_EPOCH);
        assert_eq!(answer.refusal, None);
        answer.patch.to_string()
    }

    #[test]
    fn only_a_rule_with_its_finalizer_and_no_limit_taints() {
        for (metadata, taints) in [
            (json!({"name": "r", "finalizers": [FINALIZER]}), true),
            (json!({"name": "r"}), false),
            (json!({"name": "r", "finalizers": [FINALIZER], "deletionTimestamp": "2030-01-01T00:00:00Z"}), false),
            (json!({"name": "r", "finalizers": [FINALIZER], "annotations": {MAX_HELD: "2"}}), false),
        ] {
            let patch = admitted(&cluster(metadata.clone()), json!({"metadata": {"name": "a"}}));
            assert_eq!(patch.contains("/spec/taints"), taints, "{metadata}");
            assert!(!patch.contains("labels"), "NodeRestriction would refuse the node");
        }
    }

    #[test]
    fn a_node_with_full_annotations_gets_the_taint_and_no_note() {
        let cluster = cluster(json!({"name": "r", "finalizers": [FINALIZER]}));
        for (size, noted) in [(10, true), ((256 << 10) - 4, false)] {
            let patch =
                admitted(&cluster, json!({"metadata": {"name": "a", "annotations": {"own": "x".repeat(size)}}}));
            assert!(patch.contains("/spec/taints"));
            assert_eq!(patch.contains(&HELD_BY.replace('/', "~1")), noted);
        }
    }

    #[test]
    fn in_doubt_a_node_joins_as_it_is() {
        assert_eq!(admitted(&cluster(json!({"name": "r", "finalizers": [FINALIZER]})), json!({"metadata": 7})), "[]");
        assert_eq!(admitted(&Cluster::default(), json!({"metadata": {"name": "a"}})), "[]");
    }
}
