# Prometheus alert rules for nodegate. Load this as a rule file, or use it as the spec of a PrometheusRule.
groups:
  - name: nodegate
    rules:
      - alert: NodegateNodesStuck
        expr: max by (rule) (nodegate_longest_hold_seconds) > 900
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Rule {{ $labels.rule }} has held a node for {{ $value | humanizeDuration }}.
          description: "`nodegate status` shows the nodes, the cause and the fix."
      - alert: NodegateBrakeTripped
        expr: max by (rule) (nodegate_spared_nodes) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Rule {{ $labels.rule }} is at nodegate/max-held, and {{ $value }} failing nodes still take pods.
          description: When many nodes fail at once, suspect the reporter before the nodes.
      - alert: NodegateNoLeader
        expr: absent(leader_election_master_status{name="ba65f13e.readiness.node.x-k8s.io"} == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No controller is enforcing the readiness rules.
          description: Held nodes stay held and failing nodes stay open. Read the logs of the controller's pods.
      - alert: NodegateWritesFailing
        expr: sum by (rule, reason) (rate(node_readiness_failures_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Rule {{ $labels.rule }} keeps failing with {{ $labels.reason }}.
          description: The rule's status.failedNodes has the server's answers.
      - alert: NodegateWatchDown
        expr: min by (resource) (nodegate_watch_up) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A controller cannot watch {{ $labels.resource }}.
          description: Its log says why.
