//! ClusterRoleBindings that give nodes too much, or a ServiceAccount the status of every node.

use foldhash::HashMap;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Subject};

use crate::{
    analysis::trust::{Grant, Holder},
    cluster::{Api, ApiError, list},
    model::ApiResource,
};

const RBAC: &str = "rbac.authorization.k8s.io";
const WRITES: &[&str] = &["update", "patch"];

struct Power {
    words: &'static str,
    group: &'static str,
    resources: &'static [&'static str],
    verbs: &'static [&'static str],
}

const NODE_STATUS: Power =
    Power { words: "write the status of every node", group: "", resources: &["nodes/status"], verbs: WRITES };

/// What lets a node get round NodeRestriction or a gate, or reach what its label was to keep from it.
const TOO_MUCH_FOR_A_NODE: [Power; 7] = [
    Power { words: "delete nodes", group: "", resources: &["nodes"], verbs: &["delete", "deletecollection"] },
    Power {
        words: "change readiness rules",
        group: "readiness.node.x-k8s.io",
        resources: &["nodereadinessrules"],
        verbs: &["create", "update", "patch", "delete"],
    },
    Power {
        words: "impersonate others",
        group: "",
        resources: &["users", "groups", "serviceaccounts"],
        verbs: &["impersonate"],
    },
    Power {
        words: "change RBAC",
        group: RBAC,
        resources: &["clusterroles", "clusterrolebindings"],
        verbs: &["create", "update", "patch", "bind", "escalate"],
    },
    Power { words: "read every Secret", group: "", resources: &["secrets"], verbs: &["get", "list", "watch"] },
    Power { words: "run commands in any pod", group: "", resources: &["pods/exec"], verbs: &["create", "get"] },
    Power {
        words: "change workloads",
        group: "apps",
        resources: &["daemonsets", "deployments", "statefulsets"],
        verbs: &["create", "update", "patch"],
    },
];

pub(super) async fn grants(api: &Api) -> Result<Vec<Grant>, ApiError> {
    let (bindings, roles) = tokio::try_join!(
        list::<ClusterRoleBinding>(api, ApiResource::of::<ClusterRoleBinding>().collection(None), |_| {}),
        list::<ClusterRole>(api, ApiResource::of::<ClusterRole>().collection(None), |_| {}),
    )?;
    let (bindings, roles) = (bindings.whole()?, roles.whole()?);
    let rules: HashMap<_, _> = roles.into_iter().filter_map(|role| role.metadata.name.zip(role.rules)).collect();
    let mut grants = Vec::new();
    for binding in &bindings {
        let name = binding.metadata.name.as_deref().unwrap_or_default();
        let role = &binding.role_ref.name;
        let Some(rules) = rules.get(role) else { continue };
        for subject in binding.subjects.iter().flatten() {
            for (holder, powers) in concerns(name, subject) {
                let held = powers.iter().filter(|power| rules.iter().any(|rule| power.is_in(rule)));
                let may: Vec<_> = held.map(|power| power.words).collect();
                if !may.is_empty() {
                    let namespace = subject.namespace.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
                    let subject = format!("{} {namespace}{}", subject.kind, subject.name);
                    grants.push(Grant { holder, binding: name.into(), role: role.clone(), subject, may });
                }
            }
        }
    }
    grants.sort();
    Ok(grants)
}

/// Whom the subject takes in, and what they should not have.
fn concerns(binding: &str, subject: &Subject) -> impl Iterator<Item = (Holder, &'static [Power])> {
    let (nodes, accounts) = match (subject.kind.as_str(), subject.name.as_str()) {
        ("Group", "system:authenticated") => (true, true),
        ("Group", name) => (name == "system:nodes", name.starts_with("system:serviceaccounts")),
        ("User", name) => (name.starts_with("system:node:"), name.starts_with("system:serviceaccount:")),
        // Kubernetes' own controllers need what they have.
        _ => (false, !binding.starts_with("system:controller:") || subject.namespace.as_deref() != Some("kube-system")),
    };
    let for_nodes = nodes.then_some((Holder::Nodes, &TOO_MUCH_FOR_A_NODE[..]));
    for_nodes.into_iter().chain(accounts.then_some((Holder::ServiceAccount, &[NODE_STATUS][..])))
}

impl Power {
    /// A rule that names its objects does not reach them all.
    fn is_in(&self, rule: &PolicyRule) -> bool {
        let covers = |granted: &str, wanted: &str| {
            let any_parent = granted.strip_prefix("*/").is_some_and(|sub| wanted.split('/').nth(1) == Some(sub));
            granted == "*" || granted == wanted || any_parent
        };
        let any = |granted: Option<&Vec<String>>, wanted: &[&str]| {
            granted.into_iter().flatten().any(|granted| wanted.iter().any(|wanted| covers(granted, wanted)))
        };
        rule.resource_names.as_ref().is_none_or(Vec::is_empty)
            && any(rule.api_groups.as_ref(), &[self.group])
            && any(rule.resources.as_ref(), self.resources)
            && any(Some(&rule.verbs), self.verbs)
    }
}
