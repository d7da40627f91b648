{{- /*
Kubernetes folds view into edit, and edit into admin. Whoever may create a source may use any provider
Secret in its namespace, so that goes with admin. Nobody gets /status: it is what the gates trust.
Nor may anyone write an incident or a record of availability, which are evidence.
*/}}
{{- if .Values.rbac.aggregate }}
{{- $write := list "create" "update" "patch" "delete" "deletecollection" }}
{{- $roles := dict
  "view" (dict "resources" (list "trainingclustersources" "trainingclusters" "trainingnodes" "trainingincidents" "trainingavailabilities") "verbs" (list "get" "list" "watch"))
  "edit" (dict "resources" (list "trainingclusters") "verbs" $write)
  "admin" (dict "resources" (list "trainingclustersources") "verbs" $write)
}}
{{- range $role, $rule := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "trainingclusters.globalName" $ }}:{{ $role }}
  labels:
    {{- include "trainingclusters.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [trainingclusters.dev]
    {{- toYaml $rule | nindent 4 }}
{{- end }}
{{- end }}
