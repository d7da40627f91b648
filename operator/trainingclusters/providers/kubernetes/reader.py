"""Reads the one cluster of a Kubernetes source."""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pydantic import ValidationError

from trainingclusters import clock
from trainingclusters.api.names import UNNAMED
from trainingclusters.api.source import SourceSpec
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.model.base import Packed, pack
from trainingclusters.model.endpoints import Address
from trainingclusters.model.facts import Detail, Pool, Remote
from trainingclusters.model.faults import Fault
from trainingclusters.model.observation import DetailData, ListedCluster, Listing, Snapshot
from trainingclusters.model.providers.kubernetes import KUBERNETES
from trainingclusters.providers.errors import (
    InvalidCredentials,
    InvalidResponse,
    NotFound,
    PermissionDenied,
    ProviderError,
    ProviderUnavailable,
)
from trainingclusters.providers.http import Http
from trainingclusters.providers.kubernetes import cluster, dra, nodes, platforms, pods, wire
from trainingclusters.providers.kubernetes.api import Api
from trainingclusters.providers.kubernetes.credentials import Kubeconfig, Token
from trainingclusters.providers.limits import MAX_ITEMS
from trainingclusters.providers.protocol import Provider, Reader, Secret, Snapshots

MAX_PODS = 200_000
"""Kubernetes supports 150,000. The same limit holds for ResourceClaims."""
PODS_SECONDS = 120
"""How long a poll waits for the pods. After that it goes on without free accelerators."""


class KubernetesReader(Reader):
    info = KUBERNETES

    def __init__(self, api: Api, spec: SourceSpec, name: str | None = None) -> None:
        self._api, self._spec = api, spec
        self._selector = ",".join(f"{key}={value}" for key, value in sorted(spec.match_labels.items()))
        name = name or _cluster_name(spec.endpoint or "", self._selector)
        self._remote = Remote(name=name, uid=name, labels=spec.match_labels or None)
        self._pools: Sequence[Pool] = ()
        self._uses_dra = False

    async def identity(self) -> str:
        return await self._api.identity()

    async def list(self) -> Listing:
        """Lists the one cluster. It is never absent, so no answer can get its object pruned."""
        entry = ListedCluster(labels=self._spec.match_labels, result=await self.read(UNNAMED))
        return Listing(entries={UNNAMED: entry})

    async def read(self, cluster_id: str) -> Packed[Snapshot]:
        slices, slices_fault = await self._slices()
        # A list without any node is read again, because it would get every TrainingNode deleted.
        readings = await self._nodes(slices) or await self._nodes(slices)
        # The pods come with each poll, and not only with the detail, so that held work sees what is free now.
        load = await self._load(slices) if Detail.WORKLOADS in self._spec.details else None
        try:
            found = cluster.snapshot(
                readings,
                remote=self._remote,
                desired=getattr(self._spec, "desired_nodes", None) or {},
                earlier_pools=self._pools,
                slices_fault=slices_fault,
                load=load,
                now=clock.now(),
            )
        except ValidationError:
            raise InvalidResponse("The API server lists two nodes of one name.") from None
        self._pools = found.pools
        return pack(found)

    async def _detail(self, detail: Detail, clusters: Snapshots) -> Mapping[str, Packed[DetailData]]:
        if UNNAMED not in clusters:
            return {}
        running, _ = await self._pods()
        names = {node.name for node in clusters[UNNAMED].unpack().nodes or ()}
        return {UNNAMED: pack(pods.workloads(running, names))}

    async def _nodes(self, slices: Sequence[dra.Slice]) -> Sequence[nodes.Reading]:
        devices = dra.devices_by_node(slices)
        return await self._api.items(
            wire.Node,
            lambda node: nodes.read(node, devices.get(node.metadata.name)),
            most=MAX_ITEMS,
            params={"labelSelector": self._selector} if self._selector else None,
        )

    async def _slices(self) -> tuple[Sequence[dra.Slice], Fault | None]:
        """The slices with GPUs, and the fault if the account may not list them."""
        params = {"fieldSelector": f"spec.driver={platforms.DRA_DRIVER}"}
        try:
            slices = await self._api.items(wire.ResourceSlice, dra.parse_slice, most=MAX_PODS, params=params)
        except (NotFound, PermissionDenied) as error:
            # Going on without them would turn the nodes that have them from ready to gone.
            if self._uses_dra:
                raise
            return (), None if isinstance(error, NotFound) else error.fault
        self._uses_dra = bool(slices)
        return slices, None

    async def _load(self, slices: Sequence[dra.Slice]) -> pods.Load | Fault:
        try:
            running, claims = await self._pods()
        except ProviderError as error:
            return error.fault
        return pods.load_of(running, dra.claimed_by_node(claims, slices))

    async def _pods(self) -> tuple[Sequence[pods.Pod], Sequence[dra.Claim]]:
        try:
            async with asyncio.timeout(PODS_SECONDS):
                claims = []
                if self._uses_dra:
                    claims = await self._api.items(wire.ResourceClaim, dra.parse_claim, most=MAX_PODS)
                claimed = Counter(each.pod for each in claims if each.pod for _ in each.devices)
                parse = partial(pods.parse, claimed=claimed, match_labels=self._spec.match_labels)
                return await self._api.items(wire.Pod, parse, most=MAX_PODS, params=pods.UNFINISHED), claims
        except TimeoutError:
            raise ProviderUnavailable(f"The pods could not be listed within {PODS_SECONDS} s.") from None


def _cluster_name(endpoint: str, selector: str) -> str:
    """A Kubernetes cluster has no name but its host. Each selection of its nodes counts as a cluster."""
    host = address.host if (address := Address.parse(endpoint)) else endpoint
    name = "/".join(filter(None, (host, selector))) or "kubernetes"
    return name if len(name) <= 200 else f"{name[:191]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Kubernetes:
    http: Http

    def secret_from(self, key_file: bytes | None) -> Secret:
        if key_file is None:
            raise InvalidCredentials(
                "Kubernetes needs the source's Secret in the files, or --key-file with a token."
                " To read it as yourself, use --kubernetes CONTEXT."
            )
        return {"token": key_file}

    def reader(self, *, spec: SourceSpec, location: str, secret: Secret | None) -> Reader:
        assert spec.endpoint is not None  # The spec's validator requires it for Kubernetes.
        return KubernetesReader(Api(self.http, Token(spec.endpoint, secret or {})), spec)


def create(endpoint: None, http: Http) -> Provider:
    return Kubernetes(http)


def local_reader(spec: SourceSpec, http: Http, connection: ConnectionFlags) -> Reader:
    return KubernetesReader(Api(http, Kubeconfig(connection)), spec)


def direct_reader(spec: SourceSpec, http: Http, connection: ConnectionFlags) -> Reader:
    """The cluster is named after its context. EKS's is an ARN, and GKE's has underscores."""
    context = spec.endpoint or ""
    name = re.sub("[^a-z0-9]+", "-", re.sub("^arn:.*/", "", context).lower()).strip("-")
    return KubernetesReader(Api(http, Kubeconfig(replace(connection, context=context))), spec, name)
