{{/* In a dependency, .Chart.Name is the alias, which may have capitals and underscores, and any length. */}}
{{- define "trainingclusters.chartName" -}}
{{- $name := .Chart.Name | lower | replace "_" "-" -}}
{{- if not (regexMatch "^[a-z]" $name) -}}
{{- $name = printf "trainingclusters-%s" $name -}}
{{- end -}}
{{- if gt (len $name) 63 -}}
{{- $name = printf "%s-%s" (trunc 54 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- trimAll "-" $name -}}
{{- end }}

{{- define "trainingclusters.name" -}}
{{- $chart := include "trainingclusters.chartName" . -}}
{{- $name := contains $chart .Release.Name | ternary .Release.Name (printf "%s-%s" $chart .Release.Name) -}}
{{- if gt (len $name) 63 -}}
{{- $name = printf "%s-%s" (trunc 54 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name | replace "." "-" -}}
{{- end }}

{{/* For what lives outside the release's namespace, where another release may have the same name. */}}
{{- define "trainingclusters.globalName" -}}
{{ include "trainingclusters.name" . }}:{{ .Release.Namespace }}
{{- end }}

{{/* Takes root and purpose. A CronJob's name has at most 52 characters. */}}
{{- define "trainingclusters.suffixedName" -}}
{{- $name := include "trainingclusters.name" .root -}}
{{- if gt (len $name) 42 -}}
{{- $name = printf "%s-%s" (trunc 33 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{ $name }}-{{ .purpose }}
{{- end }}

{{- define "trainingclusters.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "trainingclusters.name" .) | quote }}
{{- end }}

{{- define "trainingclusters.selector" -}}
app.kubernetes.io/name: {{ include "trainingclusters.chartName" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "trainingclusters.labels" -}}
{{ include "trainingclusters.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object in the release's namespace. It ends with the labels, so that more can follow. */}}
{{- define "trainingclusters.metadata" -}}
name: {{ include "trainingclusters.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "trainingclusters.labels" . | nindent 2 }}
{{- end }}

{{/* What the specs of all pods share. */}}
{{- define "trainingclusters.pod" -}}
# Otherwise the Service named trainingclusters would add variables with the prefix that the flags use.
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* What all containers share. */}}
{{- define "trainingclusters.container" -}}
{{- with .Values.image -}}
image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/*
A role and its binding. Takes root, purpose, rules and, unless cluster-wide, namespace.
It may take annotations, and the name of an account other than the operator's.
*/}}
{{- define "trainingclusters.grant" }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" (printf "%s:%s" (include "trainingclusters.globalName" .root) .purpose) }}
{{- $_ := set $metadata "labels" (include "trainingclusters.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
{{- with .annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $metadata.name }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | quote | default (include "trainingclusters.serviceAccount" .root) }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
