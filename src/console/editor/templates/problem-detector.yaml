# Keeps new pods off a node with a detected fault.
# A node with no node-problem-detector passes.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: node-problems
  annotations:
    nodegate/max-held: "20%"
spec:
  conditions:
    - type: KernelDeadlock
      requiredStatus: "False"
      defaultStatus: "False"
    - type: ReadonlyFilesystem
      requiredStatus: "False"
      defaultStatus: "False"
  taint:
    key: readiness.k8s.io/node-problems
    effect: NoSchedule
  enforcementMode: continuous
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
  dryRun: true
