# Label matching as observed with kube-scheduler v1.34.3: a pod's nodeSelector, or one term of its node affinity.
- name: no-constraints
  labels: {}
  selector: {}
  selects: true
- name: selector-match
  labels: {"zone": "a"}
  selector: {"matchLabels": {"zone": "a"}}
  selects: true
- name: selector-empty-value-absent-label
  labels: {"zone": "a"}
  selector: {"matchLabels": {"role": ""}}
  selects: false
- name: selector-empty-value-empty-label
  labels: {"role": ""}
  selector: {"matchLabels": {"role": ""}}
  selects: true
- name: selector-fails-affinity-ok
  labels: {"zone": "a"}
  selector: {"matchLabels": {"gpu": "true"}, "matchExpressions": [{"key": "zone", "operator": "Exists"}]}
  selects: false
- name: in-match
  labels: {"zone": "a"}
  selector: {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b", "a"]}]}
  selects: true
- name: in-empty-string-absent-key
  labels: {"zone": "a"}
  selector: {"matchExpressions": [{"key": "gpu", "operator": "In", "values": [""]}]}
  selects: false
- name: notin-absent-key
  labels: {"zone": "a"}
  selector: {"matchExpressions": [{"key": "gpu", "operator": "NotIn", "values": ["x"]}]}
  selects: true
- name: exists-empty-value
  labels: {"role": ""}
  selector: {"matchExpressions": [{"key": "role", "operator": "Exists"}]}
  selects: true
- name: exists-absent
  labels: {"zone": "a"}
  selector: {"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}
  selects: false
- name: doesnotexist-empty-value
  labels: {"role": ""}
  selector: {"matchExpressions": [{"key": "role", "operator": "DoesNotExist"}]}
  selects: false
- name: expressions-are-anded
  labels: {"zone": "a"}
  selector: {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}, {"key": "gpu", "operator": "Exists"}]}
  selects: false
