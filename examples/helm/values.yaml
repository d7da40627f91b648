source: research
location: us-central1
clusterId: llm
readiness:
  minReadyAccelerators: 90%
