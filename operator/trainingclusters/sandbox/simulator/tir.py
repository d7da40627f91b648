"""E2E Networks TIR. Field names follow the vendor's docs unless marked invented. All values are made up."""

import math
import zlib
from collections.abc import Callable, Sequence
from typing import TypeVar

from trainingclusters.sandbox.simulator import errors
from trainingclusters.sandbox.simulator.cluster import Cluster, Scope
from trainingclusters.sandbox.simulator.model import MARKER, Machine, Node, Workload
from trainingclusters.sandbox.simulator.wire import ApiError, Backend, Call, Json, Route, encode, timestamp

T = TypeVar("T")

CPUS, MEMORY_GB = 208, 1800
INTERVALS = ("5m", "1h", "1d", "7d", "1mn")
CREATOR = {"id": 7, "name": MARKER, "email": f"{MARKER}@example.com", "username": MARKER}
# Invented: the vendor lists no value of a node's `status`.
NODE_STATES = {
    "preparing": "Provisioning",
    "running": "Ready",
    "updating": "Updating",
    "stopping": "Terminating",
    "failed": "Failed",
}


def success(data: bytes, **paging: int) -> bytes:
    return b'{"data":%s,%s' % (data, encode({"code": 200, "errors": {}, "message": "Success", **paging})[1:])


def _list(backend: Backend, call: Call) -> bytes:
    return _paged(backend, call, backend.world.clusters_in(_scope(call)), _render)


def _get(backend: Backend, call: Call) -> bytes:
    return success(_render(_find(backend, call)))


def _nodes(backend: Backend, call: Call) -> bytes:
    cluster = _find(backend, call)
    nodes = cluster.cached("nodes", lambda: [encode(_node(n)) for n in cluster.nodes if n.state != "off"])
    return success(b"[%s]" % b",".join(backend.ordered(nodes)))


def _monitoring(backend: Backend, call: Call) -> bytes:
    if call.param("interval") not in INTERVALS:
        raise ValueError(f"interval must be one of {', '.join(INTERVALS)}")
    for node in _find(backend, call).nodes:
        if node.name == call.parts["node"]:
            # Invented: all that is documented is that `data` is an object.
            return success(encode({"invented_gpu_percent": node.usage.gpu_percent}))
    raise ApiError(errors.error(call, 404, "Node not found"))


def _services(backend: Backend, call: Call) -> bytes:
    kind = _required(call, "service_type")
    services = [w for w in _find(backend, call).settings.workloads if w.service_type == kind]
    # Invented: the vendor's only example is an empty array.
    return _paged(
        backend, call, services, lambda w: encode({"id": _id(w.name), "name": w.name, "status": w.status})
    )


def _projects(backend: Backend, call: Call) -> bytes:
    names = sorted({"default"} | {workload.project for _, workload in _workloads(backend, call)})
    return success(encode([{"project_id": _id(name), "project_name": name} for name in names]))


def _training_clusters(backend: Backend, call: Call) -> bytes:
    project = _required(call, "project_id")
    found = [
        {
            "id": _id(workload.name),
            "name": workload.name,
            "status": workload.status,
            "no_of_nodes": workload.nodes,
            "no_of_gpu": str(workload.gpus),
            "private_cloud_id": int(cluster.id),
            "private_cloud_name": _name(cluster),
            "created_by": CREATOR,
        }
        for cluster, workload in _workloads(backend, call)
        if not workload.service_type
        and str(_id(workload.project)) == project
        and call.param("location") in ("", cluster.location)
    ]
    return _paged(backend, call, found, encode)


def _required(call: Call, name: str) -> str:
    if not call.param(name):
        raise ValueError(f"{name} is required")
    return call.param(name)


def _scope(call: Call) -> Scope:
    return Scope("TIR", call.project, _required(call, "location"))


def _find(backend: Backend, call: Call) -> Cluster:
    cluster = backend.world.find(_scope(call), call.parts["cluster"])
    if not cluster:
        # Invented: the answer for a deleted cluster is undocumented.
        raise ApiError(errors.error(call, 404, "Private cluster not found"))
    return cluster


