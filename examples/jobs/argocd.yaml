# An Application for a folder with launcher.yaml. The operator never writes to the Job, so there is no difference to
# ignore. The Job is Progressing while it is held and while it runs, so a later sync wave waits for its end.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: training
  namespace: argocd
spec:
  project: default
  source: {repoURL: https://git.example.com/research.git, path: training}
  destination: {server: https://kubernetes.default.svc, namespace: research}
  syncPolicy:
    automated: {selfHeal: true}
