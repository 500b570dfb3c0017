# The flight recorder. It has an account of its own, which can only read.
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodegate-recorder, namespace: $NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodegate-recorder}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodegate-viewer}
subjects: [{kind: ServiceAccount, name: nodegate-recorder, namespace: $NAMESPACE}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nodegate-recorder, namespace: $NAMESPACE}
spec:
  replicas: 1
  # A second pod could not take the lock on a shared volume.
  strategy: {type: Recreate}
  selector: {matchLabels: $RECORDER_PODS}
  template:
    metadata: {labels: $RECORDER_PODS}
    spec:
      serviceAccountName: nodegate-recorder
      nodeSelector: {kubernetes.io/os: linux}
      # Its recording goes with the pod, so no rule may evict it in the incident that it is there for.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
        - {operator: Exists, effect: NoExecute}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: recorder
          image: $IMAGE
          command: [/nodegate]
          args: [record, /data/recording, --max-size=500Mi]
          volumeMounts: [{name: data, mountPath: /data}]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes: [{name: data, emptyDir: {sizeLimit: 1Gi}}]
