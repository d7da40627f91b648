# In an application, this holds back everything in the default wave, 0, until the cluster is Healthy.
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
