# Apply this beside remote-account.yaml for the Workloads detail, which gives free accelerators and running work.
# It is a much wider right: whoever has the token can read every pod, with its environment.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trainingclusters-viewer-workloads
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trainingclusters-viewer-workloads
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trainingclusters-viewer-workloads}
subjects:
  - {kind: ServiceAccount, name: viewer, namespace: trainingclusters-viewer}
