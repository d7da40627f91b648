# Sends a team's incidents and long-held work to its Slack channel, and every other alert to the platform's.
# Each api_url_file holds the URL of one channel's incoming webhook.
route:
  receiver: platform
  # One message for each kind of alert and remote cluster, however many namespaces mirror that cluster.
  group_by: [alertname, provider, project, remote_location, cluster_id, cluster_fingerprint]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # Repeat this route and its receiver for each team.
    - receiver: research
      matchers:
        - resource_namespace = research
        - alertname =~ "TrainingNodesUnhealthy|TrainingNodesMissing|TrainingClusterError|TrainingHostFailedAgain|TrainingClusterStale|TrainingClusterSourceStale|TrainingWorkHeld"

receivers:
  - name: platform
    slack_configs:
      - api_url_file: /etc/alertmanager/secrets/slack/platform
        send_resolved: true
        title: &title '{{ .CommonLabels.alertname }} is {{ .Status }}'
        title_link: &link '{{ .CommonAnnotations.runbook_url }}'
        # A provider chooses some of these names, and Slack would read <!channel> in one as a mention.
        text: &text |-
          {{ range .Alerts -}}
          [{{ .Status }}{{ with .Labels.resource_namespace }} in {{ . }}{{ end }}] {{ print .Annotations.summary " " .Annotations.description | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" }}
          {{ end }}
  - name: research
    slack_configs:
      - api_url_file: /etc/alertmanager/secrets/slack/research
        send_resolved: true
        title: *title
        title_link: *link
        text: *text
