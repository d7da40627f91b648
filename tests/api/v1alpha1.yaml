---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingClusterSource
metadata: {name: tir}
spec:
  details: [Workloads, Audit]
  detailsInterval: 5m
  discovery: {enabled: true, pruneAfter: 10m}
  interval: 30s
  locations: [Delhi]
  matchLabels: {}
  nodeObjects: false
  provider: TIR
  secretRef: {name: tir}
  suspend: false
  tir:
    nodeStates:
      Free: {health: Unknown, state: Running}
    serviceTypes: [notebook]
status:
  clusterCounts: {ready: 1, total: 1}
  conditions:
  - {lastTransitionTime: '2026-12-25T14:47:02Z', message: Every location could be listed., observedGeneration: 1,
    reason: Succeeded, status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-25T14:47:02Z', message: The last read succeeded., observedGeneration: 1, reason: Succeeded,
    status: 'True', type: Synced}
  - {lastTransitionTime: '2026-12-25T14:47:02Z', message: No cluster is in error., observedGeneration: 1, reason: AsExpected,
    status: 'False', type: Degraded}
  lastSyncTime: '2026-12-25T14:47:02Z'
  observedGeneration: 1
  unavailable:
  - {detail: Audit, message: TIR documents no API for its audit log. See the TIR console., reason: NotOffered}
  validUntil: '2026-12-25T14:57:03Z'
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingClusterSource
metadata: {name: vertex}
spec:
  details: [Instances, Health, Usage, Audit]
  detailsInterval: 5m
  discovery:
    enabled: true
    pruneAfter: 10m
    template:
      labels: {team: a}
      readiness: {allowUpdating: true, minReadyAccelerators: 8, minReadyNodes: 50%, noMaintenanceWithin: 1h, pool: gpu,
        requireHealthy: true, stableFor: 1s}
  interval: 1s
  locations: [us-central1]
  matchLabels: {team: a}
  nodeObjects: true
  project: demo-project
  provider: Vertex
  secretRef: {name: vertex}
  staleAfter: 5m
  suspend: false
status:
  clusterCounts: {ready: 1, total: 2}
  conditions:
  - {lastTransitionTime: '2026-12-25T14:47:02Z', message: Every location could be listed., observedGeneration: 1,
    reason: Succeeded, status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-25T14:47:02Z', message: The last read succeeded., observedGeneration: 1, reason: Succeeded,
    status: 'True', type: Synced}
  - {lastTransitionTime: '2026-12-25T14:47:02Z', message: No cluster is in error., observedGeneration: 1, reason: AsExpected,
    status: 'False', type: Degraded}
  lastSyncTime: '2026-12-25T14:47:12Z'
  observedGeneration: 1
  unavailable: []
  validUntil: '2026-12-25T14:57:13Z'
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata: {name: gone}
spec:
  clusterId: gone
  location: us-central1
  sourceRef: {name: vertex}
