"""Parses a Vertex AI `ModelDevelopmentCluster`."""

from contextlib import suppress

from trainingclusters.model.facts import (
    Consumption,
    Health,
    HistoryEntry,
    Node,
    NodeCounts,
    NodeState,
    Orchestrator,
    Origin,
    Pool,
    Role,
    SharedStorage,
    State,
)
from trainingclusters.model.faults import Reason, Unavailable
from trainingclusters.model.observation import Snapshot
from trainingclusters.providers.accelerators import model_of
from trainingclusters.providers.errors import InvalidResponse
from trainingclusters.providers.google.parse import clusters, fields, machines
from trainingclusters.providers.google.parse.fields import Json

_STATES = {
    "PROVISIONING": (State.CREATING, True),
    "RUNNING": (State.RUNNING, False),
    "UPDATING": (State.UPDATING, True),
    "STOPPING": (State.STOPPING, True),
    "ERROR": (State.ERROR, False),
}
_NODE_STATES = {
    "PREPARING": (NodeState.PREPARING, Health.UNKNOWN),
    "RUNNING": (NodeState.RUNNING, Health.HEALTHY),
    "UPDATING": (NodeState.UPDATING, Health.UNKNOWN),
    "ERROR": (NodeState.ERROR, Health.UNHEALTHY),
}
_CONSUMPTION = {
    "RESERVATION": Consumption.RESERVATION,
    "SPOT": Consumption.SPOT,
    "FLEX_START": Consumption.FLEX_START,
    "ON_DEMAND": Consumption.ON_DEMAND,
}
_UNNAMED = Unavailable(
    detail="Nodes",
    reason=Reason.INVALID_RESPONSE,
    message="Vertex lists nodes without an instanceName. They are not counted until they have one.",
)


def has_nodes(cluster: Json) -> bool:
    return bool(fields.array(fields.child(cluster, "clusterStatus"), "nodesStatus"))


def sort(cluster: Json) -> None:
    with suppress(fields.Malformed, InvalidResponse):  # `snapshot` reports a malformed cluster.
        fields.children(cluster, "nodePools").sort(key=lambda pool: str(pool.get("id")))
        nodes = fields.children(fields.child(cluster, "clusterStatus"), "nodesStatus")
        nodes.sort(key=lambda node: str(node.get("instanceName")))


def snapshot(cluster: Json) -> Snapshot:
    status = fields.child(cluster, "clusterStatus")
    slurm = fields.child(cluster, "orchestratorSpec", "slurmSpec")
    raw = fields.text(status, "state")
    state, reconciling = _STATES.get(raw or "", (State.UNKNOWN, None))
    login_pool = fields.text(slurm, "loginNodePoolId")
    listed = fields.children(status, "nodesStatus")
    # A node is named after its VM, and may have none yet while it waits for capacity.
    named = [each for each in listed if fields.basename(each, "instanceName")]
    nodes = clusters.distinct(_node(each, login_pool) for each in named)
    login_pools = {login_pool} | {node.pool for node in nodes if not node.computes}
    pools = fields.children(cluster, "nodePools")
    orchestrator = _orchestrator(fields.child(cluster, "orchestratorSpec"))
    return Snapshot(
        state=state,
        remote=clusters.remote(cluster),
        provider_state=raw,
        detail=fields.text(status, "detail") or fields.text(fields.child(status, "error"), "message"),
        reconciling=reconciling,
        pools=tuple(_pool(each, login_pools) for each in pools),
        orchestrator=orchestrator,
        network=clusters.network(fields.child(cluster, "network")),
        storage=_storage(pools, home=fields.text(slurm, "homeDirectoryStorage")),
        nodes=nodes,
        lists_no_nodes=not nodes,
        unnamed_failures=any(
            each.get("nodeState") == "ERROR"
            and not fields.basename(each, "instanceName")
            and fields.text(each, "nodePoolId") not in login_pools - {None}
            for each in listed
        ),
        node_source="Vertex",
        # A cluster whose reply names no orchestrator may still run Slurm.
        slurm_state_missing=None if orchestrator and orchestrator.type != "Slurm" else clusters.ADD_HEALTH,
        events=_events(cluster),
        unavailable=(_UNNAMED,) if len(named) < len(listed) else (),
    )


