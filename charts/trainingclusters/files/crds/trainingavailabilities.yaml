---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingavailabilities.trainingclusters.dev
spec:
  group: trainingclusters.dev
  scope: Namespaced
  names:
    kind: TrainingAvailability
    listKind: TrainingAvailabilityList
    plural: trainingavailabilities
    singular: trainingavailability
    shortNames:
    - ta
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Cluster
      type: string
      jsonPath: .spec.clusterId
    - name: Location
      type: string
      jsonPath: .spec.location
    - name: Source
      type: string
      jsonPath: .spec.source
    - name: Open
      type: boolean
      jsonPath: .spec.open
    - name: Start
      type: string
      jsonPath: .spec.startTime
    - name: Observed-Until
      type: string
      jsonPath: .spec.observedUntil
    - name: Provider
      type: string
      jsonPath: .spec.provider
      priority: 1
    - name: Project
      type: string
      jsonPath: .spec.project
      priority: 1
    selectableFields:
    - jsonPath: .spec.open
    - jsonPath: .spec.clusterId
    - jsonPath: .spec.source
    schema:
      openAPIV3Schema:
        type: object
        description: The accelerators that one remote cluster desired and delivered, over one stretch of time in
          which it was watched. It outlives sources and clusters.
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
            - clusterId
            - startTime
            - observedUntil
            - steps
            type: object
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
                description: The cluster's ID at the provider.
                type: string
              fingerprint:
                description: Tells the cluster from another account's with the same ID, as in its status.remote.
                type: string
              source:
                description: The name of the TrainingClusterSource that watched the cluster.
                type: string
              startTime:
                description: The first read of the stretch.
                format: date-time
                type: string
              observedUntil:
                description: Its last read, as of this write.
                format: date-time
                type: string
              open:
                description: True while the stretch goes on. It then reaches as far as its source's status shows
                  reads to succeed.
                type: boolean
              steps:
                description: One for each change in each model and reservation, oldest first.
                items:
                  required:
                  - state
                  - time
                  type: object
                  properties:
                    model:
                      description: Their short name, such as H100. Absent where it is not known, or the cluster
                        has none.
                      type: string
                    reservation:
                      description: The reservation that their nodes draw on.
                      type: string
                    state:
                      description: The state of the cluster. While it is Creating or Stopping, every count is 0.
                      type: string
                    desired:
                      description: Accelerators that should exist. Absent when that is not known.
                      maximum: 1000000000000000
                      minimum: 0
                      type: integer
                    present:
                      description: Accelerators on nodes that exist and are not still being prepared. Absent when
                        that is not known.
                      maximum: 1000000000000000
                      minimum: 0
                      type: integer
                    ready:
                      description: 'Accelerators that a job could use: for each pool, at most those desired. Absent
                        when not known.'
                      maximum: 1000000000000000
                      minimum: 0
                      type: integer
                    partitionDown:
                      description: Desired accelerators that are not ready only because no partition of their node
                        is up.
                      maximum: 1000000000000000
                      minimum: 0
                      type: integer
                    cause:
                      description: ClusterError or LoginUnavailable, while that leaves no accelerator ready.
                      type: string
                    time:
                      description: The read that first showed these counts. They hold until the next step of this
                        model and reservation.
                      format: date-time
                      type: string
                minItems: 1
                type: array
