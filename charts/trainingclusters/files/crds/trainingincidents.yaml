---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingincidents.trainingclusters.dev
spec:
  group: trainingclusters.dev
  scope: Namespaced
  names:
    kind: TrainingIncident
    listKind: TrainingIncidentList
    plural: trainingincidents
    singular: trainingincident
    shortNames:
    - ti
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Type
      type: string
      jsonPath: .spec.type
    - name: State
      type: string
      jsonPath: .spec.state
    - name: Cluster
      type: string
      jsonPath: .spec.clusterId
    - name: Node
      type: string
      jsonPath: .spec.nodeName
    - name: Cause
      type: string
      jsonPath: .spec.cause
    - name: Outcome
      type: string
      jsonPath: .spec.outcome
    - name: Started
      type: date
      jsonPath: .spec.startTime
    - name: Ended
      type: date
      jsonPath: .spec.endTime
      priority: 1
    - name: Location
      type: string
      jsonPath: .spec.location
      priority: 1
    - name: Host
      type: string
      jsonPath: .spec.host
      priority: 1
    - name: Accelerators
      type: integer
      jsonPath: .spec.accelerators
      priority: 1
    - name: Detail
      type: string
      jsonPath: .spec.detail
      priority: 1
    selectableFields:
    - jsonPath: .spec.state
    - jsonPath: .spec.type
    - jsonPath: .spec.clusterId
    - jsonPath: .spec.nodeName
    - jsonPath: .spec.host
    schema:
      openAPIV3Schema:
        type: object
        description: The record of one outage of one remote node, or of a time in which nodes could not be seen.
          It outlives sources and clusters.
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
            description: The whole record, as a backup may keep no status.
            required:
            - provider
            - location
            - type
            - state
            - startTime
            type: object
            x-kubernetes-validations:
            - message: a Closed incident needs an endTime
              rule: self.state != 'Closed' || has(self.endTime)
            - message: nodeName needs a clusterId
              rule: '!has(self.nodeName) || has(self.clusterId)'
            properties:
              provider:
                description: Whose cluster it is.
                type: string
              project:
                description: 'The project: its ID, or its number if no ID is known.'
                type: string
              projectNumber:
                description: Its number, where both are known. It joins this record with those that have only the
                  number.
                type: string
              location:
                description: The location, or the host and port of the source's endpoint.
                type: string
              clusterId:
                description: The cluster's ID at the provider. Absent where a whole location was unobserved.
                type: string
              fingerprint:
                description: Tells the cluster from another account's with the same ID, as in its status.remote.
                type: string
              type:
                description: Failure, Preemption, Maintenance, Missing or Unobserved.
                type: string
              state:
                description: Open or Closed.
                enum:
                - Open
                - Closed
                type: string
              nodeName:
                description: The node's name at the provider. Absent for Unobserved.
                type: string
              pool:
                description: The node's pool.
                type: string
              zone:
                description: The zone of that pool.
                type: string
              instanceId:
                description: The VM that went down.
                type: string
              machineType:
                description: The machine type.
                type: string
              reservation:
                description: The reservation that the node draws on.
                type: string
              block:
                description: The block.
                type: string
              subblock:
                description: The sub-block.
                type: string
              host:
                description: The physical host, as it was when the node went down.
                type: string
              accelerators:
                description: GPUs or TPU chips in the node. Absent when that is not known.
                maximum: 10000000
                minimum: 0
                type: integer
              acceleratorModel:
                description: Their short name, such as H100.
                type: string
              acceleratorMix:
                additionalProperties:
                  maximum: 10000000
                  minimum: 0
                  type: integer
                description: 'Where the node has several models: how many of each.'
                type: object
              startTime:
                description: The read that first showed the outage. For Unobserved, the last read before it.
                format: date-time
                type: string
              endTime:
                description: The read that showed its end. For the outcome Untracked, the last successful read.
                format: date-time
                type: string
              detail:
                description: The provider's words or, for Unobserved, why nothing could be read.
                type: string
              cause:
                description: HostError, Preempted, GuestTerminate or ReportHostAsFaulty, once the provider has said
                  so. Or Drained, while Slurm has the node as drained and nothing shows a fault.
                type: string
              actor:
                description: Who drained the node, where Slurm says so. Personal data.
                type: string
              outcome:
                description: Recovered, Replaced, Removed, or Untracked when nothing watches it any more.
                type: string
              signals:
                description: What last reported the node as down, as in a node's unreadySignals. Only these show
                  its recovery.
                items:
                  type: string
                type: array
              continued:
                description: True if this goes on from the node's last record, which closed as Untracked. They are
                  one outage.
                type: boolean
