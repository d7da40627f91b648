# Holds the Ray cluster's pods, which are one group. KubeRay submits the entrypoint once they are ready, so the
# submitter needs no gate. The RayJob's own activeDeadlineSeconds would run while they are held.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune
spec:
  entrypoint: python -c "import os; print(os.environ['TRAINING_CLUSTER'])"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {}
      template:
        metadata:
          labels:
            trainingclusters.dev/wait-for: llm
        spec:
          schedulingGates: [{name: trainingclusters.dev/ready}]
          containers:
            - name: head
              image: rayproject/ray:2.46.0
              env:
                - name: TRAINING_CLUSTER
                  valueFrom: {fieldRef: {fieldPath: "metadata.annotations['trainingclusters.dev/released-to']"}}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          metadata:
            labels:
              trainingclusters.dev/wait-for: llm
          spec:
            schedulingGates: [{name: trainingclusters.dev/ready}]
            containers:
              - name: worker
                image: rayproject/ray:2.46.0
