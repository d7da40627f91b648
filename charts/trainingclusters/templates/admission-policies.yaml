{{- /* Takes root and purpose. A policy's name may have no colon, and neither of the first two parts has a dot. */}}
{{- define "trainingclusters.policy.metadata" -}}
name: {{ printf "%s.%s.%s" (include "trainingclusters.name" .root) .root.Release.Namespace .purpose | quote }}
labels:
  {{- include "trainingclusters.labels" .root | nindent 2 }}
{{- end }}

{{- define "trainingclusters.policy.namespaces" -}}
{{- with .Values.namespaces -}}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
{{- end }}
{{- end }}

{{- define "trainingclusters.policy.binding" -}}
{{- $metadata := include "trainingclusters.policy.metadata" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- $metadata | nindent 2 }}
spec:
  policyName: {{ (fromYaml $metadata).name | quote }}
  validationActions: [Deny]
{{- end }}

{{- $settings := .Values.jobRelease | default dict }}
{{- /* The value is absent after an upgrade with --reuse-values, and then counts as true. */}}
{{- if and $settings.enabled (ne (toString $settings.admissionPolicies) "false") }}
{{- $label := "trainingclusters.dev/wait-for" }}
{{- $gate := "trainingclusters.dev/ready" }}
{{- $fix := printf "metadata: {labels: {%s: CLUSTER}}, spec: {schedulingGates: [{name: %s}]}" $label $gate }}
{{- $creates := dict "root" . "purpose" "held-work" }}
{{- $patches := dict "root" . "purpose" "release-only" }}
---
# Refuses new work that is meant to wait for a cluster, and that would run at once or never.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "trainingclusters.policy.metadata" $creates | nindent 2 }}
spec:
  # No selector can find a gate or a template's label, so the policy sees objects that have nothing to do with it.
  # One whose fields have another shape makes an expression fail, and must be admitted.
  failurePolicy: Ignore
  matchConstraints:
    {{- include "trainingclusters.policy.namespaces" . | nindent 4 }}
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE], scope: Namespaced}
    excludeResourceRules:
      - {apiGroups: ["", events.k8s.io], apiVersions: ["*"], resources: [events, secrets, configmaps], operations: [CREATE]}
      - {apiGroups: [trainingclusters.dev, authorization.k8s.io], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}
  matchConditions:
    - name: has-a-spec
      expression: has(object.spec)
  variables:
    - name: kind
      expression: request.kind.group + '/' + request.kind.kind
    # The Job itself, or the templates of Jobs in a CronJob or a JobSet.
    - name: jobs
      expression: >-
        (variables.kind == 'batch/Job' ? [object] : [?object.spec.?jobTemplate])
        + object.spec.?replicatedJobs.orValue([]).map(each, each.template)
    - name: ray
      expression: object.spec.?rayClusterSpec.orValue(object.spec)
    # Kubeflow's PyTorchJob has its templates in pytorchReplicaSpecs, and the kinds beside it follow that pattern.
    - name: replicas
      expression: object.spec.filter(key, key.endsWith('ReplicaSpecs')).map(key, object.spec[key])[?0].orValue({})
    # The pod itself, or every pod template that can be found.
    - name: pods
      expression: >-
        variables.kind == '/Pod' ? [object] : (
          [?object.spec.?template, ?object.spec.?submitterPodTemplate, ?variables.ray.?headGroupSpec.?template]
          + [?object.spec.?jobTemplate.?spec.?template]
          + object.spec.?replicatedJobs.orValue([]).map(each, each.template.spec.template)
          + variables.ray.?workerGroupSpecs.orValue([]).map(each, each.template)
          + variables.replicas.map(role, variables.replicas[role].template)
        ).filter(each, each.?spec.?containers.hasValue())
    - name: labelled
      expression: variables.pods.filter(each, each.?metadata.?labels[?'{{ $label }}'].hasValue())
    - name: gated
      expression: variables.pods.filter(each, each.spec.?schedulingGates.orValue([]).exists(gate, gate.name == '{{ $gate }}'))
    - name: labelOnTop
      expression: ([object] + variables.jobs).exists(each, each.?metadata.?labels[?'{{ $label }}'].hasValue())
    - name: controllers
      expression: object.metadata.?ownerReferences.orValue([]).filter(each, each.?controller.orValue(false)).map(each, each.kind)
    - name: workflow
      expression: object.spec.?workflowSpec.orValue(object.spec)
  validations:
    - expression: >-
        !([object] + variables.jobs).exists(each,
          each.?metadata.?annotations[?'kueue.x-k8s.io/admission-gated-by'].orValue('').split(',').exists(name, name.trim() == '{{ $gate }}'))
      message: >-
        Nothing removes {{ $gate }} from the annotation kueue.x-k8s.io/admission-gated-by, so this would never start.
        Take it out, and give the pod template: {{ $fix }}
    - expression: variables.labelled.all(each, each in variables.gated)
      message: >-
        The label {{ $label }} does not hold a pod without the gate. Add to the spec of the pod or of its template:
        schedulingGates: [{name: {{ $gate }}}]
    - expression: variables.gated.all(each, each in variables.labelled)
      message: >-
        Nothing removes the gate {{ $gate }} from a pod without the label. Add to the metadata of the pod or of its template:
        labels: { {{- $label }}: CLUSTER}
    # A RayJob has been judged as a whole, and copies its labels to what it creates.
    - expression: >-
        !variables.labelOnTop || size(variables.labelled) > 0 || 'RayJob' in variables.controllers
        || size(variables.pods) == 0 && variables.kind != 'ray.io/RayJob'
      message: >-
        The label {{ $label }} holds only pods, and these would not have it. Remove any suspend: true, move the label and
        the annotations under trainingclusters.dev/ to the pod template, and add the gate: {{ $fix }}
    # A Job without labels is given its template's, with the controller-uid. Kueue resumes a Job in its queue, and a
    # controller other than a CronJob's may resume its own.
    - expression: >-
        variables.controllers.exists(kind, kind != 'CronJob') || !variables.jobs.exists(job,
          job.?spec.?suspend.orValue(false) && job.?metadata.?labels[?'{{ $label }}'].hasValue()
          && !('batch.kubernetes.io/controller-uid' in job.metadata.labels) && !('kueue.x-k8s.io/queue-name' in job.metadata.labels))
      message: >-
        The label {{ $label }} does not resume a suspended Job, so this would never start. Remove suspend: true, as the gate
        holds the pods. If something else resumes the Job, keep the label on the pod template alone.
    # A workflow that refers to a template, or that creates resources, may get held pods from there.
    - expression: >-
        !(variables.kind in ['argoproj.io/Workflow', 'argoproj.io/CronWorkflow']) || !variables.labelOnTop
        || has(variables.workflow.workflowTemplateRef) || variables.workflow.?podMetadata.?labels[?'{{ $label }}'].hasValue()
        || variables.workflow.?templates.orValue([]).exists(each,
          each.?metadata.?labels[?'{{ $label }}'].hasValue() || has(each.resource)
          || (each.?steps.orValue([]) + [each.?dag.?tasks.orValue([])]).exists(steps, steps.exists(step, has(step.templateRef) || has(step.inline))))
      message: >-
        The label {{ $label }} holds only pods, and these would not have it. Give the template that is to wait:
        metadata: {labels: { {{- $label }}: CLUSTER}}, podSpecPatch: 'schedulingGates: [{name: {{ $gate }}}]'
    - expression: >-
        variables.kind != 'trainer.kubeflow.org/TrainJob' || !variables.labelOnTop || has(object.spec.runtimePatches)
        || object.spec.?podTemplateOverrides.orValue([]).exists(each, each.?metadata.?labels[?'{{ $label }}'].hasValue())
      message: >-
        The label {{ $label }} holds only pods, and a TrainJob does not pass it on. Take it off the TrainJob, and give the
        runtime's pod template or an entry of podTemplateOverrides: {{ $fix }}
