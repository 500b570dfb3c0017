# Keeps pods off a GPU node until its driver works.
# The driver and its reporter must tolerate the taint.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: gpu-driver
spec:
  conditions:
    - type: nvidia.com/DriverReady
      requiredStatus: "True"
  taint:
    key: readiness.k8s.io/gpu-driver
    effect: NoSchedule
  enforcementMode: bootstrap-only
  nodeSelector:
    matchLabels:
      nvidia.com/gpu.present: "true"
  dryRun: true
