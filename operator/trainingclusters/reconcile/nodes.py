"""Joins a snapshot's nodes with the details, and chooses those that a status lists."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum
from typing import Any

from trainingclusters.api.base import to_second
from trainingclusters.api.facts import Health, Node, Placement
from trainingclusters.api.observation import DetailReading, Findings, NodeFindings, Reading, Snapshot
from trainingclusters.api.source import Detail, SourceSpec

MAX_LISTED = 1000
DETAILS_GRACE = timedelta(seconds=3)


def details_due(source: SourceSpec, reading: Reading) -> datetime | None:
    """Until when a first status waits for the details, so that it usually takes one write and not two."""
    if reading.first_seen and any(each not in reading.details for each in source.details):
        return reading.first_seen + DETAILS_GRACE
    return None


@dataclass(frozen=True, slots=True)
class Details:
    """The details that a source asks for, as far as they have been read."""

    wanted: Sequence[Detail]
    readings: Mapping[Detail, DetailReading]
    found: Mapping[Detail, Findings]

    @classmethod
    def open(cls, wanted: Sequence[Detail], readings: Mapping[Detail, DetailReading]) -> "Details":
        found = {
            detail: reading.findings.open()
            for detail, reading in readings.items()
            if reading.findings and detail in wanted
        }
        return cls(wanted, readings, found)

    def pending(self, detail: Detail) -> bool:
        return detail in self.wanted and detail not in self.readings

    def carried(self, detail: Detail) -> bool:
        """Whether the stored status is all that we have of it."""
        return detail in self.wanted and detail not in self.found

    def about(self, detail: Detail, name: str, instance_id: str | None) -> NodeFindings | None:
        findings = self.found[detail].nodes.get(name) if detail in self.found else None
        return findings if findings and _same_vm(findings.instance_id, instance_id) else None


def _same_vm(one: str | None, other: str | None) -> bool:
    return one is None or other is None or one == other


def enrich(node: Node, *, before: Node | None, snapshot: Snapshot, details: Details, now: datetime) -> Node:
    """`before` is the node as it is stored. It supplies what cannot be read at present."""
    changes: dict[str, Any] = {}
    instance = details.about(Detail.INSTANCES, node.name, node.instance_id)
    vm = node.instance_id or (instance.instance_id if instance else None)
    same = before if before and _same_vm(before.instance_id, vm) else None
    # The ID outlives a spell without a VM, or the replacement would go unnoticed.
    if (vm := vm or (before.instance_id if before else None)) != node.instance_id:
        changes["instance_id"] = vm

    if placed := same if details.carried(Detail.INSTANCES) else instance:
        changes["internal_ip"] = node.internal_ip or placed.internal_ip
        changes["external_ip"] = node.external_ip or placed.external_ip
        changes["topology"] = _merged(node.topology, placed.topology)
        changes["maintenance"] = placed.maintenance

    if used := same if details.carried(Detail.USAGE) else details.about(Detail.USAGE, node.name, vm):
        changes["usage"] = used.usage

    if snapshot.health_unseen and same and same.health == Health.UNHEALTHY:
        changes |= {"health": Health.UNHEALTHY, "detail": same.detail}
    elif node.health != Health.UNHEALTHY:
        if details.carried(Detail.HEALTH) and same and same.health == Health.SUSPECT:
            changes |= {"health": Health.SUSPECT, "detail": same.detail}
        elif (checked := details.about(Detail.HEALTH, node.name, vm)) and checked.suspicion:
            changes |= {"health": Health.SUSPECT, "detail": checked.suspicion}

    if node.last_transition_time is None and before:
        moved = (before.state, before.health) != (node.state, changes.get("health", node.health))
        if since := to_second(now) if moved else before.last_transition_time:
            changes["last_transition_time"] = since
    return node.but(**changes) if changes else node


def _merged(own: Placement | None, found: Placement | None) -> Placement | None:
    return found.but(**own.model_dump(exclude_none=True)) if own and found else own or found


class Rank(IntEnum):
    LOGIN = 0
    UNHEALTHY = 1
    UNREADY = 2
    SUSPECT = 3
    MAINTENANCE = 4
    PLAIN = 5


def rank(node: Node) -> Rank:
    if not node.computes:
        return Rank.LOGIN
    if not node.ready:
        return Rank.UNHEALTHY if node.health == Health.UNHEALTHY else Rank.UNREADY
    if node.health == Health.SUSPECT:
        return Rank.SUSPECT
    return Rank.MAINTENANCE if node.maintenance else Rank.PLAIN


def most_telling(nodes: Iterable[Node], limit: int) -> tuple[Node, ...]:
    """At most `limit` of the nodes, login nodes first and then by name."""
    kept = sorted(nodes, key=lambda node: (rank(node), node.name))[:limit]
    return tuple(sorted(kept, key=lambda node: (node.computes, node.name)))
