---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingclusters.trainingclusters.dev
spec:
  group: trainingclusters.dev
  scope: Namespaced
  names:
    kind: TrainingCluster
    listKind: TrainingClusterList
    plural: trainingclusters
    singular: trainingcluster
    shortNames:
    - tc
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Provider
      type: string
      jsonPath: .status.provider
    - name: Location
      type: string
      jsonPath: .spec.location
    - name: State
      type: string
      jsonPath: .status.state
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Nodes
      type: string
      jsonPath: .status.summary.nodes
    - name: Accelerators
      type: string
      jsonPath: .status.summary.accelerators
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: ID
      type: string
      jsonPath: .spec.clusterId
      priority: 1
    - name: Display Name
      type: string
      jsonPath: .status.remote.displayName
      priority: 1
    - name: Machine Types
      type: string
      jsonPath: .status.summary.machineTypes
      priority: 1
    - name: Consumption
      type: string
      jsonPath: .status.summary.consumption
      priority: 1
    - name: Created
      type: string
      jsonPath: .status.remote.createTime
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Synced
      type: string
      jsonPath: .status.conditions[?(@.type=="Synced")].status
    - name: Last-Read
      type: date
      jsonPath: .status.lastSyncTime
    selectableFields:
    - jsonPath: .status.state
    - jsonPath: .spec.sourceRef.name
    - jsonPath: .spec.location
    schema:
      openAPIV3Schema:
        type: object
        description: A read-only mirror of one remote training cluster. Deleting it never touches the remote.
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
            - sourceRef
            type: object
            x-kubernetes-validations:
            - message: 'sourceRef is immutable: delete the object and create it again'
              rule: has(self.sourceRef) == has(oldSelf.sourceRef) && (!has(self.sourceRef) || self.sourceRef ==
                oldSelf.sourceRef)
            - message: 'location is immutable: delete the object and create it again'
              rule: has(self.location) == has(oldSelf.location) && (!has(self.location) || self.location == oldSelf.location)
            - message: 'clusterId is immutable: delete the object and create it again'
              rule: has(self.clusterId) == has(oldSelf.clusterId) && (!has(self.clusterId) || self.clusterId ==
                oldSelf.clusterId)
            - message: give both location and clusterId, or neither if the source has an endpoint
              rule: has(self.location) == has(self.clusterId)
            properties:
              sourceRef:
                description: The TrainingClusterSource to read through. Immutable.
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
              location:
                description: One of the source's locations. A source with an endpoint has none. Immutable.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: 'locations are regions in lower case, such as us-central1; a zone such as us-central1-a
                    is not a region. Or: Delhi or Chennai, spelled exactly so'
                  rule: self.matches(r'^([a-z]+(-[a-z]+)+[0-9]+|Delhi|Chennai)$')
              clusterId:
                description: The cluster's ID at the provider, in quotes if it is a number. It goes with location.
                  Immutable.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be the cluster's own ID, such as llm, and not its full resource name
                  rule: self.matches(r'^([A-Za-z0-9][-A-Za-z0-9_.]{0,62})$')
              readiness:
                description: What Ready means to this consumer. All that is given must hold.
                type: object
                properties:
                  minReadyNodes:
                    description: A count, or a share of the desired nodes such as 90%, rounded up and at least one.
                      Towards a share, each pool counts at most what it desires.
                    maxLength: 20
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number without quotes, such as 16, or a share from 1% to 100%
                      rule: 'type(self) == int ? self >= 0 : self.matches(''^(100|[1-9][0-9]?)%$'')'
                  minReadyAccelerators:
                    description: 'GPUs or TPU chips on ready nodes: a count, or a share of the desired ones. A share
                      is of the nodes where there are no accelerators. With neither minimum given, this is 75%.'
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
                    description: Count only nodes whose pool has one of these as its acceleratorModel, in any letter
                      case. A100 also selects A100-80GB.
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
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(ms|s|m|h)){1,4}$') && duration(self) >= duration('0s')
                        && duration(self) <= duration('8760h')
                  stableFor:
                    description: How long the cluster must have been seen to be ready, without a break, before Ready
                      turns True.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 0s to 8760h, written like 30s, 5m or 1h30m
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(ms|s|m|h)){1,4}$') && duration(self) >= duration('0s')
                        && duration(self) <= duration('8760h')
                  allowUpdating:
                    description: Stay Ready during an update while the minimums hold.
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
              state:
                description: Creating, Running, Updating, Stopping, Error, NotFound or Unknown, as of lastSyncTime.
                type: string
              providerState:
                description: The provider's own word for the state.
                type: string
              detail:
                description: The provider's explanation of the state.
                type: string
              reconciling:
                description: Whether a remote change is in flight. Absent when unknown.
                type: boolean
              ready:
                description: True exactly when the Ready condition is, for tools that cannot select a condition
                  by type.
                type: boolean
              provider:
                description: The source's provider.
                type: string
              project:
                description: The source's project.
                type: string
              endpoint:
                description: The source's endpoint.
                type: string
              sourceUID:
                description: The UID of the source that this status was read through. If the source is deleted and
                  created again, the status is discarded.
                type: string
              remote:
                description: The identity of the remote cluster.
                required:
                - name
                type: object
                properties:
                  name:
                    description: The provider's own name for the cluster.
                    type: string
                  uid:
                    description: The provider's unique ID, where it has one.
                    type: string
                  fingerprint:
                    description: Tells the cluster from another account's with the same ID, for a provider that
                      has no projects.
                    type: string
                  displayName:
                    description: The name shown in the provider's console.
                    type: string
                  description:
                    description: The description given by the cluster's owner.
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: The labels on the remote cluster.
                    type: object
                  createTime:
                    description: When the remote cluster was created.
                    format: date-time
                    type: string
                  updateTime:
                    description: When the remote cluster was last changed.
                    format: date-time
                    type: string
              pools:
                description: The login and compute pools.
                items:
                  required:
                  - id
                  type: object
                  properties:
                    id:
                      description: The name of the node pool or node set.
                      type: string
                    role:
                      description: Login or Compute.
                      type: string
                    zone:
                      description: The zone of the pool's nodes.
                      type: string
                    machineType:
                      description: The machine type of the pool's nodes.
                      type: string
                    consumption:
                      description: Reservation, Spot, FlexStart, OnDemand, Hourly or Committed.
                      type: string
                    nodeCounts:
                      description: The pool's nodes.
                      type: object
                      properties:
                        desired:
                          description: Nodes that should always exist.
                          type: integer
                        max:
                          description: The desired nodes plus the most dynamic nodes.
                          type: integer
                        total:
                          description: Nodes that exist. This and the counts below are absent when nodes cannot
                            be seen.
                          type: integer
                        ready:
                          description: Nodes that are Running and not Unhealthy.
                          type: integer
                        unhealthy:
                          description: Nodes whose health is Unhealthy.
                          type: integer
                        suspect:
                          description: Nodes whose health is Suspect.
                          type: integer
                        idle:
                          description: Ready nodes with no job, where that can be seen. It is written once per detailsInterval
                            at most.
                          type: integer
                    acceleratorType:
                      description: The provider's own name for the GPU or TPU.
                      type: string
                    acceleratorModel:
                      description: One short name for it across providers, such as H100, A100-80GB or TPU-v6e.
                      type: string
                    acceleratorCount:
                      description: GPUs or TPU chips in one node. Absent when the machine type is not known.
                      type: integer
                    acceleratorMix:
                      additionalProperties:
                        type: integer
                      description: 'Where each node has several models: how many of each. acceleratorModel then
                        joins them with +.'
                      type: object
                    acceleratorMemoryGB:
                      description: The memory of all of one node's accelerators, where given.
                      type: integer
                    cpus:
                      description: CPUs in one node, where given.
                      type: integer
                    memoryGB:
                      description: Memory in one node, where given.
                      type: integer
                    reservation:
                      description: The reservation that the nodes draw on.
                      type: string
                    image:
                      description: The boot image.
                      type: string
                    billing:
                      description: The plan and its price, where given.
                      type: object
                      properties:
                        plan:
                          description: The name of the plan.
                          type: string
                        unitPrice:
                          description: 'The plan''s price for one node, as a decimal: by the hour, or for the whole
                            term when committed.'
                          type: string
                        currency:
                          description: The currency of the price.
                          type: string
                        committedDays:
                          description: The length of the commitment.
                          type: integer
                type: array
              orchestrator:
                description: What schedules work on the cluster.
                required:
                - type
                type: object
                properties:
                  type:
                    description: Slurm, Kubernetes or ComputeEngine.
                    type: string
                  partitions:
                    description: The Slurm partitions.
                    items:
                      required:
                      - id
                      type: object
                      properties:
                        id:
                          description: The name of the Slurm partition.
                          type: string
                        pools:
                          description: The pools that have nodes in it.
                          items:
                            type: string
                          type: array
                        state:
                          description: 'Slurm''s own word, where the provider gives it: UP, DOWN, DRAIN or INACTIVE.'
                          type: string
                    type: array
                  defaultPartition:
                    description: The partition of a job that names none.
                    type: string
              network:
                description: The cluster's network.
                type: object
                properties:
                  network:
                    description: The VPC network.
                    type: string
                  subnetwork:
                    description: The subnetwork.
                    type: string
              storage:
                description: The cluster's shared storage.
                items:
                  required:
                  - kind
                  - name
                  type: object
                  properties:
                    kind:
                      description: Filestore, Lustre or Bucket.
                      type: string
                    name:
                      description: The resource name of the store.
                      type: string
                    mount:
                      description: Where the nodes mount it, where given.
                      type: string
                type: array
              nodeCounts:
                description: Compute nodes only, always exact. Idle, powered-down dynamic nodes count towards max
                  alone.
                type: object
                properties:
                  desired:
                    description: Nodes that should always exist.
                    type: integer
                  max:
                    description: The desired nodes plus the most dynamic nodes.
                    type: integer
                  total:
                    description: Nodes that exist. This and the counts below are absent when nodes cannot be seen.
                    type: integer
                  ready:
                    description: Nodes that are Running and not Unhealthy.
                    type: integer
                  unhealthy:
                    description: Nodes whose health is Unhealthy.
                    type: integer
                  suspect:
                    description: Nodes whose health is Suspect.
                    type: integer
                  idle:
                    description: Ready nodes with no job, where that can be seen. It is written once per detailsInterval
                      at most.
                    type: integer
              acceleratorCounts:
                description: GPUs or TPU chips. Absent when nodes cannot be seen or a machine type is not known.
                required:
                - total
                - ready
                type: object
                properties:
                  desired:
                    description: GPUs or TPU chips on the desired nodes. Absent when their number or machine type
                      is not known.
                    type: integer
                  total:
                    description: GPUs or TPU chips on the compute nodes that exist.
                    type: integer
                  ready:
                    description: GPUs or TPU chips on ready nodes.
                    type: integer
                  allocated:
                    description: GPUs or TPU chips claimed by workloads, where reported.
                    type: integer
                  free:
                    description: GPUs or TPU chips that a new job could have now, where reported.
                    type: integer
              room:
                description: The ready nodes that spec.readiness counts, by their free accelerators. A change in
                  those alone is written once per detailsInterval at most.
                items:
                  description: Nodes that are alike in their accelerators, and in how many of those are free.
                  required:
                  - nodes
                  type: object
                  properties:
                    model:
                      description: The short name of the accelerators, such as H100. Absent when that is not known.
                      type: string
                    nodes:
                      description: How many such nodes there are.
                      type: integer
                    accelerators:
                      description: The accelerators of this model in each. Absent when that is not known.
                      type: integer
                    free:
                      description: How many of them a new job could have now. Absent when that cannot be seen.
                      type: integer
                    busy:
                      description: True if the nodes run a job, so that no other job can have them whole.
                      type: boolean
                    reserved:
                      description: 'True if no ordinary job can have them: a Slurm reservation holds the nodes,
                        or their GPUs are shared or sliced.'
                      type: boolean
                type: array
              claims:
                description: The recent releases of held pods to this object. Those of other objects that mirror
                  the same remote cluster count too.
                items:
                  description: Accelerators that were promised to a group of released pods, and may still show as
                    free.
                  required:
                  - group
                  - podUID
                  - accelerators
                  - time
                  - until
                  type: object
                  properties:
                    group:
                      description: A hash that stands for the group.
                      type: string
                    podUID:
                      description: The UID of the pod that is released first.
                      type: string
                    accelerators:
                      description: How many were promised.
                      type: integer
                    model:
                      description: Their short name. Absent when that is not known.
                      type: string
                    time:
                      description: When the claim was made.
                      format: date-time
                      type: string
                    until:
                      description: The claim counts against every read that begins before this time.
                      format: date-time
                      type: string
                    endsWithPods:
                      description: True if the provider shows free accelerators without delay. The claim then ends
                        two minutes after the group's pods, if that is sooner.
                      type: boolean
                type: array
              nodesStatus:
                description: Up to 1,000 nodes, by name. Where there are more, it keeps the login nodes, then the
                  unhealthy, the otherwise unready, the suspect and those due for maintenance.
                items:
                  required:
                  - name
                  type: object
                  properties:
                    name:
                      description: The node's name at the provider.
                      type: string
                    role:
                      description: Login or Compute.
                      type: string
                    pool:
                      description: The pool that the node belongs to.
                      type: string
                    partitions:
                      description: The Slurm partitions that hold the node. Absent where they are those that hold
                        its pool.
                      items:
                        type: string
                      type: array
                    state:
                      description: Preparing, Running, Updating, Stopping, Stopped, Error or Unknown.
                      type: string
                    providerState:
                      description: The provider's own word for the state.
                      type: string
                    health:
                      description: Healthy, Suspect, Unhealthy or Unknown. Derived by the operator.
                      type: string
                    detail:
                      description: Why the node is in this state, or why it is suspect.
                      type: string
                    unreadySignals:
                      description: 'What last reported the node as not ready: Nodes (its state at the provider),
                        Slurm (its Slurm state there), VM, Health (its Slurm state in that detail), Accelerator
                        (the health of its GPUs or TPUs in that detail) or Partition (none of its partitions is
                        up). A report stands while its signal cannot be read.'
                      items:
                        type: string
                      type: array
                    drain:
                      description: Present while Slurm has the node as drained or draining, and no signal shows
                        a fault.
                      type: object
                      properties:
                        reason:
                          description: The reason that was given to Slurm.
                          type: string
                        actor:
                          description: Who gave it, where Slurm says so. Personal data.
                          type: string
                    lastTransitionTime:
                      description: When the provider says that the node last changed, or else when the operator
                        saw it change.
                      format: date-time
                      type: string
                    instanceId:
                      description: The ID of the VM. It changes when the node is replaced.
                      type: string
                    internalIP:
                      description: The internal address.
                      type: string
                    externalIP:
                      description: The external address.
                      type: string
                    accelerators:
                      description: The node's accelerators, where the provider reports them node by node.
                      type: object
                      properties:
                        total:
                          description: Accelerators in the node.
                          type: integer
                        allocated:
                          description: Accelerators claimed by workloads. This is not utilisation.
                          type: integer
                        free:
                          description: Accelerators that a new job could have now.
                          type: integer
                    topology:
                      description: Where the node sits.
                      type: object
                      properties:
                        block:
                          description: The block.
                          type: string
                        subblock:
                          description: The sub-block within the block.
                          type: string
                        host:
                          description: The physical host.
                          type: string
                        slice:
                          description: 'The TPU slice. Derived by the operator: no API gives a slice ID.'
                          type: string
                    maintenance:
                      description: The node's next or current maintenance.
                      type: object
                      properties:
                        type:
                          description: The provider's own word for the kind of maintenance.
                          type: string
                        status:
                          description: The provider's own word for whether it is ahead or under way.
                          type: string
                        windowStart:
                          description: When the window opens.
                          format: date-time
                          type: string
                        windowEnd:
                          description: When the window closes.
                          format: date-time
                          type: string
                        canReschedule:
                          description: Whether the maintenance can be started early.
                          type: boolean
                    usage:
                      description: How busy the node is. A figure without data is absent, never zero.
                      type: object
                      properties:
                        cpuPercent:
                          description: CPU use.
                          type: integer
                        memoryPercent:
                          description: Memory use.
                          type: integer
                        gpuPercent:
                          description: GPU use, averaged over a node's GPUs.
                          type: integer
                        gpuMemoryPercent:
                          description: GPU memory use.
                          type: integer
                        tpuPercent:
                          description: TPU duty cycle, averaged over a node's chips.
                          type: integer
                        powerWatts:
                          description: Power drawn by all of a node's accelerators.
                          type: integer
                        networkReceiveBytesPerSecond:
                          description: Network traffic into a node.
                          type: integer
                        networkSendBytesPerSecond:
                          description: Network traffic out of a node.
                          type: integer
                        gpuNetworkReceiveBytesPerSecond:
                          description: GPU network traffic into a node.
                          type: integer
                        gpuNetworkSendBytesPerSecond:
                          description: GPU network traffic out of a node.
                          type: integer
                        uptimeSeconds:
                          description: Time since a node started.
                          type: integer
                        sampleTime:
                          description: The time of the newest sample.
                          format: date-time
                          type: string
                    recentFailures:
                      description: Failure incidents in the last 28 days, of the node's host or, where that is not
                        known, of its name. Drains do not count. Absent for none. It is a warning, and does not
                        affect readiness.
                      type: integer
                type: array
              nodesOmitted:
                description: Nodes left out of nodesStatus. Set nodeObjects on the source to reach every node.
                type: integer
              nodeSource:
                description: The API that the nodes came from.
                type: string
              topology:
                description: Exact counts, with one entry for each combination of block, sub-block and slice.
                items:
                  required:
                  - nodeCounts
                  type: object
                  properties:
                    block:
                      description: The block.
                      type: string
                    subblock:
                      description: The sub-block.
                      type: string
                    slice:
                      description: The TPU slice.
                      type: string
                    nodeCounts:
                      description: The compute nodes in this group.
                      type: object
                      properties:
                        desired:
                          description: Nodes that should always exist.
                          type: integer
                        max:
                          description: The desired nodes plus the most dynamic nodes.
                          type: integer
                        total:
                          description: Nodes that exist. This and the counts below are absent when nodes cannot
                            be seen.
                          type: integer
                        ready:
                          description: Nodes that are Running and not Unhealthy.
                          type: integer
                        unhealthy:
                          description: Nodes whose health is Unhealthy.
                          type: integer
                        suspect:
                          description: Nodes whose health is Suspect.
                          type: integer
                        idle:
                          description: Ready nodes with no job, where that can be seen. It is written once per detailsInterval
                            at most.
                          type: integer
                    maintenanceNodes:
                      description: Nodes with maintenance ahead or under way. Absent when maintenance cannot be
                        seen.
                      type: integer
                    usage:
                      description: How evenly the nodes in this group are used.
                      required:
                      - min
                      - max
                      type: object
                      properties:
                        min:
                          description: The lowest value of each figure among the nodes.
                          type: object
                          properties:
                            cpuPercent:
                              description: CPU use.
                              type: integer
                            memoryPercent:
                              description: Memory use.
                              type: integer
                            gpuPercent:
                              description: GPU use, averaged over a node's GPUs.
                              type: integer
                            gpuMemoryPercent:
                              description: GPU memory use.
                              type: integer
                            tpuPercent:
                              description: TPU duty cycle, averaged over a node's chips.
                              type: integer
                            powerWatts:
                              description: Power drawn by all of a node's accelerators.
                              type: integer
                            networkReceiveBytesPerSecond:
                              description: Network traffic into a node.
                              type: integer
                            networkSendBytesPerSecond:
                              description: Network traffic out of a node.
                              type: integer
                            gpuNetworkReceiveBytesPerSecond:
                              description: GPU network traffic into a node.
                              type: integer
                            gpuNetworkSendBytesPerSecond:
                              description: GPU network traffic out of a node.
                              type: integer
                            uptimeSeconds:
                              description: Time since a node started.
                              type: integer
                        max:
                          description: The highest value of each figure among the nodes.
                          type: object
                          properties:
                            cpuPercent:
                              description: CPU use.
                              type: integer
                            memoryPercent:
                              description: Memory use.
                              type: integer
                            gpuPercent:
                              description: GPU use, averaged over a node's GPUs.
                              type: integer
                            gpuMemoryPercent:
                              description: GPU memory use.
                              type: integer
                            tpuPercent:
                              description: TPU duty cycle, averaged over a node's chips.
                              type: integer
                            powerWatts:
                              description: Power drawn by all of a node's accelerators.
                              type: integer
                            networkReceiveBytesPerSecond:
                              description: Network traffic into a node.
                              type: integer
                            networkSendBytesPerSecond:
                              description: Network traffic out of a node.
                              type: integer
                            gpuNetworkReceiveBytesPerSecond:
                              description: GPU network traffic into a node.
                              type: integer
                            gpuNetworkSendBytesPerSecond:
                              description: GPU network traffic out of a node.
                              type: integer
                            uptimeSeconds:
                              description: Time since a node started.
                              type: integer
                type: array
              maintenance:
                description: Exact counts for each maintenance window. Absent when maintenance cannot be seen.
                items:
                  required:
                  - nodes
                  type: object
                  properties:
                    windowStart:
                      description: When the window opens.
                      format: date-time
                      type: string
                    windowEnd:
                      description: When the window closes.
                      format: date-time
                      type: string
                    type:
                      description: The provider's own word for the kind of maintenance.
                      type: string
                    status:
                      description: The provider's own word for whether it is ahead or under way.
                      type: string
                    nodes:
                      description: The nodes affected, login nodes included.
                      type: integer
                    accelerators:
                      description: The accelerators on them. Absent when a machine type is not known.
                      type: integer
                type: array
              usage:
                description: Averages over the compute nodes that have data.
                type: object
                properties:
                  cpuPercent:
                    description: CPU use.
                    type: integer
                  memoryPercent:
                    description: Memory use.
                    type: integer
                  gpuPercent:
                    description: GPU use, averaged over a node's GPUs.
                    type: integer
                  gpuMemoryPercent:
                    description: GPU memory use.
                    type: integer
                  tpuPercent:
                    description: TPU duty cycle, averaged over a node's chips.
                    type: integer
                  powerWatts:
                    description: Power drawn by all of a node's accelerators.
                    type: integer
                  networkReceiveBytesPerSecond:
                    description: Network traffic into a node.
                    type: integer
                  networkSendBytesPerSecond:
                    description: Network traffic out of a node.
                    type: integer
                  gpuNetworkReceiveBytesPerSecond:
                    description: GPU network traffic into a node.
                    type: integer
                  gpuNetworkSendBytesPerSecond:
                    description: GPU network traffic out of a node.
                    type: integer
                  uptimeSeconds:
                    description: Time since a node started.
                    type: integer
                  sampleTime:
                    description: The time of the newest sample.
                    format: date-time
                    type: string
                  pools:
                    description: The same averages for each pool.
                    items:
                      required:
                      - id
                      type: object
                      properties:
                        cpuPercent:
                          description: CPU use.
                          type: integer
                        memoryPercent:
                          description: Memory use.
                          type: integer
                        gpuPercent:
                          description: GPU use, averaged over a node's GPUs.
                          type: integer
                        gpuMemoryPercent:
                          description: GPU memory use.
                          type: integer
                        tpuPercent:
                          description: TPU duty cycle, averaged over a node's chips.
                          type: integer
                        powerWatts:
                          description: Power drawn by all of a node's accelerators.
                          type: integer
                        networkReceiveBytesPerSecond:
                          description: Network traffic into a node.
                          type: integer
                        networkSendBytesPerSecond:
                          description: Network traffic out of a node.
                          type: integer
                        gpuNetworkReceiveBytesPerSecond:
                          description: GPU network traffic into a node.
                          type: integer
                        gpuNetworkSendBytesPerSecond:
                          description: GPU network traffic out of a node.
                          type: integer
                        uptimeSeconds:
                          description: Time since a node started.
                          type: integer
                        sampleTime:
                          description: The time of the newest sample.
                          format: date-time
                          type: string
                        id:
                          description: The pool.
                          type: string
                    type: array
              workloads:
                description: What runs on the cluster. Absent when that cannot be seen.
                items:
                  required:
                  - kind
                  type: object
                  properties:
                    kind:
                      description: Job, TrainingCluster, or the service type that it was listed under.
                      type: string
                    name:
                      description: The workload's name.
                      type: string
                    id:
                      description: The workload's ID.
                      type: string
                    project:
                      description: The project that runs it.
                      type: string
                    user:
                      description: Who submitted it. Personal data.
                      type: string
                    partition:
                      description: The Slurm partition that it runs in, or those that it waits for.
                      type: string
                    status:
                      description: The provider's own word.
                      type: string
                    reason:
                      description: Why it waits, in the provider's own word.
                      type: string
                    nodes:
                      description: The nodes that it uses or waits for.
                      type: integer
                    accelerators:
                      description: The accelerators that it uses or waits for, as the provider counts them.
                      type: integer
                type: array
              history:
                description: Up to 50 changes, newest first, with room kept for changes of configuration.
                items:
                  required:
                  - time
                  - action
                  - message
                  type: object
                  properties:
                    time:
                      description: When it happened, or when the operator saw it.
                      format: date-time
                      type: string
                    action:
                      description: What happened, in one word.
                      type: string
                    message:
                      description: What happened, for people.
                      type: string
                    origin:
                      description: Observed (by the operator), Provider (its own events) or Audit (its audit log).
                      type: string
                    node:
                      description: The node concerned.
                      type: string
                    pool:
                      description: The pool concerned.
                      type: string
                    from:
                      description: The value before.
                      type: string
                    to:
                      description: The value after.
                      type: string
                    actor:
                      description: Who did it. Personal data.
                      type: string
                    clientIP:
                      description: From where, as logged; not always an address. Personal data.
                      type: string
                    outcome:
                      description: Started, Succeeded or Failed.
                      type: string
                type: array
              minimumsMetSince:
                description: Since when the cluster has been seen to be ready without a break. stableFor counts
                  from here.
                format: date-time
                type: string
              notFoundSince:
                description: Since when every read has confirmed that the cluster is gone. pruneAfter counts from
                  here.
                format: date-time
                type: string
              firstSeenTime:
                description: When this object first saw the cluster.
                format: date-time
                type: string
              lastSeenTime:
                description: 'While the cluster is gone: when a read last saw it.'
                format: date-time
                type: string
              summary:
                description: Strings for the columns of kubectl get.
                type: object
                properties:
                  nodes:
                    description: Ready nodes, of the larger of desired and total.
                    type: string
                  accelerators:
                    description: Ready accelerators, of the larger of desired and total.
                    type: string
                  machineTypes:
                    description: The machine types of the compute pools.
                    type: string
                  consumption:
                    description: How the compute pools are paid for.
                    type: string
