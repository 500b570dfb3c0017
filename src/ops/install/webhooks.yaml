# A value that starts with $ is filled in by manifests.rs.
apiVersion: v1
kind: Secret
metadata: {name: nodegate-webhook, namespace: $NAMESPACE}
type: kubernetes.io/tls
data: {tls.crt: $CERTIFICATE, tls.key: $KEY}
---
apiVersion: v1
kind: Service
metadata: {name: nodegate-webhook, namespace: $NAMESPACE}
spec:
  selector: $ALL_PODS
  ports: [{name: webhook, port: 443, targetPort: webhook}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: nodegate}
webhooks:
  - name: create.nodegate.readiness.node.x-k8s.io
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      caBundle: $AUTHORITY
      service: {name: nodegate-webhook, namespace: $NAMESPACE, path: $VALIDATE_PATH}
    rules:
      - {apiGroups: [readiness.node.x-k8s.io], apiVersions: [v1alpha1], resources: [nodereadinessrules], operations: [CREATE]}
  # With the controller down, a person must still be able to stop a rule, exempt a node or lift a finalizer.
  - name: update.nodegate.readiness.node.x-k8s.io
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      caBundle: $AUTHORITY
      service: {name: nodegate-webhook, namespace: $NAMESPACE, path: $VALIDATE_PATH}
    rules:
      - {apiGroups: [readiness.node.x-k8s.io], apiVersions: [v1alpha1], resources: [nodereadinessrules], operations: [UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: nodegate}
webhooks:
  - name: join.nodegate.readiness.node.x-k8s.io
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: NoneOnDryRun
    # A later webhook may add the labels that a rule selects.
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    clientConfig:
      caBundle: $AUTHORITY
      service: {name: nodegate-webhook, namespace: $NAMESPACE, path: $JOIN_PATH}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [CREATE]}
