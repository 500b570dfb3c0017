//! Adds the planned taints to a node as it is created. It never refuses one: in doubt, it adds nothing.

use std::sync::Arc;

use chrono::TimeDelta;
use parking_lot::Mutex;

use super::{Answer, Question, joining_node};
use crate::{
    cluster::Store,
    gate::{Plan, SnapshotLedger, plan},
    model::{Kind, Node, Time},
};

/// By then an admitted node has shown in the watch, or was never created.
const IN_FLIGHT: TimeDelta = TimeDelta::seconds(10);

pub struct Joins {
    store: Store,
    /// Nodes that were tainted here and that the watch has yet to show. They count towards `nodegate/max-held`.
    in_flight: Mutex<Vec<(Time, Arc<Node>)>>,
}

impl Joins {
    pub fn new(store: Store) -> Self {
        Self { store, in_flight: Mutex::default() }
    }

    pub fn admit(&self, question: &Question, now: Time) -> Answer {
        let (Some(object), None) = (question.object, question.old_object) else { return Answer::default() };
        let mut cluster = self.store.snapshot();
        // A rule may have gone unseen, and then nothing would lift its taint.
        if !cluster.feed(Kind::Rules).is_live() || !cluster.feed(Kind::Nodes).listed {
            tracing::warn!("a node joins unchecked, because the rules are not known");
            return Answer::default();
        }
        let (mut node, outline) = match joining_node::read(object, &cluster) {
            Ok(read) => read,
            Err(error) => {
                tracing::warn!(%error, "a node joins unchecked, because it cannot be read");
                return Answer::default();
            }
        };
        let mut in_flight = self.in_flight.lock();
        in_flight.retain(|(at, other)| now - *at < IN_FLIGHT && !cluster.nodes.contains_key(&other.name));
        for joining in in_flight.iter().map(|(_, other)| other.clone()).chain([Arc::new(node.clone())]) {
            cluster.nodes.insert(joining.name.clone(), joining);
        }
        let ledger = SnapshotLedger::new(&cluster, cluster.rules.values());
        // Releasing is left to the controller, which also records a finished bootstrap.
        let holds = Plan { hold: plan(&node, cluster.rules.values(), &ledger, now).hold, ..Plan::default() };
        if holds.is_empty() {
            return Answer::default();
        }
        let patch = outline.json_patch(&holds.patch(&node, now));
        node.taints = holds.taints(&node, now);
        if !question.dry_run {
            for rule in &holds.hold {
                tracing::info!(node = %node.name, rule = %rule.name, "holding a node as it joins");
            }
            in_flight.push((now, Arc::new(node)));
        }
        Answer { patch, ..Answer::default() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json, value::to_raw_value};

    use super::*;
    use crate::model::{Cluster, Rule};

    fn joins(annotations: Value) -> Joins {
        let spec = json!({
            "conditions": [{"type": "A", "requiredStatus": "True"}], "enforcementMode": "continuous",
            "nodeSelector": {}, "taint": {"key": "readiness.k8s.io/r", "effect": "NoSchedule"},
        });
        let rule = json!({"metadata": {"name": "r", "annotations": annotations}, "spec": spec});
        let mut cluster = Cluster::default();
        cluster.load(Vec::<Node>::new());
        cluster.load(vec![serde_json::from_value::<Rule>(rule).unwrap()]);
        Joins::new(Store::new(cluster))
    }

    fn taints(joins: &Joins, node: Value, dry_run: bool, second: i64) -> bool {
        let object = to_raw_value(&node).unwrap();
        let question = Question { uid: String::new(), dry_run, object: Some(&object), old_object: None };
        let answer = joins.admit(&question, Time::UNIX_EPOCH + TimeDelta::seconds(second));
        assert_eq!(answer.refusal, None);
        !answer.patch.is_empty()
    }

    fn named(name: &str) -> Value {
        json!({"metadata": {"name": name}, "spec": {}})
    }

    #[test]
    fn nodes_that_join_together_stay_within_max_held() {
        let joins = joins(json!({"nodegate/max-held": "2"}));
        assert!(taints(&joins, named("tried"), true, 0));
        assert_eq!(["a", "b", "c"].map(|name| taints(&joins, named(name), false, 0)), [true, true, false]);
        assert!(taints(&joins, named("b"), false, 1), "a second attempt takes no more room");
        assert!(taints(&joins, named("c"), false, 60), "the others were never created");
    }

    #[test]
    fn in_doubt_a_node_joins_as_it_is() {
        assert!(!taints(&joins(json!({})), json!({"metadata": 7}), false, 0));
        assert!(!taints(&Joins::new(Store::default()), named("a"), false, 0));
    }
}
