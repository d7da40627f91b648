apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata:
  name: {{ .Release.Name | quote }}
spec:
  sourceRef:
    name: {{ .Values.source | quote }}
  {{- with .Values.location }}
  location: {{ quote . }}
  {{- end }}
  {{- with .Values.clusterId }}
  clusterId: {{ quote . }}
  {{- end }}
  readiness: {{ toJson .Values.readiness }}
