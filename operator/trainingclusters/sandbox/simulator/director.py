"""Cluster Director: v1 clusters and operations, v1beta clusters and nodes, as in the API definitions."""

import uuid

from trainingclusters.sandbox.simulator import errors, resources
from trainingclusters.sandbox.simulator.cluster import Cluster, Scope
from trainingclusters.sandbox.simulator.compute import vm_status
from trainingclusters.sandbox.simulator.model import SCRIPT, Node, Operation, Pool
from trainingclusters.sandbox.simulator.wire import (
    ApiError,
    Backend,
    Call,
    Json,
    Route,
    encode,
    listing,
    sparse,
    timestamp,
)

SERVICE = "hypercomputecluster"
GET_PERMISSION = "hypercomputecluster.clusters.get"
NODES_PERMISSION = "hypercomputecluster.nodes.list"
MOUNTS = [{"id": "home", "localMount": "/home"}, {"id": "scratch", "localMount": "/scratch"}]
NODE_STATES = {
    "preparing": ("CREATING", ["IDLE", "CLOUD", "POWERING_UP"]),
    "running": ("ACTIVE", ["IDLE", "CLOUD"]),
    "updating": ("REPAIRING", ["IDLE", "CLOUD", "MAINTENANCE"]),
    "stopping": ("DELETING", ["IDLE", "CLOUD", "POWERING_DOWN"]),
    "failed": ("FAILED", ["DOWN", "CLOUD", "NOT_RESPONDING"]),
    "off": ("UNPROVISIONED", ["IDLE", "CLOUD", "POWERED_DOWN"]),
}
PROVISIONING_MODELS = {
    "OnDemand": "ON_DEMAND",
    "Reservation": "RESERVATION_BOUND",
    "Spot": "SPOT",
    "FlexStart": "FLEX_START",
}


def cluster_name(cluster: Cluster) -> str:
    return f"projects/{cluster.project}/locations/{cluster.location}/clusters/{cluster.id}"


def _list(backend: Backend, call: Call) -> bytes:
    clusters, token = backend.page(
        call,
        backend.page_size(call),
        lambda: backend.ordered(backend.world.clusters_in(_scope(call))),
        lambda cluster: cluster.serial,
    )
    return listing("clusters", [_render(backend, cluster) for cluster in clusters], token)


def _get(backend: Backend, call: Call) -> bytes:
    return _render(backend, _find(backend, call))


def _get_beta(backend: Backend, call: Call) -> bytes:
    _raise_unless_ok(call, backend.world.options.director_beta_status, GET_PERMISSION)
    cluster = _find(backend, call)
    return encode(_cluster(cluster, backend.ordered(cluster.pools.values()), beta=True))


def _raise_unless_ok(call: Call, status: int, permission: str) -> None:
    if status == 403:
        raise ApiError(errors.permission_denied(call, permission))
    if status != 200:
        raise ApiError(errors.error(call, status, "Method not found."))


def _operations(backend: Backend, call: Call) -> bytes:
    def all_items() -> list[bytes]:
        scope, world = _scope(call), backend.world
        deleted = [cluster for cluster in world.deleted_clusters(call.project) if cluster.scope == scope]
        return backend.ordered(op for c in deleted + world.clusters_in(scope) for op in _operations_of(c))

    return listing("operations", *backend.page(call, backend.page_size(call), all_items, hash))


def _nodes(backend: Backend, call: Call) -> bytes:
    options = backend.world.options
    _raise_unless_ok(call, options.director_nodes_status, NODES_PERMISSION)
    cluster = _find(backend, call)
    nodes, token = backend.page(
        call,
        backend.page_size(call),
        lambda: backend.ordered(
            cluster.nodes if options.director_lists_login_nodes else cluster.compute_nodes
        ),
        lambda node: node.serial,
    )

    def render(node: Node) -> bytes:
        return cluster.cached(node, lambda: encode(_node(cluster, node)))

    return listing("nodes", [render(node) for node in nodes], token)


def _scope(call: Call) -> Scope:
    return Scope("ClusterDirector", call.project, call.parts["location"])


