"""Vertex AI `modelDevelopmentClusters`, v1beta1. Shapes follow the API definition: no recording is public."""

from trainingclusters.sandbox.simulator import errors, resources
from trainingclusters.sandbox.simulator.cluster import Cluster, Scope
from trainingclusters.sandbox.simulator.model import SCRIPT, Node, Pool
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
from trainingclusters.sandbox.simulator.world import project_number

PHASES = {"creating": "PROVISIONING"}  # the others are the phase in upper case
NODE_STATES = {
    "preparing": "PREPARING",
    "running": "RUNNING",
    "updating": "UPDATING",
    "stopping": "UPDATING",
    "failed": "ERROR",
}
PROVISIONING_MODELS = {
    "OnDemand": "ON_DEMAND",
    "Reservation": "RESERVATION",
    "Spot": "SPOT",
    "FlexStart": "FLEX_START",
}


def cluster_name(cluster: Cluster) -> str:
    parent = f"projects/{project_number(cluster.project)}/locations/{cluster.location}"
    return f"{parent}/modelDevelopmentClusters/{cluster.id}"


def _list(backend: Backend, call: Call) -> bytes:
    scope, world = _scope(call), backend.world
    clusters, token = backend.page(
        call, backend.page_size(call), lambda: backend.ordered(world.clusters_in(scope)), lambda c: c.serial
    )
    with_nodes = world.options.vertex_nodes == "list"
    return listing("modelDevelopmentClusters", [_render(backend, c, with_nodes) for c in clusters], token)


def _get(backend: Backend, call: Call) -> bytes:
    cluster = backend.world.find(_scope(call), call.parts["cluster"])
    if not cluster:
        raise ApiError(errors.error(call, 404, "The ModelDevelopmentCluster does not exist."))
    return _render(backend, cluster, backend.world.options.vertex_nodes != "never")


def _scope(call: Call) -> Scope:
    if call.parts["location"] != call.region:
        raise ValueError(f"The provided location ID doesn't match the endpoint, which is in {call.region}.")
    return Scope("Vertex", call.project, call.region)


def _render(backend: Backend, cluster: Cluster, with_nodes: bool) -> bytes:
    if not backend.world.options.shuffle or cluster.settings.malformed:
        return cluster.cached(("bytes", with_nodes), lambda: encode(cluster_document(cluster, with_nodes)))
    document = cluster.cached(("document", with_nodes), lambda: cluster_document(cluster, with_nodes))
    backend.random.shuffle(document["nodePools"])
    backend.random.shuffle(document["clusterStatus"].get("nodesStatus", []))
    return encode(document)


def cluster_document(cluster: Cluster, with_nodes: bool = True) -> Json:
    name, settings = cluster_name(cluster), cluster.settings
    if settings.malformed:
        return {"name": name, "createTime": "yesterday", "nodePools": "many", "clusterStatus": ["RUNNING"]}
    failed = cluster.phase == "error"
    return sparse(
        name=name,
        displayName=settings.display_name,
        labels=dict(settings.labels),
        createTime=timestamp(cluster.created),
        updateTime=timestamp(cluster.updated),
        network=resources.network(cluster),
        orchestratorSpec=_orchestrator(cluster),
        clusterStatus=sparse(
            state=settings.raw_state or PHASES.get(cluster.phase, cluster.phase.upper()),
            detail=not failed and settings.detail,
            error=failed and {"code": 13, "message": settings.detail or "Internal error"},
            nodesStatus=with_nodes and [_node(node) for node in cluster.nodes if node.state != "off"],
        ),
        clusterEvents=[
            {"eventTime": timestamp(event.time), "eventType": event.type, "eventMessage": event.message}
            for event in cluster.events
        ],
    ) | {"nodePools": [_pool(cluster, pool) for pool in cluster.pools.values()]}


def _orchestrator(cluster: Cluster) -> Json:
    compute = [pool.id for pool in cluster.pools.values() if not pool.login]
    if not cluster.settings.slurm:
        return {"kubernetesSpec": {"nodePoolIds": compute}}
    slurm = sparse(
        homeDirectoryStorage=resources.filestore(cluster),
        loginNodePoolId=next((pool.id for pool in cluster.pools.values() if pool.login), ""),
        partitions=[{"id": pool, "nodePoolIds": [pool]} for pool in compute],
        prologBashScripts=[SCRIPT],
        epilogBashScripts=[SCRIPT],
    )
    return {"slurmSpec": slurm}


def _pool(cluster: Cluster, pool: Pool) -> Json:
    affinity = {
        "reservationAffinityType": "SPECIFIC_RESERVATION",
        "key": "compute.googleapis.com/reservation-name",
        "values": [resources.reserved(cluster, pool)],
    }
    return sparse(
        id=pool.id,
        zone=pool.zone,
        machineSpec=sparse(
            machineType=pool.machine_type,
            acceleratorType=pool.machine.gpus and pool.machine.accelerator,
            acceleratorCount=pool.machine.gpus,
            tpuTopology=pool.machine.tpu and pool.tpu_topology,
            reservationAffinity=pool.consumption == "Reservation" and affinity,
        ),
        # Vertex may send these as numbers or as strings, so login pools use numbers and the others strings.
        scalingSpec={
            key: count if pool.login else str(count)
            for key, count in sparse(minNodeCount=pool.nodes, maxNodeCount=pool.nodes + pool.dynamic).items()
        },
        provisioningModel=PROVISIONING_MODELS[pool.consumption],
        enablePublicIps=pool.login,
        nodeImage=f"projects/{cluster.project}/global/images/training-base",
        filestores=[resources.filestore(cluster)],
        lustres=[resources.lustre(cluster)],
        startupScript=SCRIPT,
    )


def _node(node: Node) -> Json:
    placement = node.placement
    return sparse(
        instanceName=node.name,
        instanceId=node.instance_id,
        nodePoolId=node.pool.id,
        nodePoolType="NODE_POOL_TYPE_LOGIN" if node.pool.login else "NODE_POOL_TYPE_COMPUTE",
        nodeState=node.raw_state or NODE_STATES[node.state],
        detail=node.detail,
        createTime=timestamp(node.created),
        lastUpdateTime=timestamp(node.updated),
        physicalHost=placement
        and {
            "clusterName": resources.physical_cluster(node),
            "blockId": placement.block,
            "subblockId": placement.subblock,
            "hostId": placement.host,
        },
    )


COLLECTION = "/v1beta1/projects/{project}/locations/{location}/modelDevelopmentClusters"
ROUTES = [
    Route("aiplatform", "list", COLLECTION, _list, "aiplatform.modelDevelopmentClusters.list"),
    Route("aiplatform", "get", COLLECTION + "/{cluster}", _get, "aiplatform.modelDevelopmentClusters.get"),
]
