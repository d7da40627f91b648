"""Says what a group of pods waits for, and how far its released pods bind the held ones."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from trainingclusters.api import names
from trainingclusters.api.meta import Key
from trainingclusters.api.pod import Pod


class Place(NamedTuple):
    """A group's place in the queue of a cluster. The oldest sorts first."""

    created: datetime
    first_pod: str
    group: Key
    accelerators: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Group:
    """A group of which some pods are held."""

    held: tuple[Pod, ...]
    """The held pods in the order of their release, which is the oldest first."""
    clusters: tuple[str, ...]
    """The clusters that they may go to, in order of preference. An earlier release leaves only its own."""
    accelerators: int | None
    """How many must be free. None if the pods do not say, or if they follow a released one."""
    follows: Pod | None = None
    """A released pod of the group that is pending or running."""
    problem: str | None = None
    """Why the pods cannot be released as they are written."""

    def led_by(self, uids: Collection[str]) -> "Group":
        """The same group with one of these pods first, as a claim was made in its name."""
        return replace(self, held=tuple(sorted(self.held, key=lambda each: each.meta.uid not in uids)))

    @property
    def place(self) -> Place | None:
        """None for a group that needs no room, and so does not queue."""
        first = self.held[0]
        if self.accelerators is None or self.problem:
            return None
        return Place(first.meta.created, first.meta.name, first.group, self.accelerators)


def _age(pod: Pod) -> tuple[datetime, str]:
    return pod.meta.created, pod.meta.name


def held_groups(pods: Iterable[Pod]) -> list[Group]:
    """The groups that have a held pod, the oldest first."""
    members: dict[Key, list[Pod]] = defaultdict(list)
    for pod in pods:
        members[pod.group].append(pod)
    return sorted(filter(None, map(group_of, members.values())), key=lambda each: _age(each.held[0]))


def group_of(pods: Collection[Pod]) -> Group | None:
    """Takes all the pods of one group. Returns None if none of them is held."""
    if not (held := tuple(sorted((each for each in pods if each.is_held), key=_age))):
        return None
    released = [each for each in pods if each.released_to]
    live = sorted((each for each in released if not each.has_ended), key=_age)
    request, problem = held[0].request, _problem([*held, *live])
    if live:
        its_own = (live[0].released_to or "",)
        return Group(held=held, clusters=its_own, accelerators=None, follows=live[0], problem=problem)
    clusters = request.clusters
    last = max(released, key=lambda p: (p.meta.created, p.phase == "Failed", p.meta.name), default=None)
    # A held pod either replaces the failed one, or was left behind by a release that was cut short.
    if last and (last.phase == "Failed" or last.meta.created >= held[0].meta.created):
        clusters = tuple(each for each in clusters if each == last.released_to) or clusters
    return Group(held=held, clusters=clusters, accelerators=request.accelerators, problem=problem)


def _problem(pods: list[Pod]) -> str | None:
    first = pods[0]
    for pod in pods:
        if pod.is_held and pod.request.problem:
            return pod.request.problem
    for pod in pods:
        if pod.request != first.request:
            same = pod.request.clusters == first.request.clusters
            field = names.ACCELERATORS_ANNOTATION if same else names.FALLBACKS_ANNOTATION
            return (
                f"the pods {first.meta.name} and {pod.meta.name} are of one group, and disagree in {field}."
                f" Give them the same value, or different values of the label {names.GROUP_LABEL}"
            )
    return None
