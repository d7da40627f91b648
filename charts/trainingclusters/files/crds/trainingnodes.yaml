---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingnodes.trainingclusters.dev
spec:
  group: trainingclusters.dev
  scope: Namespaced
  names:
    kind: TrainingNode
    listKind: TrainingNodeList
    plural: trainingnodes
    singular: trainingnode
    shortNames:
    - tn
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Cluster
      type: string
      jsonPath: .spec.clusterId
    - name: Pool
      type: string
      jsonPath: .status.pool
    - name: State
      type: string
      jsonPath: .status.state
    - name: Health
      type: string
      jsonPath: .status.health
    - name: Block
      type: string
      jsonPath: .status.topology.block
    - name: Maintenance
      type: string
      jsonPath: .status.maintenance.windowStart
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Subblock
      type: string
      jsonPath: .status.topology.subblock
      priority: 1
    - name: Slice
      type: string
      jsonPath: .status.topology.slice
      priority: 1
    - name: Zone
      type: string
      jsonPath: .status.zone
      priority: 1
    - name: Machine Type
      type: string
      jsonPath: .status.machineType
      priority: 1
    - name: Internal IP
      type: string
      jsonPath: .status.internalIP
      priority: 1
    - name: Detail
      type: string
      jsonPath: .status.detail
      priority: 1
    selectableFields:
    - jsonPath: .status.health
    - jsonPath: .status.state
    - jsonPath: .spec.sourceRef.name
    - jsonPath: .spec.location
    - jsonPath: .spec.clusterId
    schema:
      openAPIV3Schema:
        type: object
        description: A read-only mirror of one remote node, kept by a source with nodeObjects set. It is as fresh
          as that source.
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
            - nodeName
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
            - message: 'nodeName is immutable: delete the object and create it again'
              rule: has(self.nodeName) == has(oldSelf.nodeName) && (!has(self.nodeName) || self.nodeName == oldSelf.nodeName)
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
              nodeName:
                description: The node's name at the provider. Immutable.
                maxLength: 253
                type: string
          status:
            description: What was last seen.
            default:
              observedGeneration: -1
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
                description: The Slurm partitions that hold the node.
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
                description: 'What last reported the node as not ready: Nodes (its state at the provider), Slurm
                  (its Slurm state there), VM, Health (its Slurm state in that detail), Accelerator (the health
                  of its GPUs or TPUs in that detail) or Partition (none of its partitions is up). A report stands
                  while its signal cannot be read.'
                items:
                  type: string
                type: array
              drain:
                description: Present while Slurm has the node as drained or draining, and no signal shows a fault.
                type: object
                properties:
                  reason:
                    description: The reason that was given to Slurm.
                    type: string
                  actor:
                    description: Who gave it, where Slurm says so. Personal data.
                    type: string
              lastTransitionTime:
                description: When the provider says that the node last changed, or else when the operator saw it
                  change.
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
                description: Failure incidents in the last 28 days, of the node's host or, where that is not known,
                  of its name. Drains do not count. Absent for none. It is a warning, and does not affect readiness.
                type: integer
              observedGeneration:
                description: The generation of the spec that this status answers; -1 until the first status is written.
                type: integer
              zone:
                description: The zone of the node's pool.
                type: string
              machineType:
                description: The machine type of the node's pool.
                type: string
