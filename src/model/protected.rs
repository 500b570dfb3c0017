//! Which labels the NodeRestriction admission plugin keeps a node from setting on itself.

/// The labels in protected domains that a kubelet may still set.
const KUBELET_LABELS: [&str; 10] = [
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];

/// Whether NodeRestriction refuses a node that sets, changes or drops this label.
pub fn is_protected_label(key: &str) -> bool {
    let Some((prefix, _)) = key.split_once('/') else { return false };
    let within = |domain: &str| prefix.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'));
    (within("kubernetes.io") || within("k8s.io"))
        && !within("node.kubernetes.io")
        && !within("kubelet.kubernetes.io")
        && !KUBELET_LABELS.contains(&key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_what_an_api_server_answered() {
        for row in include_str!("../../tests/trust/cases/labels.tsv").lines().skip(1) {
            let (key, node_may_set) = row.split_once('\t').unwrap();
            assert_eq!(is_protected_label(key), node_may_set == "no", "{key}");
        }
    }
}