def _workloads(backend: Backend, call: Call) -> list[tuple[Cluster, Workload]]:
    clusters = [cluster for cluster in backend.world.clusters(call.project) if cluster.provider == "TIR"]
    return [(cluster, workload) for cluster in clusters for workload in cluster.settings.workloads]


def _paged(backend: Backend, call: Call, items: Sequence[T], render: Callable[[T], bytes]) -> bytes:
    size = backend.page_size(call, "per_page", default=10, limit=100)
    start = (call.number("page_no", 1) - 1) * size
    # Numbered pages need a fixed order, so only the items within one are shuffled.
    page = b"[%s]" % b",".join(map(render, backend.ordered(items[start : start + size])))
    return success(page, total_page_number=max(1, math.ceil(len(items) / size)), total_count=len(items))


def _id(name: str) -> int:
    return zlib.crc32(name.encode()) % 1_000_000


def _name(cluster: Cluster) -> str:
    return cluster.settings.display_name or f"cluster-{cluster.id}"


def _render(cluster: Cluster) -> bytes:
    return cluster.cached("bytes", lambda: encode(_cluster(cluster)))


def _cluster(cluster: Cluster) -> Json:
    if cluster.settings.malformed:
        return {"id": int(cluster.id), "name": ["?"], "nodes_count": "many", "sku_details": "unknown"}
    return {
        "id": int(cluster.id),
        "name": _name(cluster),
        "nodes_count": sum(pool.nodes for pool in cluster.pools.values()),
        "created_at": timestamp(cluster.created).replace("000Z", "Z"),
        "updated_at": timestamp(cluster.updated).replace("000Z", "Z"),
        "committed_info": None,
        "created_by": CREATOR,
        "sku_details": {"specs": _specs(cluster), "plan": _plan(cluster)},
    }


def _specs(cluster: Cluster) -> Json:
    machine = next((pool.machine for pool in cluster.pools.values()), Machine())
    card = machine.accelerator.removeprefix("NVIDIA_").partition("_")[0]
    return {
        "sku_id": _id(card),
        "name": cluster.settings.plan.name or f"{machine.gpus}x{card}",
        "sku_type": card,
        "series": "GPU",
        "category": "private_cloud",
        "cpu": CPUS,
        "gpu": machine.gpus,
        "memory": MEMORY_GB,
        "gpu_memory": machine.gpus * machine.memory_gb,
        "gpu_card_type": card,
        "gpu_switch_type": None,
        "is_active": True,
    }


def _plan(cluster: Cluster) -> Json:
    plan = cluster.settings.plan
    return {
        "sku_type": "committed" if plan.committed_days else "hourly",
        "committed_days": plan.committed_days,
        "unit_price": plan.price,
        "currency": "INR",
    }


def _node(node: Node) -> Json:
    gpus = node.pool.machine.gpus
    cpus = CPUS * node.allocated_gpus // max(1, gpus)
    return {
        "name": node.name,
        "worker_type": "gpu",  # the value is invented
        "status": node.raw_state or NODE_STATES[node.state],
        "total_cpu": CPUS,
        "allocated_cpu": cpus,
        "free_cpu": CPUS - cpus,
        "total_gpu": gpus,
        "allocated_gpu": node.allocated_gpus,
        "free_gpu": gpus - node.allocated_gpus,
        "free_memory": MEMORY_GB,
    }


ROUTES = [
    Route("tir", "list", "/private-cluster/", _list),
    Route("tir", "get", "/private-cluster/{cluster}/", _get),
    Route("tir", "nodes", "/private-cluster/{cluster}/nodes-info/", _nodes),
    Route("tir", "monitoring", "/private-cluster/{cluster}/nodes-info/{node}/", _monitoring),
    Route("tir", "services", "/private-cluster/{cluster}/deployed_resources/", _services),
    Route("tir", "projects", "/projects/", _projects),
    Route("tir", "training", "/distributed_jobs_v2/cluster/", _training_clusters),
]
