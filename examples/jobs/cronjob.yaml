# Each night's Job waits for llm. One that is still held counts as active, so Forbid keeps them from piling up.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: 0 2 * * *
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600  # Without it, a run that was skipped would start as soon as the held one has ended.
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        metadata:
          labels:
            trainingclusters.dev/wait-for: llm
        spec:
          schedulingGates: [{name: trainingclusters.dev/ready}]
          restartPolicy: Never
          containers:
            - name: submit
              image: busybox:1.37
              command: [echo, The cluster is ready.]
