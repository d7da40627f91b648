# An Argo Workflow whose second step waits for llm. To hold every step, use spec.podMetadata and spec.podSpecPatch.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: pipeline
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - [{name: prepare, template: prepare}]
        - [{name: submit, template: submit}]
    - name: prepare
      container:
        image: busybox:1.37
        command: [echo, This step does not wait.]
    - name: submit
      metadata:
        labels:
          trainingclusters.dev/wait-for: llm
      podSpecPatch: |
        schedulingGates: [{name: trainingclusters.dev/ready}]
      container:
        image: busybox:1.37
        command: [echo, The cluster is ready.]
