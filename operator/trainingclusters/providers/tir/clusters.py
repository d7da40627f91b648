"""Parses a private cluster. Its nodes take another call, and `nodes` parses them."""

import hashlib

from trainingclusters.model.base import Model
from trainingclusters.model.facts import Billing, Consumption, NodeCounts, Pool, Remote
from trainingclusters.providers.accelerators import model_of
from trainingclusters.providers.errors import InvalidResponse
from trainingclusters.providers.tir import values
from trainingclusters.providers.tir.envelope import HOW_TO_REPORT, Envelope

POOL = "default"
_CONSUMPTION = {"hourly": Consumption.HOURLY, "committed": Consumption.COMMITTED}


class Cluster(Model):
    remote: Remote
    pool: Pool


def parse_cluster(item: object) -> Cluster | None:
    """Parses a cluster, or returns None if it lacks an ID or a name. Every other field is optional."""
    cluster = values.fields(item)
    cluster_id, name = values.identifier(cluster.get("id")), values.text(cluster.get("name"))
    if cluster_id is None or name is None:
        return None
    remote = Remote(
        name=name,
        uid=cluster_id,
        fingerprint=_fingerprint(cluster),
        display_name=name,
        create_time=values.time(cluster.get("created_at")),
        update_time=values.time(cluster.get("updated_at")),
    )
    return Cluster(remote=remote, pool=_pool(cluster))


def _fingerprint(cluster: dict[str, object]) -> str | None:
    """Hashes the creation time, to tell apart two accounts' clusters that have the same ID.

    TIR does not say which account a cluster is in, but two will not have been created in the same
    microsecond.
    """
    created = values.text(cluster.get("created_at"))
    return hashlib.sha256(created.encode(errors="replace")).hexdigest()[:8] if created else None


def parse_listed(item: object) -> tuple[str | None, Cluster | None]:
    """Returns a listed item's ID, and its cluster if the item has every field that we read.

    TIR documents only some of those fields for the list. Without them, the cluster takes a get.
    """
    listed = values.fields(item)
    complete = {"nodes_count", "created_at"} <= listed.keys() and (
        {"specs", "plan"} <= values.fields(listed.get("sku_details")).keys()
    )
    return values.identifier(listed.get("id")), parse_cluster(item) if complete else None


def parse_direct(envelope: Envelope, cluster_id: str) -> Cluster | None:
    """Parses the reply to a get. Returns None if TIR reports success but sends no cluster."""
    if envelope.data in (None, {}, []):
        return None
    cluster = parse_cluster(envelope.data)
    if cluster is None or cluster.remote.uid != cluster_id:
        raise InvalidResponse(f"TIR returned cluster {cluster_id} without its id or name. {HOW_TO_REPORT}")
    return cluster


def _pool(cluster: dict[str, object]) -> Pool:
    sku = values.fields(cluster.get("sku_details"))
    specs, plan = values.fields(sku.get("specs")), values.fields(sku.get("plan"))
    nodes = values.size(cluster.get("nodes_count"))
    mode, card = values.text(plan.get("sku_type")), values.text(specs.get("gpu_card_type"))
    price = values.number(plan.get("unit_price"))
    billing = Billing(
        plan=values.text(specs.get("name")),
        unit_price=None if price is None else f"{price.normalize():f}",
        currency=values.text(plan.get("currency")),
        committed_days=values.size(plan.get("committed_days")) or None,
    )
    return Pool(
        id=POOL,
        machine_type=billing.plan,
        consumption=mode and _CONSUMPTION.get(mode.lower(), mode),
        node_counts=NodeCounts(desired=nodes, max=nodes),
        accelerator_type=card,
        accelerator_model=model_of(card),
        accelerator_count=values.size(specs.get("gpu")),
        # 0 means unknown: TIR's own example gives 0 for an A100.
        accelerator_memory_gb=values.size(specs.get("gpu_memory")) or None,
        cpus=values.size(specs.get("cpu")),
        memory_gb=values.size(specs.get("memory")),
        billing=None if billing == Billing() else billing,
    )
