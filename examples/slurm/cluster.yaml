# Ready while the partition is up, and nine in ten of its nodes can run a job.
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata:
  name: train
spec:
  sourceRef:
    name: lab
  readiness:
    partition: train
    minReadyNodes: 90%
