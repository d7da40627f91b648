# In a full sync, the default wave, 0, waits while this is Progressing, and the sync fails if it is Degraded.
# docs/gates.md says which kinds of sync skip it.
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata:
  name: llm
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
spec:
  sourceRef: {name: research}
  location: us-central1
  clusterId: llm
  readiness:
    minReadyAccelerators: 64
    stableFor: 5m
