# Keeps new pods off a node while its agent is down.
# The agent and its reporter must tolerate the taint.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: security-agent
  annotations:
    nodegate/hold-after: 30s
    nodegate/stale-after: 15m
spec:
  conditions:
    - type: falco.org/FalcoReady
      requiredStatus: "True"
  taint:
    key: readiness.k8s.io/security-agent
    effect: NoSchedule
  enforcementMode: continuous
  nodeSelector:
    matchExpressions:
      - key: node-role.kubernetes.io/control-plane
        operator: DoesNotExist
  dryRun: true
