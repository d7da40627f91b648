"""What a provider must offer. Every method raises `ProviderError`, and nothing else, when a read fails."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib import import_module
from typing import Protocol

from trainingclusters.api.source import SourceSpec
from trainingclusters.model.base import Packed
from trainingclusters.model.facts import Detail
from trainingclusters.model.observation import DetailData, Listing, Snapshot
from trainingclusters.model.providers import PROVIDERS
from trainingclusters.model.providers.info import ProviderInfo
from trainingclusters.model.vm_events import VmEvent
from trainingclusters.providers.errors import NotOffered
from trainingclusters.providers.http import Http

Secret = Mapping[str, bytes]
Snapshots = Mapping[str, Packed[Snapshot]]
"""By cluster ID."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    name: str
    unit: str | None
    """None where the provider does not say."""
    points: Sequence[tuple[datetime | None, float]]
    """Oldest first. The time is None where the provider's reply has none that we can read."""


class Reader(ABC):
    """Reads one location of one source with one credential. Calls may overlap."""

    info: ProviderInfo

    @abstractmethod
    async def identity(self) -> str:
        """Whose credential this is, for people. Never a secret."""

    @abstractmethod
    async def list(self) -> Listing:
        """Every cluster. A page that has not changed since the last call is not parsed again."""

    @abstractmethod
    async def read(self, cluster_id: str) -> Packed[Snapshot] | None:
        """One whole cluster: it completes an entry of the latest listing, or else gets it directly.

        None only for the provider's own answer, to a direct get, that there is no such cluster.
        """

    async def detail(self, detail: Detail, clusters: Snapshots) -> Mapping[str, Packed[DetailData]]:
        if detail not in self.info.details:
            default = f"{self.info.vendor} does not offer {detail}. Remove it from spec.details."
            raise NotOffered(self.info.not_offered.get(detail, default))
        return await self._detail(detail, clusters)

    async def _detail(self, detail: Detail, clusters: Snapshots) -> Mapping[str, Packed[DetailData]]:
        """One of `info.details` for each cluster, in shared calls. What is missing is named or raised."""
        raise NotImplementedError

    async def vm_events(self, zone: str) -> Sequence[VmEvent]:
        """What has befallen the VMs of a zone, as far back as the provider remembers."""
        return ()

    async def usage(
        self, cluster_id: str, *, window: timedelta, node: str | None, until: datetime | None = None
    ) -> Sequence[Series]:
        """Of one node or of the whole cluster, in the window that ends at `until`, or else now."""
        raise NotOffered(f"{self.info.vendor} does not offer usage charts.")


class Provider(Protocol):
    def reader(self, *, spec: SourceSpec, location: str, secret: Secret | None) -> Reader:
        """Checks the credential's form, and sends nothing. None asks for the process's own identity."""

    def secret_from(self, key_file: bytes | None) -> Secret | None:
        """The file that a person passes with `--key-file`, as a Secret would hold it."""


def load(name: str, *, endpoints: Mapping[str, str], http: Http) -> Provider:
    info = PROVIDERS[name]
    endpoint = endpoints[info.endpoint.name] if info.endpoint else None
    provider: Provider = import_module(info.module).create(endpoint, http)
    return provider


def direct_reader(name: str, value: str) -> Reader:
    """For a value of the provider's `direct_flag`."""
    reader: Reader = import_module(PROVIDERS[name].module).direct_reader(value)
    return reader
