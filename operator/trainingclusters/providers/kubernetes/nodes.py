"""Reduces one Node to the little that is needed of it, so that a list of thousands takes little memory."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from trainingclusters.model.base import MAX_SIZE
from trainingclusters.model.facts import Consumption, Placement
from trainingclusters.providers.kubernetes import dra, machines, platforms, signs, wire
from trainingclusters.providers.kubernetes.platforms import first, number
from trainingclusters.providers.kubernetes.signs import Meaning

_CORDON_TAINT = "node.kubernetes.io/unschedulable"
# An unknown condition with such a name is presumably good when True, and any other when False.
_SOUNDS_GOOD = re.compile(".*(?<!Not)(Ready|Healthy|Available)")


class Offer(NamedTuple):
    """What a node offers to pods. Where GPUs are shared or sliced, it counts the shares or the slices."""

    capacity: int
    usable: int
    capacity_in_use: int
    """`capacity` without a resource that another has replaced, as a kubelet keeps that for five minutes."""
    is_registered: bool
    """Whether a device plugin or a DRA driver has ever spoken for the node."""
    has_slices: bool
    """Whether it includes slices under names of their own, and so does not tell the number of GPUs."""


class Hardware(NamedTuple):
    """What a node says about its kind. Nodes that agree in all of it are peers, and should offer the same."""

    pool: str | None
    machine_type: str | None
    cpus: int
    product: str | None
    """The platform's own name for the accelerator."""
    declared: int | None
    """How many accelerators it should have, by its machine type or a label. With 0, it is not mirrored."""
    replicas: int
    is_sliced: bool
    other_labels: tuple[str | None, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """One Node, before it has been compared with its peers."""

    name: str
    created: datetime | None
    hardware: Hardware
    offer: Offer
    found: int
    """How many GPUs a label says have been found on the node."""
    is_labelled: bool
    """Whether a label says that the node has accelerators."""
    ready: wire.Condition | None
    is_cordoned: bool
    cordoned_at: datetime | None
    signs: Mapping[Meaning, Sequence[str]]
    """The conditions, labels and taints that mean something, as words for a message."""
    unknown_conditions: tuple[str, ...]
    odd_conditions: tuple[str, ...]
    """Those of the unknown conditions that look like trouble, as words for a message."""
    maintenance_start: datetime | None
    placement: Placement | None
    zone: str | None
    consumption: str | None
    memory_gb: int
    most_pods: int
    instance_id: str | None
    internal_ip: str | None
    external_ip: str | None


def read(node: wire.Node, devices: Sequence[dra.Device] | None) -> Reading:
    """`devices` are the node's GPUs in ResourceSlices, or None if it has no such slice."""
    meta, status, labels = node.metadata, node.status, node.metadata.labels
    found: dict[Meaning, list[str]] = defaultdict(list)
    consumption = next(
        (word for label, word in platforms.CONSUMPTION.items() if label in labels.items()), None
    )
    offer = _offer(status, devices)
    for meaning, words in _signs(node, devices or (), is_spot=consumption == Consumption.SPOT):
        if meaning is not Meaning.HARMLESS:
            found[meaning].append(words)
    unknown = [
        each
        for each in status.conditions
        if each.type != "Ready" and signs.of_condition(each.type, each.status, each.reason) is None
    ]
    odd = (each for each in unknown if each.status != str(bool(_SOUNDS_GOOD.fullmatch(each.type))))
    addresses = {each.type: each.address for each in reversed(status.addresses)}
    zone = first(labels, platforms.ZONE)
    in_provider_id = platforms.INSTANCE_ID_IN_PROVIDER_ID.fullmatch(node.spec.provider_id)
    return Reading(
        name=meta.name,
        created=meta.creation_timestamp,
        hardware=_hardware(node, devices or (), offer),
        offer=offer,
        found=_size(number(first(labels, platforms.FOUND_COUNT))) or 0,
        is_labelled=not labels.items().isdisjoint(platforms.HAS_ACCELERATORS.items()),
        ready=next((each for each in status.conditions if each.type == "Ready"), None),
        is_cordoned=node.spec.unschedulable,
        cordoned_at=next((each.time_added for each in node.spec.taints if each.key == _CORDON_TAINT), None),
        signs={meaning: sorted(words) for meaning, words in found.items()},
        unknown_conditions=tuple(each.type for each in unknown),
        odd_conditions=tuple(sorted(map(describe, odd))),
        maintenance_start=_time(number(first(labels, platforms.MAINTENANCE_START))),
        placement=_placement(labels),
        zone=None if zone == platforms.NO_ZONE else zone,
        consumption=consumption,
        memory_gb=min(round(wire.quantity(status.capacity.get("memory")) / 2**30), MAX_SIZE),
        most_pods=wire.quantity(status.allocatable.get("pods")),
        instance_id=first(meta.annotations, platforms.INSTANCE_ID_ANNOTATION)
        or (in_provider_id[1] if in_provider_id else None),
        internal_ip=addresses.get("InternalIP"),
        external_ip=addresses.get("ExternalIP"),
    )


def describe(condition: wire.Condition) -> str:
    return f"{condition.type}={condition.status}" + (f" ({condition.reason})" if condition.reason else "")


def _signs(node: wire.Node, devices: Sequence[dra.Device], *, is_spot: bool) -> Iterator[tuple[Meaning, str]]:
    labels = node.metadata.labels
    for each in node.status.conditions:
        meaning = signs.of_condition(each.type, each.status, each.reason)
        if meaning and each.type != "Ready":
            yield meaning, describe(each)
    for key, value in labels.items():
        if (meaning := signs.of_label(key, value)) is not Meaning.HARMLESS:
            yield meaning, f"{key}={value}"
    for taint in node.spec.taints:
        if taint.repels:
            yield signs.of_taint(taint.key, taint.value, is_spot=is_spot), f"Taint {taint.key}"
    for actual, wanted in signs.AT_LEAST.items():
        if (has := number(labels.get(actual))) is not None and has < (number(labels.get(wanted)) or 0):
            yield Meaning.FAULT, f"{actual}={labels[actual]}, not {labels[wanted]}"
    for device in devices:
        for key in device.taints:
            yield Meaning.FAULT, f"Taint {key} on {device.name}"
    if node.metadata.deletion_timestamp:
        yield Meaning.LEAVING, "The Node is being deleted"


def _offer(status: wire.NodeStatus, devices: Sequence[dra.Device] | None) -> Offer:
    whole = list(filter(platforms.ACCELERATORS.fullmatch, status.capacity))
    slices = list(filter(platforms.SLICES.fullmatch, status.capacity))

    def total(amounts: Mapping[str, str], names: Sequence[str]) -> int:
        return min(sum(wire.quantity(amounts.get(name)) for name in names), MAX_SIZE)

    names = whole + slices
    # A device plugin and a DRA driver on one node offer the same GPUs. The plugin's word counts, because a
    # ResourceSlice may go on listing a GPU that has failed.
    if devices is not None and not total(status.capacity, names):
        return Offer(
            capacity=len(devices),
            usable=sum(not each.taints for each in devices),
            capacity_in_use=len(devices),
            is_registered=True,
            has_slices=any(each.is_slice for each in devices),
        )
    in_use = [name for name in names if total(status.allocatable, [name])]
    return Offer(
        capacity=total(status.capacity, names),
        usable=total(status.allocatable, names),
        capacity_in_use=total(status.capacity, in_use or names),
        is_registered=bool(names),
        has_slices=total(status.capacity, slices) > 0,
    )


def _hardware(node: wire.Node, devices: Sequence[dra.Device], offer: Offer) -> Hardware:
    labels = node.metadata.labels
    machine_type = first(labels, platforms.MACHINE_TYPE)
    of_machine = _of_machine(machine_type)
    declared = _size(number(labels.get(platforms.OWN_COUNT)))
    if declared is None:
        declared = of_machine.per_node or _size(number(first(labels, platforms.DECLARED_COUNT))) or None
    if not (offer.usable or labels.items().isdisjoint(platforms.FOR_VIRTUAL_MACHINES)):
        declared = 0
    in_slices = min((each.product for each in devices if each.product), default=None)
    return Hardware(
        pool=first(labels, platforms.POOL),
        machine_type=machine_type and machine_type.lower(),
        cpus=min(wire.quantity(node.status.capacity.get("cpu")), MAX_SIZE),
        product=of_machine.model or first(labels, platforms.MODEL) or in_slices,
        declared=declared,
        replicas=_size(number(first(labels, platforms.REPLICAS))) or 1,
        is_sliced=any(
            re.fullmatch(pattern, labels.get(key, "")) for key, pattern in platforms.SLICED.items()
        ),
        other_labels=tuple(map(labels.get, platforms.SAME_FOR_PEERS)),
    )


_of_machine = lru_cache(maxsize=256)(machines.accelerators)


def _size(value: int | None) -> int | None:
    """Drops a count that no node could have, so that one wrong label cannot fail the whole read."""
    return value if value is not None and value <= 1000 else None


def _time(seconds: int | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


def _placement(labels: Mapping[str, str]) -> Placement | None:
    """The two units of the network that are nearest the node are its block and its sub-block."""
    paths = (list(filter(None, map(labels.get, keys))) for keys in platforms.TOPOLOGIES)
    units = dict(zip(("block", "subblock"), next(filter(None, paths), [])[-2:], strict=False))
    host, slice_ = first(labels, platforms.HOST), first(labels, platforms.TPU_SLICE)
    return Placement(**units, host=host, slice=slice_) if units or host or slice_ else None
