{{- /* After `helm upgrade --reuse-values`, caBundle or its key may be missing. */ -}}
{{- $ca := .Values.caBundle | default dict }}
{{- $env := .Values.extraEnv | default list }}
{{- if $ca.configMap }}
{{- range $env }}
{{- if eq .name "SSL_CERT_FILE" }}
{{- fail "caBundle.configMap sets SSL_CERT_FILE, and so does extraEnv. Remove one of them." }}
{{- end }}
{{- end }}
{{- $env = prepend $env (dict "name" "SSL_CERT_FILE" "value" "/etc/trainingclusters/ca/ca.crt") }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "trainingclusters.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # A standby counts as ready, so the new pod has loaded every object before the old one gives up the Lease.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "trainingclusters.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "trainingclusters.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "trainingclusters.serviceAccount" . }}
      {{- include "trainingclusters.pod" . | nindent 6 }}
      containers:
        - name: operator
          {{- include "trainingclusters.container" . | nindent 10 }}
          args:
            - run
            - --http-address=:8080
            - --leader-elect
            - --leader-election-namespace={{ .Release.Namespace }}
            - --leader-election-id={{ include "trainingclusters.name" . }}
            - --max-requests-per-second={{ .Values.maxRequestsPerSecond }}
            {{- /* After `helm upgrade --reuse-values` the value may be missing, and 0 is a value. */}}
            {{- if hasKey (.Values.incidents | default dict) "retention" }}
            - --incident-retention={{ .Values.incidents.retention }}
            {{- end }}
            {{- if (.Values.jobRelease | default dict).enabled }}
            - --release-jobs
            {{- end }}
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- range .Values.ambientIdentities }}
            - {{ printf "--ambient-identity=%s=%s" .namespace .project | quote }}
            {{- end }}
            {{- range .Values.allowedEndpoints }}
            - {{ printf "--allow-endpoint=%s=%s" .namespace .url | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with $env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $ca.configMap }}
            - {name: trainingclusters-ca, mountPath: /etc/trainingclusters/ca, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 16Mi}
        {{- if $ca.configMap }}
        - name: trainingclusters-ca
          configMap:
            name: {{ quote $ca.configMap }}
            items:
              - {key: {{ $ca.key | default "ca.crt" | quote }}, path: ca.crt}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "trainingclusters.selector" . | nindent 14 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
