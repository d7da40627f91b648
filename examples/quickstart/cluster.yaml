# One cluster by name, with what "ready" means to the work that depends on it.
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata:
  name: llm
spec:
  sourceRef: {name: research}
  location: us-central1
  clusterId: llm
  readiness:
    minReadyAccelerators: 90%
