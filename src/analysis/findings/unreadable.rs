//! Objects that cannot be decoded, and that everything else therefore leaves out.

use crate::{
    analysis::{About, Facts, Finding},
    model::{Cluster, Kind, Severity, Str, Time},
};

/// One finding for each node and each rule, and one for each other kind.
pub(super) fn check(cluster: &Cluster, _: Time) -> Vec<Finding> {
    let mut found = Vec::new();
    for &kind in Kind::ALL {
        let unreadable = &cluster.feed(kind).unreadable;
        let finding = |severity, objects, cause: &Str, name: String| {
            let facts = Facts::Unreadable { resource: kind, objects, cause: cause.clone() };
            Finding::new(severity, facts).about(About::Name(name.into()))
        };
        if matches!(kind, Kind::Nodes | Kind::Rules) {
            for (key, cause) in unreadable {
                let mut one = finding(Severity::Error, vec![key.clone()], cause, format!("{}/{key}", kind.resource()));
                if kind == Kind::Nodes {
                    one.nodes.push(key.name.clone());
                } else {
                    one.rule = Some(key.name.clone());
                }
                found.push(one);
            }
        } else if let Some((_, cause)) = unreadable.get_min() {
            found.push(finding(Severity::Warning, unreadable.keys().cloned().collect(), cause, kind.resource().into()));
        }
    }
    found
}
