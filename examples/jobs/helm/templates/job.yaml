apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-{{ .Values.run }}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        trainingclusters.dev/wait-for: {{ .Values.cluster | quote }}
    spec:
      schedulingGates: [{name: trainingclusters.dev/ready}]
      restartPolicy: Never
      containers:
        - name: submit
          image: busybox:1.37
          command: [echo, The cluster is ready.]
