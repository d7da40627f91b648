import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.simulator import Simulator
from trainingclusters.api.source import SourceSpec
from trainingclusters.providers.google.director import DirectorReader
from trainingclusters.providers.google.reader import GoogleProvider
from trainingclusters.providers.google.vertex import VertexReader
from trainingclusters.providers.http import Http
from trainingclusters.sandbox.simulator.world import PROJECT, REGION

READERS = {"Vertex": VertexReader, "ClusterDirector": DirectorReader}


class Clock:
    def __init__(self):
        self.now = datetime(2026, 3, 1, 12, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **span):
        self.now += timedelta(**span)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def sim(clock):
    with Simulator(clock=clock) as simulator:
        yield simulator
    assert not simulator.traffic.mutations


@pytest.fixture
def key(sim):
    return sim.access.google_key()


@pytest.fixture(params=list(READERS))
def provider(request):
    return request.param


@pytest.fixture
async def connect(sim, key, clock):
    """Makes readers that share a provider, as those of one operator do."""
    http = Http(requests_per_second=10_000)
    providers = {
        name: GoogleProvider(kind, sim.google_endpoint, http, clock) for name, kind in READERS.items()
    }

    def reader(provider="Vertex", *, key=key, location=REGION, project=PROJECT, **spec):
        return providers[provider].reader(
            spec=SourceSpec(provider=provider, project=project, locations=(location,), **spec),
            location=location,
            secret=key and {"key.json": json.dumps(key).encode()},
        )

    yield reader
    await http.aclose()
