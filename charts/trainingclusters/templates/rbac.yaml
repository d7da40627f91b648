{{- define "trainingclusters.rules.mirror" -}}
- apiGroups: [trainingclusters.dev]
  resources: [trainingclustersources, trainingclusters, trainingnodes]
  verbs: [get, list, watch]
- apiGroups: [trainingclusters.dev]
  resources: [trainingclustersources/status, trainingclusters/status, trainingnodes/status]
  verbs: [update]
- apiGroups: [trainingclusters.dev]
  resources: [trainingclusters, trainingnodes]
  # patch is for adopting objects that discovery made and that have lost their owner.
  verbs: [create, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
- apiGroups: [trainingclusters.dev]
  resources: [trainingincidents, trainingavailabilities]
  verbs: [get, list, create, patch, delete]
{{- end }}

{{- /* RBAC cannot limit these to the labelled pods. An admission policy limits what a patch may change. */}}
{{- define "trainingclusters.rules.pods" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch]
{{- end }}

{{- /* For sources with endpoint: local. Pods and claims are listed only for the Workloads detail. */}}
{{- define "trainingclusters.rules.local" -}}
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [list]
- apiGroups: [resource.k8s.io]
  resources: [resourceslices, resourceclaims]
  verbs: [list]
{{- end }}

{{- define "trainingclusters.rules.secrets" -}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
{{- end }}

{{- /* RBAC cannot limit a create to one name. */}}
{{- define "trainingclusters.rules.lease" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "trainingclusters.name" . | quote }}]
  verbs: [get, update]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "trainingclusters.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "trainingclusters.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}

{{- $rules := include "trainingclusters.rules.lease" . }}
{{- include "trainingclusters.grant" (dict "root" . "purpose" "lease" "rules" $rules "namespace" .Release.Namespace) }}

{{- $rules = include "trainingclusters.rules.mirror" . }}
{{- range .Values.namespaces | default (list "") }}
{{- include "trainingclusters.grant" (dict "root" $ "purpose" "mirror" "rules" $rules "namespace" .) }}
{{- end }}

{{- if (.Values.jobRelease | default dict).enabled }}
{{- $rules = include "trainingclusters.rules.pods" . }}
{{- range .Values.namespaces | default (list "") }}
{{- include "trainingclusters.grant" (dict "root" $ "purpose" "pods" "rules" $rules "namespace" .) }}
{{- end }}
{{- end }}

{{- $local := false }}
{{- range .Values.allowedEndpoints }}
{{- $local = or $local (eq .url "local") }}
{{- end }}
{{- if $local }}
{{- $rules = include "trainingclusters.rules.local" . }}
{{- include "trainingclusters.grant" (dict "root" . "purpose" "local" "rules" $rules "namespace" "") }}
{{- end }}

{{- $rules = include "trainingclusters.rules.secrets" . }}
{{- $listed := kindIs "slice" .Values.rbac.secretNamespaces }}
{{- range $listed | ternary .Values.rbac.secretNamespaces (list .Release.Namespace) }}
{{- if or (empty $.Values.namespaces) (has . $.Values.namespaces) }}
{{- include "trainingclusters.grant" (dict "root" $ "purpose" "secrets" "rules" $rules "namespace" .) }}
{{- else if $listed }}
{{- fail (printf "rbac.secretNamespaces has %s, which this release does not serve. Add it to namespaces, or remove it." .) }}
{{- end }}
{{- end }}
