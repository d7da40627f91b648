# Refuses a new Job labelled trainingclusters.dev/requires: llm, unless TrainingCluster llm in its namespace is Ready.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: require-ready-training-cluster
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: trainingclusters.dev/v1alpha1, kind: TrainingCluster}
  matchConstraints:
    # Select here, and not only in the binding. While the CRDs are absent the policy cannot be set up, and then
    # it refuses all that it matches, whatever its bindings say. Any value, so that a misspelt name is refused.
    objectSelector:
      matchExpressions:
        - {key: trainingclusters.dev/requires, operator: Exists}
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [jobs]
  variables:
    - name: wanted
      expression: object.metadata.?labels[?'trainingclusters.dev/requires'].orValue('')
    - name: ready
      expression: params.status.?conditions.orValue([]).filter(c, c.type == 'Ready')
  validations:
    - expression: variables.wanted != ''
      message: The Job needs the label trainingclusters.dev/requires, with the name of a TrainingCluster.
      reason: Forbidden
    - expression: variables.wanted == params.metadata.name
      messageExpression: "'No binding of this policy names TrainingCluster ' + variables.wanted + '.'"
      reason: Forbidden
    - expression: params.status.observedGeneration == params.metadata.generation
      messageExpression: "'The operator has not yet seen the spec of TrainingCluster ' + params.metadata.name + '.'"
      reason: Forbidden
    # On a create this is the API server's own time, which a client cannot forge.
    - expression: timestamp(object.metadata.creationTimestamp) < timestamp(params.status.validUntil)
      messageExpression: "'The status of TrainingCluster ' + params.metadata.name + ' expired at ' + string(params.status.validUntil) + '.'"
      reason: Forbidden
    - expression: variables.ready.exists(c, c.status == 'True')
      message: The TrainingCluster is not Ready.
      messageExpression: "'TrainingCluster ' + params.metadata.name + ' is not Ready: ' + variables.ready[0].message"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: require-ready-training-cluster-llm
spec:
  policyName: require-ready-training-cluster
  validationActions: [Deny]
  paramRef:
    name: llm  # With no namespace, it is looked up in the Job's.
    parameterNotFoundAction: Deny
  # For a second cluster, add a binding whose matchResources.objectSelector picks its name with In, and leave that
  # name out here with NotIn.
