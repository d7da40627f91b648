apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingClusterSource
metadata:
  name: gpu-prod
spec:
  provider: Kubernetes
  # The API server. The chart value allowedEndpoints must have this scheme, host and port.
  endpoint: https://gpu-prod.example.com
  secretRef:
    name: gpu-prod
