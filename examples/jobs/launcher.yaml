# Waits until llm, or else llm-eu, is Ready. Then it starts, and knows which of the two it got.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 0  # A second pod would submit the remote job again.
  template:
    metadata:
      labels:
        trainingclusters.dev/wait-for: llm
      annotations:
        trainingclusters.dev/fallbacks: llm-eu
        # To wait for room as well, add trainingclusters.dev/accelerators: "64".
    spec:
      schedulingGates: [{name: trainingclusters.dev/ready}]
      activeDeadlineSeconds: 3600  # The pod's deadline counts from its start. The Job's would run while it is held.
      restartPolicy: Never
      containers:
        - name: submit
          image: busybox:1.37
          # Put your own submission here, such as sbatch over SSH. It fails if no cluster was chosen.
          command: [sh, -c, 'echo "Submitting to ${CLUSTER_ID:?} in $LOCATION of $PROVIDER"']
          env:
            - name: TRAINING_CLUSTER
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['trainingclusters.dev/released-to']"}}
            - name: PROVIDER
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['trainingclusters.dev/provider']"}}
            - name: PROJECT
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['trainingclusters.dev/project']"}}
            - name: LOCATION
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['trainingclusters.dev/location']"}}
            - name: CLUSTER_ID
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['trainingclusters.dev/cluster']"}}
