# Applied in this order and removed in the opposite one. A value that starts with $ is filled in by manifests.rs.
apiVersion: v1
kind: Namespace
metadata: {name: $NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodegate-controller}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules]
    verbs: [get, list, watch, patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules/status]
    verbs: [update]
  # To check who asks for metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Its subject also records the namespace, so it comes before all that is in there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodegate-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodegate-controller}
subjects: [{kind: ServiceAccount, name: nodegate, namespace: $NAMESPACE}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodegate, namespace: $NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nodegate-lease, namespace: $NAMESPACE}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [$LEASE]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nodegate-lease, namespace: $NAMESPACE}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodegate-lease}
subjects: [{kind: ServiceAccount, name: nodegate, namespace: $NAMESPACE}]
---
# Events about nodes live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nodegate-events, namespace: default}
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nodegate-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodegate-events}
subjects: [{kind: ServiceAccount, name: nodegate, namespace: $NAMESPACE}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodegate-viewer}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [$LEASE]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodegate-metrics-reader}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: v1
kind: Service
metadata: {name: nodegate-metrics, namespace: $NAMESPACE}
spec:
  selector: $PODS
  ports: [{name: metrics, port: 8443, targetPort: metrics}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: nodegate, namespace: $NAMESPACE}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: $PODS}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nodegate, namespace: $NAMESPACE}
spec:
  replicas: 2
  selector: {matchLabels: $PODS}
  template:
    metadata: {labels: $PODS}
    spec:
      serviceAccountName: nodegate
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 15
      nodeSelector: {kubernetes.io/os: linux}
      # A toleration cannot name a prefix, and the controller must run where it holds every node. The first match
      # counts for eviction, so a pod still leaves a dead node.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {operator: Exists}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: $PODS}}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: $IMAGE
          command: [/nodegate]
          args: [controller, "--health-probe-bind-address=:8081", "--metrics-bind-address=:8443", --metrics-secure]
          ports:
            - {name: probes, containerPort: 8081}
            - {name: metrics, containerPort: 8443}
          livenessProbe: {httpGet: {path: /healthz, port: probes}, periodSeconds: 20, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: probes}, periodSeconds: 5, timeoutSeconds: 5}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
