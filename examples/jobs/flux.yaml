# A Kustomization for a folder with launcher.yaml. The operator never writes to the Job, so Flux finds no drift.
# It is Ready once the Job is complete. A Job's template cannot change, so give each run a new name.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: training
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: research}
  path: ./training
  targetNamespace: research
  prune: true
  interval: 10m
  wait: true
  timeout: 30s  # A waiting check holds one of the controller's workers, so it gives up soon and tries again.
  retryInterval: 2m
