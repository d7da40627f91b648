# Waits for a TrainingCluster, then trains. The workflow's ServiceAccount needs get on trainingclusters.
# Not tried: Argo Workflows does not run in this project's tests.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: train-
spec:
  entrypoint: main
  arguments:
    parameters:
      - {name: cluster, value: llm}
  templates:
    - name: main
      steps:
        - - {name: generation, template: generation}
        - - name: wait
            template: wait
            arguments:
              parameters:
                - {name: generation, value: "{{steps.generation.outputs.parameters.generation}}"}
        - - {name: train, template: train}

    # A condition cannot compare two fields, and status.ready alone may answer an earlier spec.
    - name: generation
      resource:
        action: get
        manifest: &cluster |
          apiVersion: trainingclusters.dev/v1alpha1
          kind: TrainingCluster
          metadata:
            name: "{{workflow.parameters.cluster}}"
      outputs:
        parameters:
          - name: generation
            valueFrom: {jsonPath: "{.metadata.generation}"}

    - name: wait
      inputs:
        parameters:
          - name: generation
      activeDeadlineSeconds: 3600
      resource:
        action: get
        manifest: *cluster
        successCondition: status.ready == true,status.observedGeneration == {{inputs.parameters.generation}}
        failureCondition: status.state == Error

    - name: train
      container:
        image: busybox:1.37
        command: [echo, The cluster is ready.]
