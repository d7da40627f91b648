"""`trainingclusters held`: the groups of pods that wait for a cluster, and what each of them lacks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from trainingclusters.api.cluster import Claim
from trainingclusters.api.kinds import EVERYWHERE
from trainingclusters.api.meta import Key
from trainingclusters.api.pod import Pod
from trainingclusters.cli.documents import DocumentWarning, FleetDocument
from trainingclusters.cli.flags import OutputFlags, SelectionFlags
from trainingclusters.cli.output.printing import print_document
from trainingclusters.cli.output.tables import table
from trainingclusters.cli.output.text import format_duration, line
from trainingclusters.cli.output.views import Block, Screen
from trainingclusters.controllers.workload.decide.fit import Lack, capacity, fit, most_that_fit
from trainingclusters.controllers.workload.decide.groups import Group, held_groups
from trainingclusters.model.base import Model, Time

if TYPE_CHECKING:
    from trainingclusters.cli.loading.clusters import ClusterObject, LoadedClusters
    from trainingclusters.kube.client import Kube


def held(selection: SelectionFlags, output: OutputFlags) -> None:
    """List the work that waits for a cluster, and what it lacks.

    With NAME or -l, only the work that may go to those clusters is listed.
    """
    from trainingclusters.cli.loading import stored

    async def load(kube: Kube) -> HeldList:
        namespace = EVERYWHERE if selection.all_namespaces else selection.namespace or kube.namespace
        only = None
        if selection.name or selection.selector:
            chosen = await stored.select_clusters(kube, selection)
            only = {each.meta.key for remote in chosen.remotes for each in remote.objects}
        pods = await stored.list_pods(kube, namespace)
        return build_held(
            await stored.select_clusters(kube, replace(selection, name=None, selector=None)), pods, only
        )

    document = stored.run_with_kube(selection.connection, load)
    print_document(document, partial(render, namespaces=selection.all_namespaces), output, names=names)


# The document.


class Option(Model):
    """One of the clusters that a group may go to, judged by its stored status."""

    name: str
    position: int | None = None
    """The group's place in this cluster's queue, from 1. It is absent if the group does not queue here."""
    free: int | None = None
    """The most accelerators that would fit now, after the claims that the caller can see."""
    reason: str
    message: str


class HeldGroup(Model):
    namespace: str
    kind: str
    name: str
    created: Time
    pods: tuple[str, ...]
    accelerators: int | None
    position: int | None
    """The best of its positions."""
    clusters: tuple[Option, ...]
    problem: str | None
    """What has to be mended, before the group can go anywhere."""


class HeldList(FleetDocument):
    kind: str = "HeldList"
    items: tuple[HeldGroup, ...]


@dataclass(slots=True)
class _Target:
    cluster: ClusterObject
    claims: Sequence[Claim]
    queues: dict[str | None, set[Key]]
    """By model, the groups so far that block younger ones. The objects of one remote cluster in a namespace
    share them."""
    free: int | None = field(init=False)

    def __post_init__(self) -> None:
        room = self.cluster.status.room or ()
        self.free = most_that_fit(room, self.claims) if any(each.free is not None for each in room) else None


def build_held(loaded: LoadedClusters, pods: Iterable[Pod], only: set[Key] | None = None) -> HeldList:
    groups = held_groups(pods)
    named = {(group.held[0].meta.namespace, name) for group in groups for name in group.clusters}
    targets: dict[Key, _Target] = {}
    for remote in loaded.remotes:
        queues: dict[str, dict[str | None, set[Key]]] = defaultdict(dict)
        for each in remote.objects:
            if each.meta.key in named and not each.meta.deleting:
                targets[each.meta.key] = _Target(
                    each, remote.claims_against(each), queues[each.meta.namespace]
                )
    items = [_held_group(group, targets) for group in groups]
    expired = sorted(key[1] for key, each in targets.items() if each.cluster.expired)
    warnings = [
        DocumentWarning(
            reason="Expired", message=f"No operator is updating {name}, so nothing is released to it."
        )
        for name in expired
    ]
    return HeldList(
        time=loaded.now,
        warnings=(*loaded.warnings, *warnings),
        items=tuple(
            item
            for item in items
            if only is None or any((item.namespace, c.name) in only for c in item.clusters)
        ),
    )


def _held_group(group: Group, targets: dict[Key, _Target]) -> HeldGroup:
    """Call this for the oldest group first, as it adds the group to the queues."""
    first, problem = group.held[0], group.problem
    found = {name: targets.get((first.meta.namespace, name)) for name in group.clusters}
    if not problem and found[group.clusters[0]] is None:
        problem = f"there is no TrainingCluster {group.clusters[0]} in this namespace"
    options = tuple(_option(name, target, None if problem else group) for name, target in found.items())
    return HeldGroup(
        namespace=first.meta.namespace,
        kind=first.group_name[0],
        name=first.group_name[1],
        created=first.meta.created,
        pods=tuple(each.meta.name for each in group.held),
        accelerators=first.request.accelerators,
        position=min((each.position for each in options if each.position), default=None),
        clusters=options,
        problem=problem,
    )


def _option(name: str, target: _Target | None, group: Group | None) -> Option:
    """`group` is None if it is held for bad input."""
    if target is None:
        return Option(name=name, reason="NotFound", message="no such TrainingCluster")
    option = partial(Option, name=name, free=target.free)
    if reason := target.cluster.why_not_ready:
        return option(reason=reason, message=reason)
    if group is None:
        return option(reason="BadInput", message="the group has a problem")
    waiting = partial(option, reason="Pending", message="nothing that shows here")
    if (wanted := group.accelerators) is None:
        return waiting()
    room, position = target.cluster.status.room, None
    if wanted <= capacity(room):
        queues = [target.queues.setdefault(each.model, set()) for each in room or ()]
        for queue in queues:
            queue.add(group.held[0].group)
        position = max(map(len, queues))
    lack = Lack.BEHIND if (position or 1) > 1 else fit(wanted, room, target.claims)
    if not isinstance(lack, Lack):
        return waiting(position=position)
    message = f"{target.free} of {wanted} are free" if lack is Lack.NO_ROOM else lack.words
    return option(position=position, reason=lack.value, message=message)


# The table.


def names(document: HeldList) -> Iterator[str]:
    return (f"pod/{name}" for each in document.items for name in each.pods)


def render(document: HeldList, screen: Screen, *, namespaces: bool) -> Iterator[Block]:
    if not document.items and screen.wraps:
        if not screen.rows_only:
            yield line("No pod is held.")
        return
    headers = ("NAMESPACE", "NAME", "PODS", "ACCELERATORS", "POSITION", "AGE", "CLUSTERS", "LACKING")
    rows = [
        (
            each.namespace,
            f"{each.kind.lower()}/{each.name}",
            str(len(each.pods)),
            str(each.accelerators or "-"),
            str(each.position or "-"),
            format_duration((document.time - each.created).total_seconds()),
            ",".join(option.name for option in each.clusters),
            (each.problem, "bad")
            if each.problem
            else "; ".join(f"{option.name}: {option.message}" for option in each.clusters),
        )
        for each in document.items
    ]
    skipped = 0 if namespaces else 1
    yield table(headers[skipped:], [row[skipped:] for row in rows], width=screen.limit)
