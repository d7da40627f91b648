"""Posts a group's events on its pods, and on their owners, where people look."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from trainingclusters.api.conditions import Event
from trainingclusters.api.kinds import POD, Resource
from trainingclusters.api.meta import Meta
from trainingclusters.api.pod import Pod
from trainingclusters.kube.writer import Writer

MAX_PODS = 16
"""An event goes to this many pods at most, so that a large group does not flood the API server."""


@dataclass(slots=True)
class Notice:
    """One event of a group, which each pod and owner gets once."""

    event: Event
    to_owners: bool = True
    _told: set[str] = field(default_factory=set)

    def post(self, writer: Writer, pods: Sequence[Pod]) -> None:
        for kind, meta in self._subjects(pods[:MAX_PODS]):
            if meta.uid not in self._told:
                self._told.add(meta.uid)
                writer.post(kind, meta, self.event)

    def _subjects(self, pods: Sequence[Pod]) -> Iterator[tuple[Resource, Meta]]:
        for pod in pods:
            yield POD, pod.meta
            for owner in pod.owners if self.to_owners else ():
                if owner.uid:
                    kind = Resource(name=owner.kind, api_version=owner.api_version)
                    yield kind, replace(pod.meta, name=owner.name, uid=owner.uid)
