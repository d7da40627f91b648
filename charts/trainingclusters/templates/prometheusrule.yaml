{{- /* The annotation runbook_url, for a list of the runbook's URL and an alert's anchor. Without a URL, nothing. */}}
{{- define "trainingclusters.runbook" }}
{{- if first . }}
{{- printf "runbook_url: %q" (join "#" .) | nindent 12 }}
{{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $settings := .Values.prometheusRule }}
{{- $job := include "trainingclusters.name" . }}
{{- /* Every alert needs this label: by default, an AlertmanagerConfig routes only those with its own namespace. */}}
{{- $namespace := quote .Release.Namespace }}
{{- $remote := "provider, project, remote_location, cluster_id, cluster_fingerprint" }}
{{- /* A remote cluster alerts once in each namespace that mirrors it, so that each team can be told. */}}
{{- $mirrored := printf "resource_namespace, %s" $remote }}
{{- $source := "resource_namespace, source" }}
{{- $cluster := "{{ $labels.provider }} cluster {{ $labels.cluster_id }} in {{ $labels.remote_location }}" }}
{{- $runbook := $settings.runbookURL | default "" }}
{{- if not (regexMatch "^(https?://.+)?$" $runbook) }}
{{- fail "prometheusRule.runbookURL must begin with http:// or https://, or be empty. No alert could open a path." }}
{{- end }}
{{- $value := "{{ $value }}" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "trainingclusters.metadata" . | nindent 2 }}
    {{- with $settings.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: trainingclusters.operator
      rules:
        - alert: TrainingClustersOperatorDown
          expr: absent(trainingclusters_leader{job="{{ $job }}", namespace="{{ .Release.Namespace }}"} == 1)
          for: 5m
          labels:
            severity: critical
            job: {{ quote $job }}
            namespace: {{ $namespace }}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingclustersoperatordown") }}
            summary: No replica of {{ .Release.Namespace }}/{{ $job }} is leading.
            description: No status is being updated. Each expires at its validUntil, and then gates stay closed.
        - alert: TrainingClustersReconcileFailing
          expr: |
            max by (job, namespace, {{ $source }}) (
              last_over_time(trainingclusters_source_failing_objects{job="{{ $job }}", namespace="{{ .Release.Namespace }}"}[2m])
            ) > 0
          for: 5m
          labels: {namespace: {{ $namespace }}, severity: critical}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingclustersreconcilefailing") }}
            summary: {{ "The operator cannot update {{ $value }} object(s) of source {{ $labels.resource_namespace }}/{{ $labels.source }}." | quote }}
            description: >-
              Their statuses are frozen. The source's Degraded condition and the operator's log name each
              object and the cause.
        - alert: TrainingClustersStatusExpired
          expr: |
            count by (job, {{ $source }}) (
              max by (job, {{ $source }}, name) (
                last_over_time(trainingclusters_cluster_expired{job="{{ $job }}", namespace="{{ .Release.Namespace }}"}[2m])
              ) == 1
            )
          for: 5m
          labels: {namespace: {{ $namespace }}, severity: critical}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingclustersstatusexpired") }}
            summary: {{ "{{ $value }} cluster(s) of source {{ $labels.resource_namespace }}/{{ $labels.source }} are past their validUntil." | quote }}
            description: >-
              The operator runs, but cannot renew these statuses. If the API server refuses every write to them,
              they may still say Ready.
        - alert: TrainingClustersNamespaceRefused
          expr: |
            max by (job, resource_namespace) (
              trainingclusters_namespace_refused{job="{{ $job }}", namespace="{{ .Release.Namespace }}"}
            )
          for: 5m
          labels: {namespace: {{ $namespace }}, severity: critical}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingclustersnamespacerefused") }}
            summary: {{ "The operator cannot serve namespace {{ $labels.resource_namespace }}." | quote }}
            description: >-
              It has gone, or has lost the operator's Role, and any status there is frozen. Upgrade the chart to
              grant the Role again, or take the namespace out of the value namespaces.
    {{- if $settings.fleetAlerts }}
    # last_over_time bridges a change of leader, which would otherwise resolve each alert and raise it again.
    - name: trainingclusters.fleet
      rules:
        - alert: TrainingClusterError
          expr: max by ({{ $mirrored }}) (last_over_time(trainingclusters_cluster_state{state="Error"}[2m]))
          for: 5m
          labels: {namespace: {{ $namespace }}, severity: critical}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingclustererror") }}
            summary: "{{ $cluster }} is in error."
            description: The provider's explanation is in status.detail of the TrainingCluster.
        - alert: TrainingClusterNotReady
          expr: |
            max by (resource_namespace, name) (last_over_time(trainingclusters_cluster_ready[2m])) == 0
            and on (resource_namespace, name) last_over_time(trainingclusters_cluster_declared[2m]) == 1
          for: {{ $settings.notReadyFor | default "15m" }}
          labels: {namespace: {{ $namespace }}, severity: warning}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingclusternotready") }}
            summary: {{ "TrainingCluster {{ $labels.resource_namespace }}/{{ $labels.name }} is not Ready." | quote }}
            description: What waits for it stays waiting. Its Ready condition names the cause.
        - alert: TrainingWorkHeld
          expr: |
            max by (resource_namespace, wait_for) (last_over_time(trainingclusters_jobs_longest_held_seconds[2m]))
              > {{ $settings.heldForHours | default 6 }} * 3600
          for: 5m
          labels: {namespace: {{ $namespace }}, severity: warning}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingworkheld") }}
            summary: {{ "Work in {{ $labels.resource_namespace }} has waited for {{ $labels.wait_for }} for {{ $value | humanizeDuration }}." | quote }}
            description: {{ "kubectl trainingclusters held -n {{ $labels.resource_namespace }} says what it lacks." | quote }}
        # A node's series has no namespace, so the count is repeated for each one that mirrors its cluster.
        {{- range $health, $severity := dict "Unhealthy" "warning" "Suspect" "info" }}
        - alert: TrainingNodes{{ $health }}
          expr: |
            count by ({{ $remote }}) (
              max by ({{ $remote }}, node_name) (last_over_time(trainingclusters_node_bad{health="{{ $health }}"}[2m]))
            )
            * on ({{ $remote }}) group_right ()
            max by ({{ $mirrored }}) (last_over_time(trainingclusters_cluster_state[2m]))
          for: 10m
          labels: {namespace: {{ $namespace }}, severity: {{ $severity }}}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook (print "trainingnodes" (lower $health))) }}
            summary: "{{ $cluster }} has {{ $value }} {{ lower $health }} node(s)."
            description: The series trainingclusters_node_bad names each, with its pool, block and sub-block.
        {{- end }}
        - alert: TrainingNodesMissing
          expr: |
            max by ({{ $mirrored }}) (last_over_time(trainingclusters_cluster_nodes_missing[2m])) > 0
            unless
            max by ({{ $mirrored }}) (last_over_time(trainingclusters_cluster_state{state=~"Creating|Updating|Stopping"}[2m]))
          for: 10m
          labels: {namespace: {{ $namespace }}, severity: warning}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingnodesmissing") }}
            summary: "{{ $cluster }} is missing {{ $value }} of its desired nodes."
            description: They do not exist at all. status.pools of the TrainingCluster shows which pool is short.
        - alert: TrainingHostFailedAgain
          expr: |
            max by (resource_namespace, remote_host) (last_over_time(trainingclusters_host_recent_failures[2m]))
            and on (resource_namespace, remote_host)
            time() - last_over_time(trainingclusters_host_last_failure_timestamp_seconds[2m]) < 86400
          for: 1m
          labels: {namespace: {{ $namespace }}, severity: warning}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "traininghostfailedagain") }}
            summary: {{ "Host {{ $labels.remote_host }} has failed {{ $value }} times in 28 days." | quote }}
            description: >-
              Consider reporting it to the provider. kubectl trainingclusters incidents -A --host HOST lists
              its outages.
        - alert: TrainingClusterSourceStale
          expr: |
            max by ({{ $source }}) (last_over_time(trainingclusters_source_stale[2m])) == 1
            unless on ({{ $source }}) last_over_time(trainingclusters_source_suspended[2m]) == 1
          for: 5m
          labels: {namespace: {{ $namespace }}, severity: warning}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingclustersourcestale") }}
            summary: {{ "Source {{ $labels.resource_namespace }}/{{ $labels.source }} has no fresh data." | quote }}
            description: Its clusters cannot be seen. Its Synced condition names the cause and the fix.
        - alert: TrainingClusterStale
          expr: |
            max by ({{ $source }}, {{ $remote }}) (last_over_time(trainingclusters_cluster_stale[2m])) == 1
            unless on ({{ $source }}) last_over_time(trainingclusters_source_stale[2m]) == 1
            unless on ({{ $source }}) last_over_time(trainingclusters_source_suspended[2m]) == 1
          for: 5m
          labels: {namespace: {{ $namespace }}, severity: warning}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingclusterstale") }}
            summary: {{ "Cluster {{ $labels.cluster_id }} of source {{ $labels.resource_namespace }}/{{ $labels.source }} has no fresh data." | quote }}
            description: The Synced condition of the TrainingCluster names the cause and the fix.
        - alert: TrainingClusterMaintenance
          expr: |
            max by ({{ $mirrored }}) (last_over_time(trainingclusters_cluster_maintenance_nodes[2m])) > 0
            unless
            min by ({{ $mirrored }}) (last_over_time(trainingclusters_cluster_maintenance_start_timestamp_seconds[2m]))
              > time() + {{ $settings.maintenanceWithinHours }} * 3600
          for: 5m
          labels: {namespace: {{ $namespace }}, severity: warning}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingclustermaintenance") }}
            summary: "{{ $cluster }} has maintenance announced for {{ $value }} node(s)."
            description: >-
              The first window is open, opens within {{ $settings.maintenanceWithinHours }} hours or has no time yet.
              See status.maintenance of the TrainingCluster, and checkpoint what runs there.
        - alert: TrainingClusterAcceleratorsIdle
          expr: |
            max by ({{ $mirrored }}) (last_over_time(trainingclusters_cluster_accelerators_ready[2m])) > 0
            and (
              {{- range list "gpu" "tpu" }}
              max by ({{ $mirrored }}) (last_over_time(trainingclusters_cluster_{{ . }}_usage_ratio[2m]))
                < {{ $settings.idleBelowPercent }} / 100
              or
              {{- end }}
              max by ({{ $mirrored }}) (last_over_time(trainingclusters_cluster_accelerators_allocated[2m])) == 0
            )
          for: {{ $settings.idleFor }}
          labels: {namespace: {{ $namespace }}, severity: info}
          annotations:
            {{- include "trainingclusters.runbook" (list $runbook "trainingclusteracceleratorsidle") }}
            summary: "{{ $cluster }} is idle, with {{ $value }} ready accelerators."
            description: For {{ $settings.idleFor }}, their use was below {{ $settings.idleBelowPercent }}% or none was allocated.
    {{- end }}
{{- end }}
