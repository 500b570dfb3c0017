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
  # To see a rival's Lease in another namespace.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [$LEASE]
    verbs: [get, list, watch]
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
    resources: [nodes, pods, namespaces, persistentvolumes, persistentvolumeclaims, events]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims]
    verbs: [get, list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules, nodereadinessevaluations]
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
  selector: $ALL_PODS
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
# Some clusters, such as GKE's, admit a critical pod only to a namespace with a quota for it. This one is too large to
# limit the namespace's other critical pods.
apiVersion: v1
kind: ResourceQuota
metadata: {name: nodegate-critical-pods, namespace: $NAMESPACE}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}]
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
      # Only taints that say nothing of a node's health, and a shorter stay than usual on a node that has failed. Any
      # other taint, a rule's too, may mean that pods cannot work there. fallback.yaml is for when all nodes have one.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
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
