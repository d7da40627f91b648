# The cluster that the operator runs in. The chart value allowedEndpoints must have the url local.
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingClusterSource
metadata:
  name: here
spec:
  provider: Kubernetes
  endpoint: local
  desiredNodes:
    train: 16
---
# A pod that waits for `whole` starts only when all 16 nodes of the pool have all their GPUs.
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata:
  name: whole
spec:
  sourceRef:
    name: here
  readiness:
    pool: train
    minReadyNodes: 100%
