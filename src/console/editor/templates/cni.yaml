# Keeps pods off a new node until its network is up.
# The CNI's own DaemonSet must tolerate the taint.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: cni
spec:
  conditions:
    - type: projectcalico.org/CalicoReady
      requiredStatus: "True"
  taint:
    key: readiness.k8s.io/cni
    effect: NoSchedule
  enforcementMode: bootstrap-only
  nodeSelector:
    matchExpressions:
      - key: node-role.kubernetes.io/control-plane
        operator: DoesNotExist
  dryRun: true
