"""Runs the operator's poller a single time, for a command that reads a provider without Kubernetes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

from trainingclusters.api.meta import Source
from trainingclusters.polling.poller import Poller
from trainingclusters.polling.state import ExistedSince
from trainingclusters.providers.protocol import Reader


async def poll_once(source: Source, location: str, reader: Reader, *, wants: Callable[[str], bool]) -> Poller:
    """Lists a location, and reads each cluster whose ID the caller `wants`, with its details."""
    # Without discovery, the poller reads only the clusters that its listener names.
    spec = source.spec.replace(discovery=source.spec.discovery.replace(enabled=False), node_objects=False)
    caller = _Caller(reader, wants)
    poller = Poller(source=replace(source, spec=spec), location=location, credentials=caller, listener=caller)
    await poller.poll_once()
    return poller


@dataclass(frozen=True)
class _Caller:
    """Stands in for the operator, as the poller's `Readers` and its `PollListener`."""

    only_reader: Reader
    wants: Callable[[str], bool]

    async def reader(self, location: str, *, since: datetime) -> Reader:
        return self.only_reader

    def existed_since(self, poller: Poller) -> ExistedSince:
        """The poller reads each cluster that this names. None says that no object has seen it."""
        return dict.fromkeys(filter(self.wants, poller.list_state.discoverable()))

    def observation_changed(self, poller: Poller, cluster_id: str) -> None:
        pass

    def polled(self, poller: Poller) -> None:
        pass
