{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "trainingclusters.metadata" . | nindent 2 }}
    {{- with .Values.grafanaDashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  trainingclusters.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
