apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingClusterSource
metadata:
  name: lab
spec:
  provider: Slurm
  # slurmrestd. The chart value allowedEndpoints must have this scheme, host and port.
  endpoint: https://slurm.example.com:6820
  secretRef:
    name: lab
