//! A rule's text, for the lint and the editor.

/// A rule with nothing wrong.
pub const PLAIN: &str = r#"apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: disk
spec:
  conditions:
    - type: example.com/DiskReady
      requiredStatus: "True"
  taint:
    key: readiness.k8s.io/disk
    effect: NoSchedule
  enforcementMode: continuous
  nodeSelector:
    matchLabels:
      pool: storage
"#;

/// [`PLAIN`] with one piece changed.
pub fn plain_with(from: &str, to: &str) -> String {
    assert!(PLAIN.contains(from), "{from}");
    PLAIN.replacen(from, to, 1)
}
