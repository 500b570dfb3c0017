# A merge patch that turns the Deployment in controller.yaml into one for when a readiness taint holds every node.
metadata: {name: nodegate-fallback}
spec:
  replicas: 1
  selector: {matchLabels: $FALLBACK_PODS}
  template:
    metadata: {labels: $FALLBACK_PODS}
    spec:
      # A toleration cannot name a prefix, so only tolerating every taint covers every rule. That takes in
      # PreferNoSchedule, whose score would outweigh the affinity below. The first match counts for eviction, so the
      # pod still leaves a node that is dead or has no network.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {key: node.cilium.io/agent-not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        - {operator: Exists}
      # The scheduler now sees no difference between nodes, and would pick the emptiest: one that does not work yet.
      # Pod affinity scores higher than free room, so the pod follows others that only go where pods can run.
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: $PODS}}
            - weight: 20
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                namespaces: [kube-system]
                labelSelector: {matchLabels: {k8s-app: kube-dns}}
        # Pods on a dead node linger, and go on drawing this one there. Its own lingering copies cancel that out. Each
        # counts twice, by this pod's term and by its own.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 45
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: {matchLabels: $FALLBACK_PODS}
                matchLabelKeys: [pod-template-hash]