def _find(backend: Backend, call: Call) -> Cluster:
    cluster = backend.world.find(_scope(call), call.parts["cluster"])
    if not cluster:
        name = call.path.split("/", 2)[2].removesuffix("/nodes")
        raise ApiError(errors.error(call, 404, f"Resource '{name}' was not found"))
    return cluster


def _render(backend: Backend, cluster: Cluster) -> bytes:
    if backend.world.options.shuffle:
        return encode(_cluster(cluster, backend.ordered(cluster.pools.values())))
    return cluster.cached("bytes", lambda: encode(_cluster(cluster, list(cluster.pools.values()))))


def _cluster(cluster: Cluster, pools: list[Pool], *, beta: bool = False) -> Json:
    """Google does not document how v1 shows settings that exist only in v1beta. Here v1 omits them."""
    name, settings = cluster_name(cluster), cluster.settings
    if settings.malformed:
        return {
            "name": name,
            "createTime": "yesterday",
            "computeResources": "many",
            "orchestrator": ["slurm"],
        }
    compute = [pool for pool in pools if not pool.login]
    if settings.slurm:
        orchestrator = {"slurm": _slurm(cluster, compute)}
    else:
        orchestrator = {"computeEngine": _compute_engine(cluster, pools)} if beta else {}
        compute = [pool for pool in pools if not pool.existing]
    network, home, scratch = (
        resources.network(cluster),
        resources.filestore(cluster),
        resources.lustre(cluster),
    )
    return sparse(
        name=name,
        uid=not beta and str(uuid.uuid5(uuid.NAMESPACE_URL, f"{name}/{cluster.serial}")),
        description=settings.description,
        labels=dict(settings.labels),
        createTime=timestamp(cluster.created),
        updateTime=timestamp(cluster.updated),
        reconciling=not cluster.operations[-1].ended,
        computeResources={
            f"{pool.id}-compute": {"config": _capacity(cluster, pool, beta=beta)} for pool in compute
        },
        networkResources={"net": {"network": network, "config": {"existingNetwork": network}}},
        storageResources={
            "home": {"filestore": {"filestore": home}, "config": {"existingFilestore": {"filestore": home}}},
            "scratch": {"lustre": {"lustre": scratch}, "config": {"existingLustre": {"lustre": scratch}}},
        },
        orchestrator=orchestrator,
    )


def _capacity(cluster: Cluster, pool: Pool, *, beta: bool) -> Json:
    if pool.consumption == "Reservation":
        shown = beta or pool.reserved_by == "reservation"
        return {
            "newReservedInstances": {pool.reserved_by: resources.reserved(cluster, pool)} if shown else {}
        }
    config = {"zone": pool.zone, "machineType": pool.machine_type}
    if pool.consumption == "FlexStart":
        config["maxDuration"] = "604800s"
    return {f"new{pool.consumption}Instances": config}


def _compute_engine(cluster: Cluster, pools: list[Pool]) -> Json:
    def source(pool: Pool) -> Json:
        if pool.consumption == "Reservation":
            return {pool.reserved_by: resources.reserved(cluster, pool)}
        return {"instanceGroupManager": resources.instance_group(cluster, pool)}

    return sparse(
        managedInstanceGroups={
            pool.id: sparse(
                computeId=f"{pool.id}-compute",
                targetSize=pool.nodes and str(pool.nodes),
                instanceGroupManager=resources.instance_group(cluster, pool),
                storageConfigs=MOUNTS,
                startupScript=SCRIPT,
            )
            for pool in pools
            if not pool.existing
        },
        existingInstances={pool.id: source(pool) for pool in pools if pool.existing},
    )


