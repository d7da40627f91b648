apiVersion: v1
kind: Service
metadata:
  {{- include "trainingclusters.metadata" . | nindent 2 }}
spec:
  # Headless: only the leader reports objects, so each pod must be scraped by itself.
  clusterIP: None
  selector:
    {{- include "trainingclusters.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
