apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata:
  name: {{ .Release.Name | quote }}
spec:
  sourceRef:
    name: {{ .Values.source | quote }}
  location: {{ .Values.location | quote }}
  clusterId: {{ .Values.clusterId | quote }}
  readiness: {{ toJson .Values.readiness }}
