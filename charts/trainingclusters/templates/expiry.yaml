{{- /* Takes root, purpose and annotations: an account that may list, and write statuses, where the release serves. */}}
{{- define "trainingclusters.expiry.account" }}
{{- $account := include "trainingclusters.suffixedName" . }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "trainingclusters.expiry.metadata" . | nindent 2 }}
{{- $rules := include "trainingclusters.rules.expiry" . }}
{{- range .root.Values.namespaces | default (list "") }}
{{- include "trainingclusters.grant" (dict "root" $.root "purpose" $.purpose "annotations" $.annotations "rules" $rules "namespace" . "account" $account) }}
{{- end }}
{{- end }}

{{- define "trainingclusters.rules.expiry" -}}
- apiGroups: [trainingclusters.dev]
  resources: [trainingclustersources, trainingclusters]
  verbs: [list]
- apiGroups: [trainingclusters.dev]
  resources: [trainingclustersources/status, trainingclusters/status]
  verbs: [update]
{{- end }}

{{- define "trainingclusters.rules.seeLease" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "trainingclusters.name" . | quote }}]
  verbs: [get]
{{- end }}

{{- define "trainingclusters.expiry.metadata" -}}
name: {{ include "trainingclusters.suffixedName" . | quote }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "trainingclusters.labels" .root | nindent 2 }}
{{- with .annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- /* The template of a pod that runs `expire`. Takes root, purpose and args. */}}
{{- define "trainingclusters.expiry.pod" -}}
{{- $values := .root.Values -}}
metadata:
  {{- /* Without the name, so that the operator's Service, Deployment and disruption budget do not select it. */}}
  {{- $labels := merge (include "trainingclusters.labels" .root | fromYaml) (dict "app.kubernetes.io/component" .purpose) ($values.podLabels | default dict) }}
  labels:
    {{- omit $labels "app.kubernetes.io/name" | toYaml | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ include "trainingclusters.suffixedName" . | quote }}
  {{- include "trainingclusters.pod" .root | nindent 2 }}
  {{- /* A rule that keeps the operator's pods apart could leave no node for this one. */}}
  {{- with ($values.affinity | default dict).nodeAffinity }}
  affinity:
    nodeAffinity:
      {{- toYaml . | nindent 6 }}
  {{- end }}
  containers:
    - name: expire
      {{- include "trainingclusters.container" .root | nindent 6 }}
      args:
        - expire
        {{- range $values.namespaces }}
        - --namespace={{ . }}
        {{- end }}
        {{- range .args }}
        - {{ . }}
        {{- end }}
{{- end }}

{{- /* After `helm upgrade --reuse-values` these values may be missing, and then both are on. */}}
{{- $settings := .Values.expiry | default dict }}

{{- if dig "enabled" true $settings }}
{{- $job := dict "root" . "purpose" "expire" }}
{{- include "trainingclusters.expiry.account" $job }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "trainingclusters.expiry.metadata" $job | nindent 2 }}
spec:
  # A run ends before the next is due. So a status expires within five minutes, even if one run fails.
  schedule: "*/2 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 100
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      activeDeadlineSeconds: 110
      backoffLimit: 1
      template:
        {{- include "trainingclusters.expiry.pod" $job | nindent 8 }}
{{- end }}

{{- if dig "onUninstall" true $settings }}
{{- /* The release's own accounts are gone by now. Helm makes a hook's account and roles before its Job. */}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $hook }}
{{- $account := dict "root" . "purpose" "uninstall" "annotations" $first }}
{{- include "trainingclusters.expiry.account" $account }}
{{- $rules := include "trainingclusters.rules.seeLease" . }}
{{- include "trainingclusters.grant" (dict "root" . "purpose" "uninstall-lease" "annotations" $first "rules" $rules "namespace" .Release.Namespace "account" (include "trainingclusters.suffixedName" $account)) }}
{{- $lease := printf "--wait-for-lease=%s/%s" .Release.Namespace (include "trainingclusters.name" .) }}
{{- $job := dict "root" . "purpose" "uninstall" "annotations" $hook "args" (list "--all" $lease) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "trainingclusters.expiry.metadata" $job | nindent 2 }}
spec:
  activeDeadlineSeconds: 240
  backoffLimit: 2
  template:
    {{- include "trainingclusters.expiry.pod" $job | nindent 4 }}
{{- end }}
