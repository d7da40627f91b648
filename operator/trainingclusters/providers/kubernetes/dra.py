"""The GPUs that nodes offer through Dynamic Resource Allocation, and the claims on them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from trainingclusters.providers.kubernetes import platforms, wire

PodName = tuple[str, str]
"""A pod's namespace and name."""


class Device(NamedTuple):
    name: str
    product: str | None
    is_slice: bool
    taints: tuple[str, ...]
    """The keys of the taints that keep work off the device."""


class Slice(NamedTuple):
    node: str
    pool: str
    generation: int
    devices: tuple[Device, ...]


def parse_slice(item: wire.ResourceSlice) -> Slice | None:
    if (spec := item.spec).driver != platforms.DRA_DRIVER or not spec.node_name:
        return None
    devices = (
        Device(
            each.name,
            each.attribute("productName"),
            each.attribute("type") == "mig",
            tuple(taint.key for taint in each.taints if taint.repels),
        )
        for each in spec.devices or ()
        if each.attribute("type") in ("gpu", "mig")
    )
    return Slice(spec.node_name, spec.pool.name, spec.pool.generation, tuple(devices))


def devices_by_node(slices: Sequence[Slice]) -> dict[str, list[Device]]:
    """Each node that has a slice, with its devices. Only a pool's newest generation is in force."""
    newest = {each.pool: each.generation for each in sorted(slices, key=lambda each: each.generation)}
    found: dict[str, list[Device]] = defaultdict(list)
    for each in slices:
        if each.generation == newest[each.pool]:
            found[each.node] += each.devices
    return dict(found)


class Claim(NamedTuple):
    devices: tuple[tuple[str, str], ...]
    """The pool and the name of each device."""
    pod: PodName | None
    """The first pod that uses it."""


def parse_claim(item: wire.ResourceClaim) -> Claim | None:
    # A monitoring agent's admin access takes nothing from other work.
    results = item.status.allocation.devices.results
    taken = [each for each in results if each.driver == platforms.DRA_DRIVER and not each.admin_access]
    pods = (
        (item.metadata.namespace, each.name) for each in item.status.reserved_for if each.resource == "pods"
    )
    return Claim(tuple((each.pool, each.device) for each in taken), next(pods, None)) if taken else None


def claimed_by_node(claims: Iterable[Claim], slices: Iterable[Slice]) -> Mapping[str, int]:
    node_of = {each.pool: each.node for each in slices}
    devices = {device for claim in claims for device in claim.devices}
    return Counter(node_of[pool] for pool, _ in devices if pool in node_of)
