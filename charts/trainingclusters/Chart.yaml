apiVersion: v2
name: trainingclusters
description: A read-only operator that mirrors remote GPU and TPU training clusters
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.31.0-0"
keywords: [gpu, tpu, training, operator, gitops]
