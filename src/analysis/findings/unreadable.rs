//! Objects that cannot be decoded, and that everything else therefore leaves out.

use crate::{
    analysis::{Finding, kubectl::kubectl},
    model::{Cluster, Key, Kind, Remark, Severity, some_of},
};

/// One finding for each node and each rule, and one for each other kind.
pub fn unreadable(cluster: &Cluster) -> Vec<Finding> {
    let mut found = Vec::new();
    for (key, cause) in &cluster.feed(Kind::Nodes).unreadable {
        let message = format!("the node {key} cannot be read, so no rule holds or releases it: {cause}");
        found.push(Finding { nodes: vec![key.name.clone()], ..finding(Kind::Nodes, key, Severity::Error, message) });
    }
    for (key, cause) in &cluster.feed(Kind::Rules).unreadable {
        let message = format!("the rule {key} cannot be read, so it is not enforced: {cause}");
        found.push(Finding { rule: Some(key.name.clone()), ..finding(Kind::Rules, key, Severity::Error, message) });
    }
    for &kind in Kind::ALL.iter().filter(|kind| ![Kind::Nodes, Kind::Rules].contains(kind)) {
        let objects = &cluster.feed(kind).unreadable;
        if let Some((key, cause)) = objects.get_min() {
            let message =
                format!("these {} cannot be read, and are left out: {}", kind.resource(), some_of(objects.keys(), 4));
            let details = vec![Remark::plain("cause", format!("{key}: {cause}"))];
            found.push(Finding { details, ..finding(kind, key, Severity::Warning, message) });
        }
    }
    found
}

fn finding(kind: Kind, key: &Key, severity: Severity, message: String) -> Finding {
    let fix = if key.namespace.is_empty() {
        kubectl(["get", kind.resource(), &key.name, "-o", "yaml"])
    } else {
        kubectl(["-n", &key.namespace, "get", kind.resource(), &key.name, "-o", "yaml"])
    };
    Finding { fix: Some(fix), ..Finding::new("unreadable", severity, message) }
}
