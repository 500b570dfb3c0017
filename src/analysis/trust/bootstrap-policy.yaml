apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodegate-guard-bootstrap
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: a-node-or-a-reporter
      expression: >-
        request.userInfo.username.startsWith('system:node:') ||
        request.?subResource.orValue('') == 'status'
  variables:
    - name: now
      expression: object.metadata.?annotations.orValue({})
    - name: was
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
  validations:
    - expression: >-
        [variables.now, variables.was].all(side, side.all(key,
        !key.startsWith('readiness.k8s.io/bootstrap-completed-') ||
        key in variables.now && key in variables.was && variables.now[key] == variables.was[key]))
      reason: Forbidden
      message: only the controller may write readiness.k8s.io/bootstrap-completed-* annotations
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodegate-guard-bootstrap
spec:
  policyName: nodegate-guard-bootstrap
  validationActions: [Deny]
