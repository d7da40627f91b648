"""Picks the nodes that have accelerators or should have, and works out how many each should offer.

Kubernetes itself does not know: a node that has lost a GPU reports the other seven as all that it has.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from trainingclusters.providers.accelerators import model_of
from trainingclusters.providers.kubernetes import platforms
from trainingclusters.providers.kubernetes.nodes import Hardware, Reading

_MOST_KINDS = 100
"""A node is compared with no more kinds than this, so that an odd list cannot take quadratic time."""


class Expected(NamedTuple):
    product: str | None
    model: str | None
    accelerators: int | None
    """How many physical accelerators the node should have, if that can be told."""
    units: int
    """How many it should offer, counted as its `Offer` is. It is 0 if that cannot be told."""
    is_divided: bool
    """Whether its GPUs are shared or sliced."""
    peers_offer: bool
    """Whether a device plugin or a DRA driver has spoken for it, or for one of its peers."""


def accelerator_nodes(nodes: Sequence[Reading]) -> Iterator[tuple[Reading, Expected]]:
    peers: dict[Hardware, list[Reading]] = defaultdict(list)
    for node, hardware in _with_hardware(nodes):
        peers[hardware].append(node)
    for hardware, members in peers.items():
        most = max(each.offer.capacity_in_use for each in members)
        found = max(each.found for each in members)
        registered = any(each.offer.is_registered for each in members)
        for node in members:
            yield node, _expected(node, hardware, most=most, found=found, peers_offer=registered)


def _with_hardware(nodes: Sequence[Reading]) -> Iterator[tuple[Reading, Hardware]]:
    """NVIDIA's labels are absent until a node's driver has loaded, and go when it is unloaded. Such a node is
    taken to be of the one kind, among those with its pool and machine type, that fits what it still says."""
    nodes = [each for each in nodes if each.hardware.declared != 0]
    kinds: dict[tuple[str | None, str | None], dict[Hardware, int]] = defaultdict(dict)
    for node in filter(_shows_accelerators, nodes):
        known = kinds[node.hardware.pool, node.hardware.machine_type]
        known[node.hardware] = max(known.get(node.hardware, 0), _how_well_described(node))
    for node in nodes:
        own = node.hardware
        others, in_pool = kinds[own.pool, own.machine_type], bool(own.pool and own.machine_type)
        if not (_shows_accelerators(node) or (in_pool and others)):
            continue
        lacks_labels = not node.found and (own.product is None or own.declared is None)
        # Outside a pool, a working node that nothing has labelled may be any kind of machine.
        if (
            lacks_labels
            and len(others) <= _MOST_KINDS
            and (in_pool or node.is_labelled or not node.offer.usable)
        ):
            fitting = {kind: rank for kind, rank in others.items() if _fits(own, kind)}
            highest = max(fitting.values(), default=0)
            if len(best := [kind for kind, rank in fitting.items() if rank == highest]) == 1:
                own = best[0]
        yield node, own


def _how_well_described(node: Reading) -> int:
    return bool(node.found) + bool(node.hardware.product)


def _fits(own: Hardware, kind: Hardware) -> bool:
    """Whether all that `own` says is also true of `kind`."""
    said = (own.cpus or None, own.product, own.declared, *own.other_labels)
    theirs = (kind.cpus, kind.product, kind.declared, *kind.other_labels)
    return all(mine in (None, other) for mine, other in zip(said, theirs, strict=True))


def _shows_accelerators(node: Reading) -> bool:
    hardware = node.hardware
    return bool(
        node.offer.is_registered or node.is_labelled or node.found or hardware.product or hardware.declared
    )


def _expected(node: Reading, hardware: Hardware, *, most: int, found: int, peers_offer: bool) -> Expected:
    """`most` and `found` are the greatest capacity and the greatest count in a label, among its peers."""
    offer, declared, replicas = node.offer, hardware.declared, hardware.replicas
    is_sliced, most = hardware.is_sliced or offer.has_slices, max(most, offer.capacity)
    if offer.has_slices:
        units = max(most, declared or 0)
    elif declared is None:
        units = max(most, found * replicas)
    elif offer.capacity <= declared * replicas:
        units = declared * replicas
    else:
        # Its GPUs are divided, though perhaps no label says how. Each must give the same number of parts.
        units = max(most, offer.capacity + -offer.capacity % declared)
    accelerators = declared or (None if is_sliced else -(-units // replicas) or None)
    return Expected(
        product=hardware.product,
        model=_model(hardware.product),
        accelerators=accelerators,
        units=units,
        is_divided=is_sliced or units > (accelerators or 0),
        peers_offer=peers_offer,
    )


@lru_cache(maxsize=256)
def _model(product: str | None) -> str | None:
    name = platforms.NOT_OF_THE_MODEL.sub("", product or "")
    return model_of(platforms.MODEL_SPELLINGS.get(name, name))
