"""Compute Engine's zonal lists of instances and of operations."""

import re
from datetime import datetime, timedelta, timezone

from trainingclusters.sandbox.simulator import masks, resources
from trainingclusters.sandbox.simulator.cluster import Cluster
from trainingclusters.sandbox.simulator.model import MARKER, SCRIPT, Node, VmOperation
from trainingclusters.sandbox.simulator.wire import Backend, Call, Json, Route, encode, listing, sparse

URL = "https://www.googleapis.com/compute/v1"
PACIFIC = timezone(timedelta(hours=-7))
# A node that Slurm or a health check has failed is still a running VM.
STATUSES = {"preparing": "STAGING", "updating": "REPAIRING", "stopping": "STOPPING"}
PROVISIONING_MODELS = {
    "OnDemand": "STANDARD",
    "Reservation": "RESERVATION_BOUND",
    "Spot": "SPOT",
    "FlexStart": "FLEX_START",
}


def vm_status(node: Node) -> str:
    return STATUSES.get(node.state, "RUNNING")


def _instances(backend: Backend, call: Call) -> bytes:
    fields, zone = call.param("fields"), call.parts["zone"]
    mask = masks.parse(fields)
    if call.param("filter"):
        raise ValueError("Filters on instances are not simulated.")
    if call.number("maxResults", 500) > 500:
        raise ValueError("Invalid value for field 'maxResults': must be at most 500.")

    def all_items() -> list[tuple[Cluster, Node]]:
        return backend.ordered(
            (cluster, node)
            for cluster in backend.world.clusters(call.project)
            for node in cluster.nodes
            if node.pool.zone == zone and node.state != "off"
        )

    size = backend.page_size(call, "maxResults", default=500)
    vms, token = backend.page(call, size, all_items, lambda vm: vm[1].serial)
    item_mask = mask if "*" in mask else mask.get("items")

    def render(cluster: Cluster, node: Node, kept: masks.Mask) -> bytes:
        return cluster.cached((node, fields), lambda: encode(masks.apply(kept, _instance(cluster, node))))

    # As at Google, a field mask that omits nextPageToken silently ends the paging.
    rest = masks.apply(mask, {"kind": "compute#instanceList", "nextPageToken": token})
    items = [render(*vm, item_mask) for vm in vms] if item_mask else []
    return listing("items", items, rest.pop("nextPageToken", ""), **rest)


def _instance(cluster: Cluster, node: Node) -> Json:
    pool = node.pool
    zone = f"{URL}/{resources.zone(cluster, pool)}"
    nat = {"type": "ONE_TO_ONE_NAT", "name": "external-nat", "natIP": node.external_ip}
    interfaces = [sparse(name="nic0", networkIP=node.internal_ip, accessConfigs=node.external_ip and [nat])]
    accelerators = []
    if pool.machine.gpus:
        interfaces.append({"name": "nic1", "networkIP": "192" + node.internal_ip.removeprefix("10")})
        model = pool.machine.accelerator.lower().replace("_", "-")
        accelerators = [
            {"acceleratorType": f"{zone}/acceleratorTypes/{model}", "acceleratorCount": pool.machine.gpus}
        ]
    return sparse(
        kind="compute#instance",
        id=node.instance_id,
        name=node.name,
        zone=zone,
        machineType=f"{zone}/machineTypes/{pool.machine_type}",
        status=vm_status(node),
        creationTimestamp=_pacific_time(node.created),
        lastStartTimestamp=_pacific_time(node.created),
        networkInterfaces=interfaces,
        guestAccelerators=accelerators,
        scheduling={"provisioningModel": PROVISIONING_MODELS[pool.consumption], "preemptible": False},
        metadata={
            "items": [{"key": "startup-script", "value": SCRIPT}, {"key": "ssh-keys", "value": MARKER}]
        },
        resourceStatus=_resource_status(cluster, node),
        selfLink=f"{URL}/{resources.instance(cluster, node)}",
    )


def _resource_status(cluster: Cluster, node: Node) -> Json:
    status: Json = {}
    if placement := node.placement:
        status["physicalHost"] = f"/{placement.block}/{placement.subblock}/{placement.host}"
        status["physicalHostTopology"] = sparse(
            cluster=resources.physical_cluster(node),
            block=placement.block,
            subblock=placement.subblock,
            host=placement.host,
            additionalAttributes=placement.slice
            and {"acceleratorTopologyIds": {node.pool.tpu_topology: placement.slice}},
        )
    if window := node.maintenance:
        status["upcomingMaintenance"] = {
            "type": "SCHEDULED",
            "maintenanceStatus": "PENDING",
            "windowStartTime": _pacific_time(window.start),
            "windowEndTime": _pacific_time(window.end),
            "latestWindowStartTime": _pacific_time(window.start),
            "canReschedule": True,
            "maintenanceReasons": ["PLANNED_UPDATE"],
        }
    if node.pool.consumption == "Reservation":
        status["reservationConsumptionInfo"] = {
            "consumedReservation": resources.reservation(cluster, node.pool)
        }
    return status


def _operations(backend: Backend, call: Call) -> bytes:
    terms = call.param("filter").split(" OR ") if call.param("filter") else []
    matches = [re.fullmatch(r'\(?operationType ?= ?"([\w.]+)"\)?', term) for term in terms]
    if not all(matches):
        raise ValueError("Only filters on operationType, joined by OR, are simulated.")
    wanted = {match[1].removeprefix("compute.instances.") for match in matches if match}

    def all_items() -> list[tuple[Cluster, VmOperation]]:
        world = backend.world
        return backend.ordered(
            (cluster, each)
            for cluster in (*world.deleted_clusters(call.project), *world.clusters(call.project))
            for each in cluster.vm_operations
            if each.node.pool.zone == call.parts["zone"] and (each.type in wanted or not wanted)
        )

    size = backend.page_size(call, "maxResults", default=500, limit=500)
    found, token = backend.page(call, size, all_items, lambda each: each[1].serial)
    page = sparse(
        kind="compute#operationList", items=[_operation(*each) for each in found], nextPageToken=token
    )
    return encode(masks.apply(masks.parse(call.param("fields")), page))


def _operation(cluster: Cluster, operation: VmOperation) -> Json:
    return sparse(
        kind="compute#operation",
        operationType=f"compute.instances.{operation.type}",
        targetId=operation.node.instance_id,
        targetLink=f"{URL}/{resources.instance(cluster, operation.node)}",
        insertTime=_pacific_time(operation.time),
        status="DONE",
        statusMessage=operation.message,
        user=MARKER,
    )


def _pacific_time(time: datetime) -> str:
    return time.astimezone(PACIFIC).isoformat(timespec="milliseconds")


INSTANCES = "/compute/v1/projects/{project}/zones/{zone}/instances"
OPERATIONS = "/compute/v1/projects/{project}/zones/{zone}/operations"
ROUTES = [
    Route("compute", "instances", INSTANCES, _instances, "compute.instances.list"),
    Route("compute", "zoneOperations", OPERATIONS, _operations, "compute.zoneOperations.list"),
]
