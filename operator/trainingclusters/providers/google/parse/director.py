"""Parses a Cluster Director `Cluster`, which describes what was asked for and has no state of its own."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from trainingclusters.model.facts import (
    Consumption,
    Node,
    NodeCounts,
    Orchestrator,
    Pool,
    Role,
    SharedStorage,
    State,
)
from trainingclusters.model.observation import Snapshot
from trainingclusters.providers.accelerators import model_of
from trainingclusters.providers.google.parse import clusters, fields, machines
from trainingclusters.providers.google.parse.fields import Json

_CONSUMPTION = {
    "newReservedInstances": Consumption.RESERVATION,
    "newSpotInstances": Consumption.SPOT,
    "newFlexStartInstances": Consumption.FLEX_START,
    "newOnDemandInstances": Consumption.ON_DEMAND,
}
_RESERVATIONS = ("reservationSubBlock", "reservationBlock", "reservation")
_GROUPS = ("instanceGroupManager", "regionInstanceGroupManager")


def base_snapshot(cluster: Json) -> Snapshot:
    """Parses the configuration. The result has only the login nodes, and no state: operations give that."""
    orchestrator = fields.child(cluster, "orchestrator")
    slurm = fields.child(orchestrator, "slurm")
    resources = fields.mapping(cluster, "computeResources", dict)
    node_sets, login = fields.children(slurm, "nodeSets"), fields.child(slurm, "loginNodes")
    managed, existing = _compute_engine_pools(cluster)
    pools = [
        *(_node_set_pool(each, resources) for each in node_sets),
        *(_managed_pool(pool_id, each, resources) for pool_id, each in managed.items()),
        *(_existing_pool(pool_id, each) for pool_id, each in existing.items()),
    ]
    login_id = "login-nodes" if any(pool.id == "login" for pool in pools) else "login"
    if login:
        pools.append(_login_pool(login_id, login))
    login_names = {fields.basename(each, "instance") for each in fields.children(login, "instances")}
    return Snapshot(
        state=State.UNKNOWN,
        remote=clusters.remote(cluster),
        reconciling=fields.flag(cluster, "reconciling"),
        pools=tuple(pools),
        orchestrator=_orchestrator(orchestrator),
        network=clusters.network(_first_network(cluster)),
        storage=_storage(
            fields.mapping(cluster, "storageResources", dict), [*node_sets, login, *managed.values()]
        ),
        nodes=tuple(Node(name=name, role=Role.LOGIN, pool=login_id) for name in login_names if name),
    )


def has_slurm(cluster: Snapshot) -> bool:
    return cluster.orchestrator is not None and cluster.orchestrator.type == "Slurm"


def missing_part(cluster: Snapshot) -> str | None:
    """Says what a base snapshot lacks because v1 has no field for it, as the start of a sentence."""
    if cluster.orchestrator is None:
        return "The cluster's orchestrator and pools are"
    if any(
        pool.consumption in (None, Consumption.RESERVATION) and not pool.reservation
        for pool in cluster.pools
        if pool.role != Role.LOGIN and pool.node_counts.desired is not None
    ):
        return "A pool's reservation or other source of VMs is"
    return None


def instance_groups(cluster: Json) -> dict[str, str]:
    """The name of each pool's managed instance group, in a cluster without Slurm."""
    managed, existing = _compute_engine_pools(cluster)
    return {
        pool_id: group
        for pool_id, source in sorted((managed | existing).items())
        for key in _GROUPS
        if (group := fields.basename(source, key))
    }


def pool_of(
    pools: Sequence[Pool], groups: Mapping[str, str], *, group: str | None, zone: str | None, has_vm: bool
) -> str | None:
    """Infers the pool of a node without Slurm, which names none.

    Returns None unless exactly one pool fits.
    """
    nearby = [pool.id for pool in pools if zone is None or pool.zone in (None, zone)]
    named = [each for each in nearby if group and groups.get(each) == group]
    possible = named or [each for each in nearby if each not in groups or not (has_vm or group)]
    return possible[0] if len(possible) == 1 else None


def with_machine_type(pool: Pool, machine_type: str | None) -> Pool:
    model, per_node = machines.accelerators(machine_type)
    changes = {
        "machine_type": machine_type,
        "accelerator_type": model,
        "accelerator_model": model_of(model),
        "accelerator_count": per_node,
    }
    return Pool.model_validate({**dict(pool), **changes})


