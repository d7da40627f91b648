source: research
location: us-central1
clusterId: llm
readiness:
  minReadyNodes: 90%