status:
  conditions:
  - {lastTransitionTime: '2026-12-25T14:47:12Z', message: 'The provider no longer has cluster gone in us-central1.
      Create it again, or delete this object.', observedGeneration: 1, reason: NotFound, status: 'False', type: Ready}
  - {lastTransitionTime: '2026-12-25T14:47:12Z', message: 'The provider no longer has cluster gone in us-central1.
      Create it again, or delete this object.', observedGeneration: 1, reason: NotFound, status: 'True', type: Stalled}
  - {lastTransitionTime: '2026-12-25T14:47:04Z', message: The last read succeeded., observedGeneration: 1, reason: Succeeded,
    status: 'True', type: Synced}
  - {lastTransitionTime: '2026-12-25T14:47:12Z', message: There is no fresh observation to judge., observedGeneration: 1,
    reason: NotObserved, status: Unknown, type: Degraded}
  history:
  - {action: StateChanged, from: Running, message: The state changed from Running to NotFound., origin: Observed,
    time: '2026-12-25T14:47:12Z', to: NotFound}
  lastSeenTime: '2026-12-25T14:47:11Z'
  lastSyncTime: '2026-12-25T14:47:12Z'
  notFoundSince: '2026-12-25T14:47:12Z'
  observedGeneration: 1
  pools: []
  project: demo-project
  provider: Vertex
  ready: false
  remote:
    createTime: '2026-12-25T14:46:59Z'
    labels: {team: a}
    name: projects/100107811520/locations/us-central1/modelDevelopmentClusters/gone
    updateTime: '2026-12-25T14:46:59Z'
  sourceUID: fe4a7093-7dca-4dcf-9cfb-7289ef342e0c
  state: NotFound
  storage: []
  unavailable: []
  validUntil: '2026-12-25T14:57:12Z'
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata: {name: tir-delhi-106}
spec:
  clusterId: '106'
  location: Delhi
  sourceRef: {name: tir}
status:
  acceleratorCounts: {allocated: 0, free: 8, ready: 8, total: 8}
  conditions:
  - {lastTransitionTime: '2026-12-25T14:47:02Z', message: 'Ready: 1 node. Required: 1 node.', observedGeneration: 1,
    reason: Running, status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-25T14:47:02Z', message: The last read succeeded., observedGeneration: 1, reason: Succeeded,
    status: 'True', type: Synced}
  - {lastTransitionTime: '2026-12-25T14:47:02Z', message: No node is unhealthy., observedGeneration: 1, reason: AsExpected,
    status: 'False', type: Degraded}
  firstSeenTime: '2026-12-25T14:47:01Z'
  history: []
  lastSyncTime: '2026-12-25T14:47:01Z'
  minimumsMetSince: '2026-12-25T14:47:02Z'
  nodeCounts: {desired: 1, max: 1, ready: 1, suspect: 0, total: 1, unhealthy: 0}
  nodeSource: nodes-info
  nodesOmitted: 0
  nodesStatus:
  - accelerators: {allocated: 0, free: 8, total: 8}
    health: Unknown
    name: e2e_node_106_gpu_0
    pool: default
    providerState: Ready
    role: Compute
    state: Running
  observedGeneration: 1
  pools:
  - acceleratorCount: 8
    acceleratorMemoryGB: 640
    acceleratorType: H100
    billing: {currency: INR, plan: 8xH100, unitPrice: '2400.5'}
    consumption: Hourly
    cpus: 208
    id: default
    machineType: 8xH100
    memoryGB: 1800
    nodeCounts: {desired: 1, max: 1, ready: 1, suspect: 0, total: 1, unhealthy: 0}
    role: Compute
  provider: TIR
  ready: true
  remote: {createTime: '2026-12-25T14:46:57Z', displayName: private, name: private, uid: '106', updateTime: '2026-12-25T14:46:57Z'}
  sourceUID: ed526eed-baeb-4577-96dd-86bbce5ccf32
  state: Running
  storage: []
  summary: {accelerators: 8/8, consumption: Hourly, machineTypes: 8xH100, nodes: 1/1}
  unavailable:
  - {detail: Workloads/ProjectAllocations, message: TIR documents no API for the nodes allocated to each project.
      See the TIR console., reason: NotOffered}
  - {detail: Audit, message: TIR documents no API for its audit log. See the TIR console., reason: NotOffered}
  validUntil: '2026-12-25T14:57:02Z'
  workloads:
  - {accelerators: 8, id: '406675', kind: TrainingCluster, name: slurm, nodes: 1, project: research, status: Running}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata: {name: vertex-us-central1-llm}
spec:
  clusterId: llm
  location: us-central1
  readiness: {allowUpdating: true, minReadyAccelerators: 8, minReadyNodes: 50%, noMaintenanceWithin: 1h, pool: gpu,
    requireHealthy: true, stableFor: 1s}
  sourceRef: {name: vertex}
status:
  acceleratorCounts: {ready: 8, total: 16}
  conditions:
  - {lastTransitionTime: '2026-12-25T14:47:05Z', message: 'Ready in pool gpu: 1 node with 8 accelerators. Required:
      1 node and 8 accelerators.', observedGeneration: 1, reason: Running, status: 'True', type: Ready}
  - {lastTransitionTime: '2026-12-25T14:47:04Z', message: The last read succeeded., observedGeneration: 1, reason: Succeeded,
    status: 'True', type: Synced}
  - {lastTransitionTime: '2026-12-25T14:47:12Z', message: 'Unhealthy: llm-gpu-0.', observedGeneration: 1, reason: NodesUnhealthy,
    status: 'True', type: Degraded}
  - {lastTransitionTime: '2026-12-25T14:47:04Z', message: 'Maintenance is announced for 1 node, first at 2026-12-26T14:46:57Z.',
    observedGeneration: 1, reason: Scheduled, status: 'True', type: MaintenanceScheduled}
  firstSeenTime: '2026-12-25T14:47:03Z'
  history:
  - {action: NodeUnhealthy, message: 'Node llm-gpu-0 is unhealthy. GPU Xid 79: fallen off the bus', node: llm-gpu-0,
    origin: Observed, pool: gpu, time: '2026-12-25T14:47:12Z'}
  - {action: VM_REBOOT, message: Rebooted., origin: Provider, time: '2026-12-25T14:46:57Z'}
  - {action: Create, actor: admin@example.com, clientIP: 198.51.100.7, message: The create succeeded., origin: Audit,
    outcome: Succeeded, time: '2026-12-25T14:46:57Z'}
  lastSyncTime: '2026-12-25T14:47:12Z'
  maintenance:
  - {accelerators: 8, nodes: 1, status: PENDING, type: SCHEDULED, windowEnd: '2026-12-26T18:46:57Z', windowStart: '2026-12-26T14:46:57Z'}
  minimumsMetSince: '2026-12-25T14:47:04Z'
  network: {network: projects/demo-project/global/networks/llm-net, subnetwork: projects/demo-project/regions/us-central1/subnetworks/llm-subnet}
  nodeCounts: {desired: 2, max: 2, ready: 1, suspect: 0, total: 2, unhealthy: 1}
  nodeSource: Vertex
  nodesOmitted: 0
  nodesStatus:
  - externalIP: 203.0.113.105
    health: Healthy
    instanceId: '7000000000000000104'
    internalIP: 10.0.0.104
    lastTransitionTime: '2026-12-25T14:46:57Z'
    name: llm-login-001
    pool: login
    providerState: RUNNING
    role: Login
    state: Running
    usage: {cpuPercent: 40, memoryPercent: 55, networkReceiveBytesPerSecond: 2000000, networkSendBytesPerSecond: 1000000,
      sampleTime: '2026-12-25T14:47:00Z', uptimeSeconds: 86400}
  - detail: 'GPU Xid 79: fallen off the bus'
    health: Unhealthy
    instanceId: '7000000000000000102'
    internalIP: 10.0.0.102
    lastTransitionTime: '2026-12-25T14:47:12Z'
    name: llm-gpu-0
    pool: gpu
    providerState: ERROR
    role: Compute
    state: Error
    topology: {block: llm-gpu-b0, host: host-66, subblock: llm-gpu-b0-s0}
    usage: {cpuPercent: 40, gpuMemoryPercent: 75, gpuNetworkReceiveBytesPerSecond: 50000000, gpuNetworkSendBytesPerSecond: 40000000,
      gpuPercent: 90, memoryPercent: 55, networkReceiveBytesPerSecond: 2000000, networkSendBytesPerSecond: 1000000,
      powerWatts: 4800, sampleTime: '2026-12-25T14:47:00Z', uptimeSeconds: 86400}
  - health: Healthy
    instanceId: '7000000000000000103'
    internalIP: 10.0.0.103
    lastTransitionTime: '2026-12-25T14:46:57Z'
    maintenance: {canReschedule: true, status: PENDING, type: SCHEDULED, windowEnd: '2026-12-26T18:46:57Z', windowStart: '2026-12-26T14:46:57Z'}
    name: llm-gpu-1
    pool: gpu
    providerState: RUNNING
    role: Compute
    state: Running
    topology: {block: llm-gpu-b0, host: host-67, subblock: llm-gpu-b0-s0}
    usage: {cpuPercent: 40, gpuMemoryPercent: 75, gpuNetworkReceiveBytesPerSecond: 50000000, gpuNetworkSendBytesPerSecond: 40000000,
      gpuPercent: 90, memoryPercent: 55, networkReceiveBytesPerSecond: 2000000, networkSendBytesPerSecond: 1000000,
      powerWatts: 4800, sampleTime: '2026-12-25T14:47:00Z', uptimeSeconds: 86400}
  observedGeneration: 1
  orchestrator:
    defaultPartition: gpu
    partitions:
    - id: gpu
      pools: [gpu]
    type: Slurm
  pools:
  - acceleratorCount: 8
    acceleratorType: NVIDIA_B200
    consumption: OnDemand
    id: gpu
    image: projects/demo-project/global/images/training-base
    machineType: a4-highgpu-8g
    nodeCounts: {desired: 2, max: 2, ready: 1, suspect: 0, total: 2, unhealthy: 1}
    role: Compute
    zone: us-central1-a
  - acceleratorCount: 0
    consumption: OnDemand
    id: login
    image: projects/demo-project/global/images/training-base
    machineType: n2-standard-8
    nodeCounts: {desired: 1, max: 1, ready: 1, suspect: 0, total: 1, unhealthy: 0}
    role: Login
    zone: us-central1-a
  project: demo-project
  provider: Vertex
  providerState: RUNNING
  ready: true
  reconciling: false
  remote:
    createTime: '2026-12-25T14:46:57Z'
    labels: {team: a}
    name: projects/100107811520/locations/us-central1/modelDevelopmentClusters/llm
    updateTime: '2026-12-25T14:46:57Z'
  sourceUID: fe4a7093-7dca-4dcf-9cfb-7289ef342e0c
  state: Running
  storage:
  - {kind: Filestore, mount: /home, name: projects/demo-project/locations/us-central1-a/instances/llm-home}
  - {kind: Lustre, name: projects/demo-project/locations/us-central1-a/instances/llm-scratch}
  summary: {accelerators: 8/16, consumption: OnDemand, machineTypes: a4-highgpu-8g, nodes: 1/2}
  topology:
  - block: llm-gpu-b0
    maintenanceNodes: 1
    nodeCounts: {ready: 1, suspect: 0, total: 2, unhealthy: 1}
    subblock: llm-gpu-b0-s0
    usage:
      max: {cpuPercent: 40, gpuMemoryPercent: 75, gpuNetworkReceiveBytesPerSecond: 50000000, gpuNetworkSendBytesPerSecond: 40000000,
        gpuPercent: 90, memoryPercent: 55, networkReceiveBytesPerSecond: 2000000, networkSendBytesPerSecond: 1000000,
        powerWatts: 4800, uptimeSeconds: 86400}
      min: {cpuPercent: 40, gpuMemoryPercent: 75, gpuNetworkReceiveBytesPerSecond: 50000000, gpuNetworkSendBytesPerSecond: 40000000,
        gpuPercent: 90, memoryPercent: 55, networkReceiveBytesPerSecond: 2000000, networkSendBytesPerSecond: 1000000,
        powerWatts: 4800, uptimeSeconds: 86400}
  unavailable: []
  usage:
    cpuPercent: 40
    gpuMemoryPercent: 75
    gpuNetworkReceiveBytesPerSecond: 50000000
    gpuNetworkSendBytesPerSecond: 40000000
    gpuPercent: 90
    memoryPercent: 55
    networkReceiveBytesPerSecond: 2000000
    networkSendBytesPerSecond: 1000000
    pools:
    - {cpuPercent: 40, gpuMemoryPercent: 75, gpuNetworkReceiveBytesPerSecond: 50000000, gpuNetworkSendBytesPerSecond: 40000000,
      gpuPercent: 90, id: gpu, memoryPercent: 55, networkReceiveBytesPerSecond: 2000000, networkSendBytesPerSecond: 1000000,
      powerWatts: 4800, sampleTime: '2026-12-25T14:47:00Z', uptimeSeconds: 86400}
    - {cpuPercent: 40, id: login, memoryPercent: 55, networkReceiveBytesPerSecond: 2000000, networkSendBytesPerSecond: 1000000,
      sampleTime: '2026-12-25T14:47:00Z', uptimeSeconds: 86400}
    powerWatts: 4800
    sampleTime: '2026-12-25T14:47:00Z'
    uptimeSeconds: 86400
  validUntil: '2026-12-25T14:57:12Z'
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingNode
metadata: {name: vertex-us-central1-llm-gpu-0}
spec:
  clusterId: llm
  location: us-central1
  nodeName: llm-gpu-0
  sourceRef: {name: vertex}
status:
  detail: 'GPU Xid 79: fallen off the bus'
  health: Unhealthy
  instanceId: '7000000000000000102'
  internalIP: 10.0.0.102
  lastTransitionTime: '2026-12-25T14:47:12Z'
  machineType: a4-highgpu-8g
  name: llm-gpu-0
  observedGeneration: 1
  partitions: [gpu]
  pool: gpu
  providerState: ERROR
  role: Compute
  state: Error
  topology: {block: llm-gpu-b0, host: host-66, subblock: llm-gpu-b0-s0}
  usage: {cpuPercent: 40, gpuMemoryPercent: 75, gpuNetworkReceiveBytesPerSecond: 50000000, gpuNetworkSendBytesPerSecond: 40000000,
    gpuPercent: 90, memoryPercent: 55, networkReceiveBytesPerSecond: 2000000, networkSendBytesPerSecond: 1000000,
    powerWatts: 4800, sampleTime: '2026-12-25T14:47:00Z', uptimeSeconds: 86400}
  zone: us-central1-a
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata: {name: drained}
spec:
  sourceRef: {name: s}
  location: us-central1
  clusterId: llm
  readiness:
    minReadyNodes: 90%
    acceleratorModels: [H100]
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: 'False', reason: InsufficientCapacity, message: 'Ready with H100: 1 node. Required: 3
      nodes.', lastTransitionTime: '2026-01-01T00:00:01Z', observedGeneration: 1}
  - {type: Synced, status: 'True', reason: Succeeded, message: The last read succeeded., lastTransitionTime: '2026-01-01T00:00:01Z',
    observedGeneration: 1}
  - {type: Degraded, status: 'True', reason: NodesUnhealthy, message: 'Unhealthy: n1.', lastTransitionTime: '2026-01-01T00:00:01Z',
    observedGeneration: 1}
  lastSyncTime: '2026-01-01T00:00:01Z'
  validUntil: '2026-01-01T00:10:01Z'
  unavailable: []
  state: Running
  ready: false
  provider: Vertex
  project: p
  sourceUID: s-uid
  remote: {name: llm, createTime: '2026-01-01T00:00:00Z'}
  pools:
  - id: gpu
    role: Compute
    nodeCounts: {desired: 3, max: 3, total: 2, ready: 1, unhealthy: 1, suspect: 0, idle: 1}
    acceleratorType: NVIDIA_H100_80GB
    acceleratorModel: H100
    acceleratorCount: 8
  storage: []
  nodeCounts: {desired: 3, max: 3, total: 2, ready: 1, unhealthy: 1, suspect: 0, idle: 1}
  acceleratorCounts: {desired: 24, total: 16, ready: 8}
  nodesStatus:
  - {name: n0, role: Compute, pool: gpu, state: Running, health: Healthy, instanceId: vm0}
  - name: n1
    role: Compute
    pool: gpu
    state: Running
    health: Unhealthy
    detail: 'Slurm has it as drained: Xid 79'
    unreadySignals: [Health]
    instanceId: vm1
  nodesOmitted: 0
  history: []
  firstSeenTime: '2026-01-01T00:00:01Z'
  summary: {nodes: 1/3, accelerators: 8/24}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingIncident
metadata: {name: llm-a4-3-5f2a9c1e-2026120103}
spec:
  type: Failure
  state: Closed
  provider: Vertex
  project: my-project
  location: us-central1
  clusterId: llm
  nodeName: llm-a4-3
  pool: a4
  zone: us-central1-a
  instanceId: '7000000000000000005'
  machineType: a4-highgpu-8g
  reservation: llm-a4
  block: b0
  subblock: b0-s0
  host: 3f9c
  accelerators: 8
  acceleratorModel: B200
  startTime: '2026-12-01T03:12:30Z'
  endTime: '2026-12-01T03:41:00Z'
  detail: Xid 79
  cause: HostError
  outcome: Replaced
  signals: [Nodes]
  continued: true
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingIncident
metadata: {name: unobserved-delhi-0c1d2e3f-2026120104}
spec: {type: Unobserved, state: Open, provider: TIR, location: Delhi, startTime: '2026-12-01T04:00:00Z'}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingNode
metadata: {name: s-us-central1-failed-before}
spec: {sourceRef: {name: s}, location: us-central1, clusterId: llm, nodeName: llm-a4-3}
status: {name: llm-a4-3, state: Running, health: Healthy, recentFailures: 2, observedGeneration: 1}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingClusterSource
metadata: {name: lab}
spec: {provider: Slurm, endpoint: 'https://slurm.example.com:6820', secretRef: {name: lab}, details: [Workloads]}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata: {name: lab-train}
spec: {sourceRef: {name: lab}, readiness: {partition: train}}
status:
  provider: Slurm
  endpoint: https://slurm.example.com:6820
  remote: {name: lab, uid: lab}
  orchestrator: {type: Slurm, partitions: [{id: train, pools: [a100x2-v100x2], state: DOWN}]}
  pools: [{id: a100x2-v100x2, acceleratorModel: A100+V100, acceleratorCount: 4, acceleratorMix: {A100: 2, V100: 2}}]
  nodesStatus: [{name: n1, partitions: [train], state: Stopped, unreadySignals: [Partition]}]
  workloads: [{kind: Job, id: '7', user: root, partition: train, status: PENDING, reason: PartitionDown}]
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingNode
metadata: {name: lab-n1}
spec: {sourceRef: {name: lab}, clusterId: lab, nodeName: n1}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingIncident
metadata: {name: with-a-fingerprint}
spec: {type: Failure, state: Open, provider: TIR, location: Delhi, clusterId: '42', fingerprint: 0a1b2c3d,
  nodeName: n1, startTime: '2026-12-01T04:00:00Z'}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingIncident
metadata: {name: with-a-project-number}
spec: {type: Unobserved, state: Open, provider: Vertex, project: demo-project, projectNumber: '123',
  location: us-central1, startTime: '2026-12-01T04:00:00Z'}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata: {name: with-a-share-of-accelerators}
spec: {sourceRef: {name: s}, location: us-central1, clusterId: llm, readiness: {minReadyAccelerators: 90%}}
status:
  ready: false
  conditions:
  - {type: Ready, status: Unknown, reason: Expired, message: No operator has renewed this status.,
    observedGeneration: 1, lastTransitionTime: '2026-12-01T04:00:00Z'}
  - {type: HealthObserved, status: 'True', reason: Observed, message: Drained nodes are seen.,
    observedGeneration: 1, lastTransitionTime: '2026-12-01T04:00:00Z'}
  nodesStatus: [{name: n1, state: Running, health: Unhealthy, unreadySignals: [Accelerator]}]
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingAvailability
metadata: {name: llm-0c1d2e3f-20261201000000}
spec:
  provider: Vertex
  project: demo-project
  projectNumber: '123'
  location: us-central1
  clusterId: llm
  source: s
  startTime: '2026-12-01T00:00:00Z'
  observedUntil: '2026-12-09T14:00:00Z'
  open: true
  steps:
  - {time: '2026-12-01T00:00:00Z', model: B200, reservation: r, state: Running, desired: 128, present: 128, ready: 128}
  - {time: '2026-12-03T03:12:30Z', model: B200, reservation: r, state: Running, desired: 128, present: 128, ready: 120,
    partitionDown: 8}
  - {time: '2026-12-04T00:00:00Z', model: B200, reservation: r, state: Error, desired: 128, ready: 0, cause: ClusterError}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingIncident
metadata: {name: a-drain}
spec: {type: Failure, state: Open, provider: Slurm, location: 'slurm.example.com:6820', clusterId: lab, nodeName: n1,
  startTime: '2026-12-01T04:00:00Z', cause: Drained, actor: root}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata: {name: with-a-drained-node}
spec: {sourceRef: {name: lab}}
status:
  nodesStatus: [{name: n1, state: Running, health: Unhealthy, unreadySignals: [Slurm], drain: {reason: debugging, actor: root}}]
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingNode
metadata: {name: a-drained-node}
spec: {sourceRef: {name: lab}, clusterId: lab, nodeName: n1}
status: {name: n1, state: Running, health: Unhealthy, unreadySignals: [Slurm], drain: {reason: debugging, actor: root}}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingCluster
metadata: {name: with-room-and-claims}
spec: {sourceRef: {name: lab}}
status:
  room:
  - {model: H100, nodes: 3, accelerators: 8, free: 8}
  - {model: H100, nodes: 1, accelerators: 8, free: 0, busy: true, reserved: true}
  claims:
  - {group: 0123456789abcdef, podUID: 6f1c2a9e-0000-4000-8000-000000000000, accelerators: 16, model: H100,
    time: '2026-12-01T04:00:00Z', until: '2026-12-01T04:15:00Z', endsWithPods: true}
---
apiVersion: trainingclusters.dev/v1alpha1
kind: TrainingClusterSource
metadata: {name: own-nodes}
spec: {provider: Kubernetes, endpoint: local, matchLabels: {team: ml}, desiredNodes: {train: 16}}
