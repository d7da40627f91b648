# Each value is described in docs/install.md.

image:
  # No image is published: build one from the Dockerfile, and name your registry here.
  repository: trainingclusters
  tag: ""  # By default, the chart's appVersion.
  digest: ""  # Wins over the tag.
  pullPolicy: IfNotPresent
imagePullSecrets: []

crds:
  # Exactly one release in a cluster owns the CRDs. Turn this off in the others.
  install: true

# The namespaces to serve. Empty means all of them, with a ClusterRole; a list gives a Role in each.
namespaces: []

rbac:
  # Where the operator may get Secrets. Unset means the release's namespace if it is served, and [] means nowhere.
  secretNamespaces: null
  # Add the kinds to the built-in view, edit and admin roles.
  aggregate: true

serviceAccount:
  name: ""  # By default, the Deployment's name.
  annotations: {}

# Where a source without secretRef may use the operator's own Google identity. Either side may be "*".
#   - {namespace: research, project: my-project}
ambientIdentities: []
# The endpoints that sources may name: a scheme, a host and a port. The namespace may be "*",
# and the host may begin with "*.". The url local is this cluster, and lets the operator list its nodes and pods.
#   - {namespace: research, url: "https://slurm.example.com:6820"}
#   - {namespace: research, url: local}
allowedEndpoints: []
# A private certificate authority: a PEM file in a ConfigMap in the release's namespace.
caBundle:
  configMap: ""
  key: ca.crt
maxRequestsPerSecond: 5
incidents:
  # How long a TrainingIncident or a TrainingAvailability is kept after it closes. With 0, neither is written or
  # deleted. The default is 400 days, so that a month can be compared with the same one a year before.
  retention: 9600h
jobRelease:
  # Remove the scheduling gate of each pod labelled trainingclusters.dev/wait-for, once its cluster is Ready and
  # has room. Only this gives the operator rights on pods.
  enabled: false
  # Refuse work that would run unheld or never start, and let the operator change nothing else in a pod.
  admissionPolicies: true
log:
  format: json
  level: info

# One replica leads and the others stand by.
replicas: 2
podDisruptionBudget:
  enabled: true

# These turn Ready to Unknown when no operator keeps it true.
expiry:
  # A CronJob, for each status that is past its validUntil.
  enabled: true
  # A hook, for every status, once the release is uninstalled.
  onUninstall: true

resources:
  requests:
    cpu: 100m
    memory: 192Mi
  limits:
    memory: 512Mi

# The image names its own user, so that a platform such as OpenShift can assign another.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# These two need the Prometheus Operator's CRDs. Its Prometheus usually selects them by a label.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  scrapeTimeout: 25s
prometheusRule:
  enabled: false
  labels: {}
  # The alerts about sources and clusters cover every release that Prometheus scrapes, so one release has them.
  fleetAlerts: true
  # The http or https address of your copy of docs/runbook.md. With it, each alert links to its entry there.
  runbookURL: ""
  notReadyFor: 15m
  heldForHours: 6
  maintenanceWithinHours: 24
  idleBelowPercent: 5
  idleFor: 1h

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