def _orchestrator(orchestrator: Json) -> Orchestrator | None:
    if orchestrator.get("slurm") is not None:
        slurm = fields.child(orchestrator, "slurm")
        return clusters.slurm(slurm, pools_key="nodeSetIds", default_key="defaultPartition")
    return Orchestrator(type="ComputeEngine") if orchestrator.get("computeEngine") is not None else None


def _compute_engine_pools(cluster: Json) -> tuple[Json, Json]:
    """Returns the pools of a cluster without Slurm, by ID: the groups it creates, and the VMs it adopts."""
    orchestrator = fields.child(cluster, "orchestrator")
    engine = fields.child(orchestrator, "computeEngine") if orchestrator.get("slurm") is None else {}
    managed = fields.mapping(engine, "managedInstanceGroups", dict)
    existing = fields.mapping(engine, "existingInstances", dict)
    # The two maps may share a key. No key holds a dot, so the suffix makes it unique.
    return managed, {f"{key}.existing" if key in managed else key: each for key, each in existing.items()}


def _node_set_pool(node_set: Json, resources: Json) -> Pool:
    static = fields.count(node_set, "staticNodeCount")
    counts = NodeCounts(desired=static, max=static + fields.count(node_set, "maxDynamicNodeCount"))
    return _pool(fields.name(node_set, "id"), node_set, resources, counts)


def _managed_pool(pool_id: str, group: Json, resources: Json) -> Pool:
    size = fields.count(group, "targetSize")
    return _pool(pool_id, group, resources, NodeCounts(desired=size, max=size))


def _existing_pool(pool_id: str, source: Json) -> Pool:
    """Parses a pool of existing VMs. It has however many VMs match, so it has no desired size."""
    reservation = _reservation(source)
    return Pool(
        id=pool_id,
        zone=_zone_in(reservation) or _zone_in(fields.text(source, "instanceGroupManager")),
        consumption=Consumption.RESERVATION if reservation else None,
        reservation=reservation,
    )


def _reservation(source: Json) -> str | None:
    """Returns the path of the reservation, or of the block or sub-block in it, that the VMs come from."""
    return next(filter(None, (fields.text(source, key) for key in _RESERVATIONS)), None)


def _zone_in(path: str | None) -> str | None:
    found = re.search(r"(?:^|/)zones/([^/]+)/", path or "")
    return fields.checked_zone(found[1] if found else None)


def _pool(pool_id: str, spec: Json, resources: Json, counts: NodeCounts) -> Pool:
    config = fields.child(resources.get(fields.text(spec, "computeId") or "", {}), "config")
    kind = next((key for key in _CONSUMPTION if key in config), "")
    instances = fields.child(config, kind) if kind else {}
    reservation, group = _reservation(instances), fields.text(spec, "instanceGroupManager")
    pool = Pool(
        id=pool_id,
        zone=fields.zone(instances) or _zone_in(reservation) or _zone_in(group),
        consumption=_CONSUMPTION.get(kind),
        node_counts=counts,
        reservation=reservation,
    )
    return with_machine_type(pool, fields.basename(instances, "machineType"))


def _login_pool(pool_id: str, login: Json) -> Pool:
    count = fields.count(login, "count")
    pool = Pool(
        id=pool_id, role=Role.LOGIN, zone=fields.zone(login), node_counts=NodeCounts(desired=count, max=count)
    )
    return with_machine_type(pool, fields.basename(login, "machineType"))


def _actual_or_requested(resource: Json, kind: str) -> Json:
    """The provisioned resource if the reply names it, else what its `config` asks for."""
    config = fields.child(resource, "config")
    return (
        fields.child(resource, kind.lower())
        or fields.child(config, f"existing{kind}")
        or fields.child(config, f"new{kind}")
    )


def _first_network(cluster: Json) -> Json:
    resources = fields.mapping(cluster, "networkResources", dict)
    networks = (_actual_or_requested(resources[key], "Network") for key in sorted(resources))
    return next(filter(None, networks), {})


def _storage(resources: Json, specs: list[Json]) -> tuple[SharedStorage, ...]:
    mounts: dict[str | None, set[str]] = defaultdict(set)
    for spec in specs:
        for config in fields.children(spec, "storageConfigs"):
            if mount := fields.text(config, "localMount"):
                mounts[fields.text(config, "id")].add(mount)
    return tuple(
        SharedStorage(
            kind=kind,
            name=fields.text(found, kind.lower()) or store_id,
            mount=", ".join(sorted(mounts[store_id])) or None,
        )
        for store_id, resource in resources.items()
        for kind in ("Filestore", "Lustre", "Bucket")
        if (found := _actual_or_requested(resource, kind))
    )
