# The pods of all the set's Jobs are one group, so they go to one cluster, and the 16 accelerators are for them all.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: sweep
spec:
  replicatedJobs:
    - name: trial
      replicas: 2
      template:
        spec:
          backoffLimit: 0
          template:
            metadata:
              labels:
                trainingclusters.dev/wait-for: llm
              annotations:
                trainingclusters.dev/fallbacks: llm-eu
                trainingclusters.dev/accelerators: "16"
            spec:
              schedulingGates: [{name: trainingclusters.dev/ready}]
              restartPolicy: Never
              containers:
                - name: submit
                  image: busybox:1.37
                  command: [echo, The cluster has room.]
