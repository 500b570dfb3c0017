//! A rule that is not in the cluster yet, or not enforcing yet.

use crate::model::{Cluster, Rule};

/// The rule as it would be once applied and enforced. A draft carries on from the rule of its name, so that the
/// nodes which finished that one's bootstrap, or which that one holds, are still known.
pub fn as_enforced(cluster: &Cluster, rule: &Rule) -> Rule {
    let mut rule = rule.enforced();
    if let Some(old) = cluster.rules.get(&rule.name).filter(|_| rule.uid.is_empty()) {
        rule.bootstrap_keys.extend(old.bootstrap_keys.iter().cloned());
        rule.uid = old.uid.clone();
        rule.record = old.record.clone();
    }
    rule
}
