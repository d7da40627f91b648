"""The interface that every provider implements. A failed read raises `ProviderError`, and nothing else.

A provider's module, which its `ProviderInfo` names, has a function `create` that returns a `Provider`. That
makes one `Reader` for each location of a source. A poll calls `Reader.list`, and then `Reader.read` for each
wanted cluster that the listing does not hold in full.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib import import_module
from typing import Protocol

from trainingclusters.api.source import SourceSpec
from trainingclusters.kube.flags import ConnectionFlags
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
"""Snapshots by cluster ID."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    """One line of a usage chart."""

    name: str
    unit: str | None
    """The unit of the values, or None if the provider does not say."""
    points: Sequence[tuple[datetime | None, float]]
    """Times and values, oldest first. A time is None if the provider's reply has none that we can read."""


class Reader(ABC):
    """Reads one location of one source with one credential. Calls may overlap."""

    info: ProviderInfo

    @abstractmethod
    async def identity(self) -> str:
        """Says whose credential this is, for people to read. It never holds a secret."""

    @abstractmethod
    async def list(self) -> Listing:
        """Lists the location's clusters.

        A page that has not changed since the last call is not parsed again.
        """

    @abstractmethod
    async def read(self, cluster_id: str) -> Packed[Snapshot] | None:
        """Reads one whole cluster, building on the latest listing if that has it.

        Returns None only if the provider answers a direct get by saying that there is no such cluster.
        """

    async def detail(self, detail: Detail, clusters: Snapshots) -> Mapping[str, Packed[DetailData]]:
        """Reads one detail for all of `clusters`, and returns it by cluster ID."""
        if detail not in self.info.details:
            default = f"{self.info.vendor} does not offer {detail}. Remove it from spec.details."
            raise NotOffered(self.info.not_offered.get(detail, default))
        return await self._detail(detail, clusters)

    async def _detail(self, detail: Detail, clusters: Snapshots) -> Mapping[str, Packed[DetailData]]:
        """Implements `detail` for those in `info.details`, sharing requests between the clusters.

        If a part cannot be read, it either raises or lists that part in `DetailData.unavailable`.
        """
        raise NotImplementedError

    async def vm_events(self, zone: str) -> Sequence[VmEvent]:
        """Lists the events that took down a zone's VMs, as far back as the provider keeps them."""
        return ()

    async def usage(
        self, cluster_id: str, *, window: timedelta, node: str | None, until: datetime | None = None
    ) -> Sequence[Series]:
        """Reads the usage of one node or of the whole cluster. The window ends at `until`, by default now."""
        raise NotOffered(f"{self.info.vendor} does not offer usage charts.")


class Provider(Protocol):
    def reader(self, *, spec: SourceSpec, location: str, secret: Secret | None) -> Reader:
        """Makes a reader. This checks the credential's form, and sends nothing.

        Without a `secret`, the reader uses the process's ambient identity.
        """

    def secret_from(self, key_file: bytes | None) -> Secret | None:
        """Converts the content of a `--key-file` to the data of the equivalent Secret."""


def load(name: str, *, endpoints: Mapping[str, str], http: Http) -> Provider:
    """Imports a provider's module, which is slow and so left until it is needed, and creates the provider."""
    info = PROVIDERS[name]
    endpoint = endpoints[info.endpoint.name] if info.endpoint else None
    provider: Provider = import_module(info.module).create(endpoint, http)
    return provider


def direct_reader(spec: SourceSpec, *, http: Http, connection: ConnectionFlags) -> Reader:
    """Makes the reader for a provider's `direct_flag`, such as `--slurm`. Its value is `spec.endpoint`."""
    reader: Reader = import_module(spec.info.module).direct_reader(spec, http, connection)
    return reader


def local_reader(spec: SourceSpec, *, http: Http, connection: ConnectionFlags) -> Reader:
    """Makes the reader for `endpoint: local`, which is the Kubernetes cluster that `connection` leads to."""
    reader: Reader = import_module(spec.info.module).local_reader(spec, http, connection)
    return reader
