# Apply this to the cluster that is to be mirrored. It makes an account that can only list, and its token.
apiVersion: v1
kind: Namespace
metadata:
  name: trainingclusters-viewer
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: viewer
  namespace: trainingclusters-viewer
automountServiceAccountToken: false
---
# Kubernetes fills in token and ca.crt. The token works until this Secret is deleted.
apiVersion: v1
kind: Secret
metadata:
  name: viewer
  namespace: trainingclusters-viewer
  annotations:
    kubernetes.io/service-account.name: viewer
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trainingclusters-viewer-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trainingclusters-viewer-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trainingclusters-viewer-nodes}
subjects:
  - {kind: ServiceAccount, name: viewer, namespace: trainingclusters-viewer}
