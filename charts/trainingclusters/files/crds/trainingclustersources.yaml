---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingclustersources.trainingclusters.dev
spec:
  group: trainingclusters.dev
  scope: Namespaced
  names:
    kind: TrainingClusterSource
    listKind: TrainingClusterSourceList
    plural: trainingclustersources
    singular: trainingclustersource
    shortNames:
    - tcs
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Provider
      type: string
      jsonPath: .spec.provider
    - name: Project
      type: string
      jsonPath: .spec.project
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Clusters
      type: integer
      jsonPath: .status.clusterCounts.total
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Locations
      type: string
      jsonPath: .spec.locations
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Endpoint
      type: string
      jsonPath: .spec.endpoint
      priority: 1
    selectableFields:
    - jsonPath: .spec.provider
    schema:
      openAPIV3Schema:
        type: object
        description: Where to look for remote training clusters, and with which credentials.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What to mirror.
            required:
            - provider
            type: object
            x-kubernetes-validations:
            - message: 'provider is immutable: delete the object and create it again'
              rule: has(self.provider) == has(oldSelf.provider) && (!has(self.provider) || self.provider == oldSelf.provider)
            - message: 'project is immutable: delete the object and create it again'
              rule: has(self.project) == has(oldSelf.project) && (!has(self.project) || self.project == oldSelf.project)
            - message: 'endpoint is immutable: delete the object and create it again'
              rule: has(self.endpoint) == has(oldSelf.endpoint) && (!has(self.endpoint) || self.endpoint == oldSelf.endpoint)
            - message: locations for Vertex must be regions in lower case, such as us-central1; a zone such as us-central1-a
                is not a region
              rule: self.provider != 'Vertex' || !has(self.locations) || self.locations.all(l, l.matches('^([a-z]+(-[a-z]+)+[0-9]+)$'))
            - message: project is required for Vertex
              rule: self.provider != 'Vertex' || has(self.project)
            - message: locations is required for Vertex
              rule: self.provider != 'Vertex' || has(self.locations)
            - message: endpoint is not used for Vertex
              rule: self.provider != 'Vertex' || !has(self.endpoint)
            - message: locations for ClusterDirector must be regions in lower case, such as us-central1; a zone
                such as us-central1-a is not a region
              rule: self.provider != 'ClusterDirector' || !has(self.locations) || self.locations.all(l, l.matches('^([a-z]+(-[a-z]+)+[0-9]+)$'))
            - message: project is required for ClusterDirector
              rule: self.provider != 'ClusterDirector' || has(self.project)
            - message: locations is required for ClusterDirector
              rule: self.provider != 'ClusterDirector' || has(self.locations)
            - message: endpoint is not used for ClusterDirector
              rule: self.provider != 'ClusterDirector' || !has(self.endpoint)
            - message: locations for TIR must be Delhi or Chennai, spelled exactly so
              rule: self.provider != 'TIR' || !has(self.locations) || self.locations.all(l, l.matches('^(Delhi|Chennai)$'))
            - message: project is not used for TIR
              rule: self.provider != 'TIR' || !has(self.project)
            - message: locations is required for TIR
              rule: self.provider != 'TIR' || has(self.locations)
            - message: endpoint is not used for TIR
              rule: self.provider != 'TIR' || !has(self.endpoint)
            - message: project is not used for Slurm
              rule: self.provider != 'Slurm' || !has(self.project)
            - message: locations is not used for Slurm
              rule: self.provider != 'Slurm' || !has(self.locations)
            - message: endpoint is required for Slurm
              rule: self.provider != 'Slurm' || has(self.endpoint)
            - message: project is not used for Kubernetes
              rule: self.provider != 'Kubernetes' || !has(self.project)
            - message: locations is not used for Kubernetes
              rule: self.provider != 'Kubernetes' || !has(self.locations)
            - message: endpoint is required for Kubernetes
              rule: self.provider != 'Kubernetes' || has(self.endpoint)
            - message: staleAfter must be at least twice the interval
              rule: '!has(self.staleAfter) || duration(self.staleAfter) >= duration(self.interval) + duration(self.interval)'
            - message: 'endpoint: local is only for the provider Kubernetes, and takes no secretRef'
              rule: '!has(self.endpoint) || self.endpoint != ''local'' || (self.provider in [''Kubernetes''] &&
                !has(self.secretRef))'
            - message: tir applies only to the provider TIR
              rule: '!has(self.tir) || self.provider == ''TIR'''
            - message: desiredNodes applies only to the provider Kubernetes
              rule: '!has(self.desiredNodes) || self.provider == ''Kubernetes'''
            properties:
              tir:
                description: Options for the provider TIR.
                type: object
                properties:
                  activeIam:
                    description: The ID of an account that the key's owner was invited to.
                    minimum: 0
                    type: integer
                  nodeStates:
                    additionalProperties:
                      required:
                      - state
                      type: object
                      properties:
                        state:
                          description: The node state that the word stands for.
                          enum:
                          - Preparing
                          - Running
                          - Updating
                          - Stopping
                          - Stopped
                          - Error
                          - Unknown
                          type: string
                        health:
                          default: Unknown
                          description: The health that the word stands for.
                          enum:
                          - Healthy
                          - Suspect
                          - Unhealthy
                          - Unknown
                          type: string
                    default: {}
                    description: What the vendor's undocumented node status words mean, in any letter case.
                    maxProperties: 64
                    type: object
                  serviceTypes:
                    default: []
                    description: The kinds of deployed service that the Workloads detail lists, such as notebook.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: set
              desiredNodes:
                additionalProperties:
                  maximum: 100000
                  minimum: 1
                  type: integer
                description: 'For the provider Kubernetes: how many nodes each pool should have, by the pool''s
                  name. For a pool that is not named here, that is unknown, and a node that leaves is no incident.'
                maxProperties: 256
                type: object
              provider:
                description: Whose clusters to read. Immutable.
                enum:
                - Vertex
                - ClusterDirector
                - TIR
                - Slurm
                - Kubernetes
                type: string
              project:
                description: The cloud project, by ID or number, for a provider that has projects. Immutable.
                maxLength: 100
                type: string
                x-kubernetes-validations:
                - message: must be a project ID in lower case, such as my-project, or a project number
                  rule: self.matches(r'^(([a-z][-a-z0-9.]*:)?[a-z][-a-z0-9]*|[0-9]+)$')
              locations:
                description: 'For Google: regions in lower case, such as us-central1; a zone such as us-central1-a
                  is not a region. For TIR: Delhi or Chennai, spelled exactly so. Dropping one deletes nothing.'
                items:
                  maxLength: 63
                  type: string
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              endpoint:
                description: The URL of the one cluster that this source reads, for a provider that has no locations.
                  For Kubernetes it may be local, which is the cluster that the operator runs in. The operator must
                  allow it with --allow-endpoint. Immutable.
                maxLength: 200
                type: string
                x-kubernetes-validations:
                - message: must be an http or https URL such as https://scheduler.example.com:6820, without a user
                    name or a query
                  rule: self.matches(r'^((?i:https?)://([A-Za-z0-9_][-A-Za-z0-9_]*(\.[A-Za-z0-9_][-A-Za-z0-9_]*)*\.?|\[[0-9A-Fa-f:]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[A-Za-z0-9_~][-A-Za-z0-9_.~]*)*/?|local)$')
              secretRef:
                description: 'The Secret with the credentials. For Google: key.json. For TIR: api_key and auth_token.
                  For Slurm: token, and optionally user and ca.crt. For Kubernetes: token, and optionally ca.crt.
                  Without it the operator''s own identity is used, where --ambient-identity allows.'
                required:
                - name
                type: object
                properties:
                  name:
                    description: The name of an object in the same namespace.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of an object in the same namespace, in lower case
                      rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
              matchLabels:
                additionalProperties:
                  type: string
                default: {}
                description: Remote labels that a cluster must carry, to be discovered or declared. For Kubernetes,
                  labels that a Node must carry to be mirrored.
                maxProperties: 64
                type: object
              interval:
                default: 30s
                description: The time between polls.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 24h, written like 30s, 5m or 1h30m
                  rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(ms|s|m|h)){1,4}$') && duration(self) >= duration('1s')
                    && duration(self) <= duration('24h')
              staleAfter:
                description: How long Ready holds while reads fail. By default the larger of 5m and three intervals.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 2s to 720h, written like 30s, 5m or 1h30m
                  rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(ms|s|m|h)){1,4}$') && duration(self) >= duration('2s')
                    && duration(self) <= duration('720h')
              discovery:
                default: {}
                description: How TrainingCluster objects are created and pruned.
                type: object
                properties:
                  enabled:
                    default: true
                    description: Create a TrainingCluster for each remote cluster. Turning this off deletes nothing.
                    type: boolean
                  pruneAfter:
                    default: 10m
                    description: How long a remote cluster must be confirmed gone before its discovered object is
                      deleted.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 0s to 8760h, written like 30s, 5m or 1h30m
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(ms|s|m|h)){1,4}$') && duration(self) >= duration('0s')
                        && duration(self) <= duration('8760h')
                  template:
                    description: What new objects start with. Existing objects are never rewritten.
                    type: object
                    properties:
                      labels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: must be a label value
                            rule: self.matches(r'^(([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?)$')
                        description: Labels for each new TrainingCluster.
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: keys must be label keys, such as team or example.com/team
                          rule: self.all(key, key.matches(r'^(([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)$')
                            && key.indexOf('/') <= 253)
                      readiness:
                        description: The spec.readiness of each new TrainingCluster.
                        type: object
                        properties:
                          minReadyNodes:
                            description: A count, or a share of the desired nodes such as 90%, rounded up and at
                              least one. Towards a share, each pool counts at most what it desires.
                            maxLength: 20
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a number without quotes, such as 16, or a share from 1% to 100%
                              rule: 'type(self) == int ? self >= 0 : self.matches(''^(100|[1-9][0-9]?)%$'')'
                          minReadyAccelerators:
                            description: 'GPUs or TPU chips on ready nodes: a count, or a share of the desired ones.
                              A share is of the nodes where there are no accelerators. With neither minimum given,
                              this is 75%.'
                            maxLength: 20
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be a number without quotes, such as 16, or a share from 1% to 100%
                              rule: 'type(self) == int ? self >= 0 : self.matches(''^(100|[1-9][0-9]?)%$'')'
                          pool:
                            description: Count the nodes of this compute pool only.
                            maxLength: 253
                            minLength: 1
                            type: string
                          partition:
                            description: Count the nodes of this Slurm partition only, and only while it is up.
                            maxLength: 253
                            minLength: 1
                            type: string
                          acceleratorModels:
                            description: Count only nodes whose pool has one of these as its acceleratorModel, in
                              any letter case. A100 also selects A100-80GB.
                            items:
                              maxLength: 63
                              minLength: 1
                              type: string
                            maxItems: 16
                            minItems: 1
                            type: array
                          requireHealthy:
                            description: Leave out nodes whose health is Suspect or Unknown.
                            type: boolean
                          noMaintenanceWithin:
                            description: Leave out nodes with a maintenance window this near. It may need the Instances
                              detail.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 0s to 8760h, written like 30s, 5m or 1h30m
                              rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(ms|s|m|h)){1,4}$') && duration(self)
                                >= duration('0s') && duration(self) <= duration('8760h')
                          stableFor:
                            description: How long the cluster must have been seen to be ready, without a break,
                              before Ready turns True.
                            maxLength: 64
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 0s to 8760h, written like 30s, 5m or 1h30m
                              rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(ms|s|m|h)){1,4}$') && duration(self)
                                >= duration('0s') && duration(self) <= duration('8760h')
                          allowUpdating:
                            description: Stay Ready during an update while the minimums hold.
                            type: boolean
              details:
                default:
                - Instances
                - Health
                description: 'What to read beside the clusters: Instances, Health, Usage, Audit, Workloads. The
                  default ones are read as far as the provider has them. Without Health, a drained node may count
                  as ready. Audit holds personal data. For Google: reads of Health and Usage are billed.'
                items:
                  description: What a source may read beside the clusters themselves.
                  enum:
                  - Instances
                  - Health
                  - Usage
                  - Audit
                  - Workloads
                  type: string
                type: array
                x-kubernetes-list-type: set
              detailsInterval:
                default: 5m
                description: The time between reads of the details.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 24h, written like 30s, 5m or 1h30m
                  rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(ms|s|m|h)){1,4}$') && duration(self) >= duration('1s')
                    && duration(self) <= duration('24h')
              nodeObjects:
                default: false
                description: Keep one TrainingNode for each remote node. Turning this off deletes them.
                type: boolean
              suspend:
                default: false
                description: Stop reading. Nothing is deleted, and Ready turns Unknown after staleAfter.
                type: boolean
          status:
            description: What was last seen.
            default:
              observedGeneration: -1
            type: object
            properties:
              observedGeneration:
                description: The generation of the spec that this status answers; -1 until the operator has seen
                  the object.
                type: integer
              conditions:
                description: Ready, Synced and Degraded are always present; Reconciling and Stalled only when True.
                items:
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                  properties:
                    type:
                      description: Ready, Synced, Degraded, Reconciling, Stalled, HealthObserved or MaintenanceScheduled.
                      type: string
                    status:
                      description: True, False or Unknown.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: One stable word for programs.
                      type: string
                    message:
                      description: The cause and, where there is one, the fix.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition judges.
                      type: integer
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastSyncTime:
                description: The last successful read, as of this write. An unchanged read causes no write.
                format: date-time
                type: string
              validUntil:
                description: Past this time no operator is updating the object, and nothing in this status should
                  be trusted.
                format: date-time
                type: string
              lastHandledReconcileAt:
                description: The value of the reconcile.fluxcd.io/requestedAt annotation for which a read was last
                  made.
                type: string
              unavailable:
                description: What was asked for and could not be read, or the provider does not offer.
                items:
                  required:
                  - detail
                  - reason
                  - message
                  type: object
                  properties:
                    detail:
                      description: What could not be read, such as Audit.
                      type: string
                    reason:
                      description: A reason of the Synced condition, NotOffered or TooLarge.
                      type: string
                    message:
                      description: The cause and, where there is one, the fix.
                      type: string
                type: array
              clusterCounts:
                description: The clusters that are mirrored through this source.
                required:
                - total
                - ready
                type: object
                properties:
                  total:
                    description: Remote clusters that this source's TrainingCluster objects name, each counted once.
                    type: integer
                  ready:
                    description: Remote clusters for which at least one object is Ready.
                    type: integer
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must have at most 63 characters, because it becomes a label value
