# Stands for your own work, such as a Job that submits to the cluster's Slurm.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    trainingclusters.dev/requires: llm  # Read by ../automation/admission-policy.yaml, if you install it.
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: submit
          image: busybox:1.37
          command: [echo, The cluster is ready.]
