# Health checks for Argo CD. Merge them into the ConfigMap that it already has:
#   kubectl --namespace argocd patch configmap argocd-cm --type merge --patch-file argocd-cm.yaml
# TrainingNode has none on purpose: one bad node is for the cluster's readiness to judge.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  labels:
    app.kubernetes.io/name: argocd-cm
    app.kubernetes.io/part-of: argocd
data:
  resource.customizations.health.trainingclusters.dev_TrainingCluster: &health |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, degraded = conditions.Ready, conditions.Degraded

    -- Both times are RFC 3339 in UTC, so they compare as text.
    if status.validUntil and status.validUntil < require("os").date("!%Y-%m-%dT%H:%M:%SZ") then
      return {status = "Degraded", message = "This status expired at " .. status.validUntil .. ". Is the operator running?"}
    end
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator to see this spec."}
    end
    if ready.status == "True" then
      -- Argo CD does not look at the objects that a source discovers, so the source speaks for them.
      if obj.kind == "TrainingClusterSource" and degraded and degraded.status == "True" then
        return {status = "Degraded", message = degraded.message}
      end
      return {status = "Healthy", message = ready.message}
    end
    if ready.reason == "Suspended" then
      return {status = "Suspended", message = ready.message}
    end
    -- A source or a Secret may simply be applied a moment later.
    if conditions.Reconciling or ready.reason == "SourceNotFound" or ready.reason == "SecretNotFound" then
      return {status = "Progressing", message = ready.message}
    end
    return {status = "Degraded", message = ready.message}
  resource.customizations.health.trainingclusters.dev_TrainingClusterSource: *health
