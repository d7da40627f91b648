# Where to look. Every cluster found there becomes a TrainingCluster, such as research-us-central1-llm.
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingClusterSource
metadata:
  name: research
spec:
  provider: Vertex
  project: my-project
  locations: [us-central1]
  # It is read as the operator's own identity, which the chart value ambientIdentities must allow.
  # To use a key instead: secretRef: {name: gcp-viewer}
  discovery:
    template:
      readiness:
        minReadyAccelerators: 90%  # The default is 75%.