def _slurm(cluster: Cluster, compute: list[Pool]) -> Json:
    login = next((pool for pool in cluster.pools.values() if pool.login), None)
    return sparse(
        nodeSets=[
            sparse(
                id=pool.id,
                computeId=f"{pool.id}-compute",
                staticNodeCount=pool.nodes and str(pool.nodes),
                maxDynamicNodeCount=pool.dynamic and str(pool.dynamic),
                storageConfigs=MOUNTS,
                computeInstance={"startupScript": SCRIPT},
            )
            for pool in compute
        ],
        partitions=[{"id": pool.id, "nodeSetIds": [pool.id]} for pool in compute],
        defaultPartition=next((pool.id for pool in cluster.pools.values() if not pool.login), ""),
        loginNodes=login
        and sparse(
            count=str(login.nodes),
            zone=login.zone,
            machineType=login.machine_type,
            enablePublicIps=True,
            startupScript=SCRIPT,
            storageConfigs=MOUNTS,
            instances=[{"instance": resources.instance(cluster, n)} for n in cluster.nodes if n.pool.login],
        ),
        prologBashScripts=[SCRIPT],
        epilogBashScripts=[SCRIPT],
    )


def _operations_of(cluster: Cluster) -> list[bytes]:
    return cluster.cached(
        "operations", lambda: [encode(_operation(cluster, op)) for op in cluster.operations]
    )


def _operation(cluster: Cluster, operation: Operation) -> Json:
    parent = f"projects/{cluster.project}/locations/{cluster.location}"
    metadata = sparse(
        createTime=timestamp(operation.started),
        endTime=operation.ended and timestamp(operation.ended),
        target=cluster_name(cluster),
        verb=operation.verb,
        apiVersion="v1",
    )
    package = "type.googleapis.com/google.cloud.hypercomputecluster.v1"
    response = {"@type": f"{package}.Cluster", "name": cluster_name(cluster)}
    if operation.verb == "delete":
        response = {"@type": "type.googleapis.com/google.protobuf.Empty"}
    return sparse(
        name=f"{parent}/operations/operation-{operation.started:%Y%m%d%H%M%S%f}-{cluster.serial}",
        metadata={"@type": f"{package}.OperationMetadata", **metadata},
        done=bool(operation.ended),
        error=operation.error and {"code": 8, "message": operation.error},
        response=operation.ended and not operation.error and response,
    )


def _node(cluster: Cluster, node: Node) -> Json:
    state, flags = NODE_STATES[node.state]
    pool, has_slurm = node.pool, cluster.settings.slurm
    if has_slurm:
        slice_ = node.placement.slice if node.placement else ""
        group = slice_ and resources.instance_group(cluster, pool, slice_)
    else:
        loose = pool.existing and pool.consumption == "Reservation"
        group = "" if loose else resources.instance_group(cluster, pool)
    accepting = has_slurm and node.state == "running" and not node.drain_reason and not pool.login
    slurm = sparse(
        states=list(node.slurm.flags) if node.slurm else [*flags, "DRAIN"] if node.drain_reason else flags,
        reason=node.drain_reason,
        partitions=[pool.id],
        nodeset=pool.id,
    )
    vm = sparse(
        instance=resources.instance(cluster, node),
        machineType=pool.machine_type,
        state=vm_status(node),
        instanceGroupManager=group,
    )
    return sparse(
        name=f"{cluster_name(cluster)}/nodes/{node.name}",
        zone=pool.zone,
        createTime=timestamp(node.created),
        updateTime=timestamp(node.updated),
        state=node.raw_state or state,
        stateMessage=node.detail,
        acceptingJobs=node.slurm.accepting if node.slurm else accepting,
        provisioningModel=PROVISIONING_MODELS[pool.consumption],
        slurmDetails=not pool.login and has_slurm and slurm,
        computeEngineDetails=node.state != "off" and vm,
    )


PARENT = "/projects/{project}/locations/{location}"
ROUTES = [
    Route(SERVICE, "list", f"/v1{PARENT}/clusters", _list, "hypercomputecluster.clusters.list"),
    Route(SERVICE, "get", f"/v1{PARENT}/clusters/{{cluster}}", _get, GET_PERMISSION),
    Route(SERVICE, "get_beta", f"/v1beta{PARENT}/clusters/{{cluster}}", _get_beta, GET_PERMISSION),
    Route(
        SERVICE, "operations", f"/v1{PARENT}/operations", _operations, "hypercomputecluster.operations.list"
    ),
    Route(SERVICE, "nodes", f"/v1beta{PARENT}/clusters/{{cluster}}/nodes", _nodes, NODES_PERMISSION),
]
