apiVersion: v2
name: capacity
description: One TrainingCluster, for `helm upgrade --install --wait` to wait on
version: 0.1.0