def _node(node: Json, login_pool: str | None) -> Node:
    raw = fields.text(node, "nodeState")
    state, health = _NODE_STATES.get(raw or "", (NodeState.UNKNOWN, Health.UNKNOWN))
    pool = fields.text(node, "nodePoolId")
    login = node.get("nodePoolType") == "NODE_POOL_TYPE_LOGIN" or (pool is not None and pool == login_pool)
    host = fields.child(node, "physicalHost")
    block, subblock = fields.text(host, "blockId"), fields.text(host, "subblockId")
    host_id = fields.text(host, "hostId")
    return Node(
        name=fields.name(node, "instanceName"),
        role=Role.LOGIN if login else Role.COMPUTE,
        pool=pool,
        state=state,
        provider_state=raw,
        health=health,
        detail=fields.text(node, "detail"),
        last_transition_time=fields.time(node, "lastUpdateTime"),
        instance_id=fields.vm_id(node, "instanceId"),
        topology=clusters.placement(block=block, subblock=subblock, host=host_id),
    )


def _pool(pool: Json, login_pools: set[str | None]) -> Pool:
    pool_id = fields.name(pool, "id")
    machine, scaling = fields.child(pool, "machineSpec"), fields.child(pool, "scalingSpec")
    machine_type = fields.basename(machine, "machineType")
    default = machines.accelerators(machine_type)
    per_node = fields.count(machine, "acceleratorCount") or default.per_node
    reservations = fields.array(fields.child(machine, "reservationAffinity"), "values", str)
    minimum = fields.count(scaling, "minNodeCount")
    accelerator = _specified(machine, "acceleratorType") or default.model
    return Pool(
        id=pool_id,
        role=Role.LOGIN if pool_id in login_pools else Role.COMPUTE,
        zone=fields.zone(pool),
        machine_type=machine_type,
        consumption=_consumption(_specified(pool, "provisioningModel"), bool(reservations), per_node),
        node_counts=NodeCounts(desired=minimum, max=max(minimum, fields.count(scaling, "maxNodeCount"))),
        accelerator_type=accelerator,
        accelerator_model=model_of(accelerator),
        accelerator_count=per_node,
        reservation=", ".join(sorted(reservations)) or None,
        image=fields.text(pool, "nodeImage"),
    )


def _specified(parent: Json, key: str) -> str | None:
    raw = fields.text(parent, key)
    return None if raw is None or raw.endswith("UNSPECIFIED") else raw


def _consumption(raw: str | None, reserved: bool, accelerators: int | None) -> str | None:
    if raw is not None:
        return _CONSUMPTION.get(raw, raw)
    if reserved:
        return Consumption.RESERVATION
    return Consumption.ON_DEMAND if accelerators == 0 else None


def _orchestrator(spec: Json) -> Orchestrator | None:
    if spec.get("slurmSpec") is not None:
        slurm = fields.child(spec, "slurmSpec")
        return clusters.slurm(slurm, pools_key="nodePoolIds", default_key="defaultPartitionId")
    return Orchestrator(type="Kubernetes") if spec.get("kubernetesSpec") is not None else None


def _storage(pools: list[Json], *, home: str | None) -> tuple[SharedStorage, ...]:
    stores = {
        (kind, path)
        for key, kind in (("filestores", "Filestore"), ("lustres", "Lustre"))
        for pool in pools
        for path in fields.array(pool, key, str)
    }
    if home is not None and all(path != home for _, path in stores):
        # Filestore and Lustre paths look alike, so the path does not tell the kind.
        stores.add(("Unknown", home))
    return tuple(
        SharedStorage(kind=kind, name=path, mount="/home" if path == home else None) for kind, path in stores
    )


def _events(cluster: Json) -> tuple[HistoryEntry, ...]:
    entries = []
    for event in fields.children(cluster, "clusterEvents"):
        if (time := fields.time(event, "eventTime")) is not None:
            action = fields.text(event, "eventType") or "Event"
            message = fields.text(event, "eventMessage") or action
            entries.append(HistoryEntry(time=time, action=action, message=message, origin=Origin.PROVIDER))
    return tuple(entries)
