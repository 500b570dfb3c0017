//! A NodeClaim that never became a node, or whose node never got what was asked of it.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::Serialize;

use crate::{
    analysis::{About, Facts, Finding},
    model::{ClaimCondition, Cluster, NodeClaim, Severity, Since, Status, Str, Time},
};

/// Karpenter gives up after 15 minutes, and a machine seldom needs more than 3.
const LAUNCHING: TimeDelta = TimeDelta::minutes(5);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StalledClaims {
    pub claims: Vec<Str>,
    pub pool: Option<Str>,
    /// Of the first. `None` if Karpenter has written none.
    pub condition: Option<ClaimCondition>,
    pub has_node: bool,
}

pub(super) fn check(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, Vec<&NodeClaim>>::new();
    for claim in cluster.node_claims.values().filter(|claim| is_stalled(claim, now)) {
        let stage = claim.stalled_at.as_ref().map(|condition| (&condition.kind, &condition.reason));
        groups.entry((&claim.pool, stage)).or_default().push(claim);
    }
    let findings = groups.into_iter().map(|((pool, stage), claims)| {
        let facts = StalledClaims {
            claims: claims.iter().map(|claim| claim.name.clone()).collect(),
            pool: pool.clone(),
            condition: claims[0].stalled_at.clone(),
            has_node: claims[0].node.is_some(),
        };
        Finding {
            nodes: claims.iter().filter_map(|claim| claim.node.clone()).collect(),
            since: claims.iter().filter_map(|claim| claim.created).min().map(|at| Since { at, estimate: false }),
            about: About::Name(format!("{pool:?} {stage:?}").into()),
            ..Finding::new(if facts.has_node { Severity::Warning } else { Severity::Error }, Facts::NodeClaim(facts))
        }
    });
    findings.collect()
}

fn is_stalled(claim: &NodeClaim, now: Time) -> bool {
    let age = claim.created.map_or(TimeDelta::zero(), |created| now - created);
    match (&claim.stalled_at, &claim.node) {
        _ if claim.deleted.is_some() => false,
        // A taint that stays, or a node that is not ready, has a finding of its own.
        (Some(ClaimCondition { reason, .. }), Some(_)) => {
            matches!(reason.as_str(), "ResourceNotRegistered" | "DRADriverPoolsNotPublished") && age >= LAUNCHING * 2
        }
        (None, Some(_)) => false,
        (Some(ClaimCondition { kind, status, reason, .. }), None) => {
            let has_failed = *status == Status::False
                || kind == "Launched" && !matches!(reason.as_str(), "" | "AwaitingReconciliation");
            has_failed || age >= LAUNCHING
        }
        (None, None) => age >= LAUNCHING,
    }
}