---
{{ include "trainingclusters.policy.binding" $creates }}
---
# The right to patch pods would also let the operator change an image. This leaves it only the release of a held pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "trainingclusters.policy.metadata" $patches | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- include "trainingclusters.policy.namespaces" . | nindent 4 }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "trainingclusters.serviceAccount" . | trimAll "\"" }}'
  variables:
    - name: gates
      expression: oldObject.spec.?schedulingGates.orValue([]).map(each, each.name)
  validations:
    - expression: >-
        '{{ $gate }}' in variables.gates
        && object.spec.?schedulingGates.orValue([]).map(each, each.name) == variables.gates.filter(name, name != '{{ $gate }}')
      message: The operator may change a pod only to remove the gate {{ $gate }}, and no other gate.
      reason: Forbidden
    {{- $annotations := list }}
    {{- range list "released-to" "provider" "project" "endpoint" "location" "cluster" "accelerator-model" }}
    {{- $annotations = append $annotations (printf "trainingclusters.dev/%s" .) }}
    {{- end }}
    {{- /* Each part of a pod, with the keys in it that may differ. The API server itself sets generation and managedFields. */}}
    {{- range $part := list
      (dict "name" "spec" "path" "spec" "free" (list "schedulingGates"))
      (dict "name" "metadata" "path" "metadata" "free" (list "annotations" "generation" "managedFields"))
      (dict "name" "annotations" "path" "metadata.?annotations.orValue({})" "free" $annotations)
    }}
    - expression: >-
        [dyn(oldObject).{{ $part.path }}].all(before, [dyn(object).{{ $part.path }}].all(after, [before, after].all(side,
          side.all(key, key in {{ toJson $part.free }} || key in before && key in after && before[key] == after[key]))))
      message: The operator may change nothing in a pod's {{ $part.name }} but its own gate and annotations.
      reason: Forbidden
    {{- end }}
---
{{ include "trainingclusters.policy.binding" $patches }}
{{- end }}
