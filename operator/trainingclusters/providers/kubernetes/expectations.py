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
        most = max(each.offer.capacity for each in members)
        found = max(each.found for each in members)
        registered = any(each.offer.is_registered for each in members)
        for node in members:
            yield node, _expected(node, hardware, most=most, found=found, peers_offer=registered)


def _with_hardware(nodes: Sequence[Reading]) -> Iterator[tuple[Reading, Hardware]]:
    """A node that does not describe its accelerators, as when its driver has not loaded, is taken to have
    those of the other nodes with its pool and machine type."""
    described: dict[tuple[str | None, str | None], set[Hardware]] = defaultdict(set)
    nodes = [each for each in nodes if each.hardware.declared != 0]
    for node in filter(_shows_accelerators, nodes):
        if (own := node.hardware).pool and own.machine_type:
            described[own.pool, own.machine_type].add(own)
    for node in nodes:
        own = node.hardware
        others = described.get((own.pool, own.machine_type), set())
        named = {each for each in others if each.product} or others
        if own.product is None and len(named) == 1:
            yield node, next(iter(named))
        elif others or _shows_accelerators(node):
            yield node, own


def _shows_accelerators(node: Reading) -> bool:
    hardware = node.hardware
    return bool(
        node.offer.is_registered or node.is_labelled or node.found or hardware.product or hardware.declared
    )


def _expected(node: Reading, hardware: Hardware, *, most: int, found: int, peers_offer: bool) -> Expected:
    """`most` and `found` are the greatest capacity and the greatest count in a label, among its peers."""
    offer, declared, replicas = node.offer, hardware.declared, hardware.replicas
    is_sliced = hardware.is_sliced or offer.has_slices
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
