"""One elector on a fake clock. tests/e2e/controllers/test_replicas.py runs several on a real API server."""

import asyncio
import re
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from tests.kube.leases import FakeLeaseServer
from trainingclusters import clock
from trainingclusters.kube.leaderelection import RENEW_DEADLINE, LeaderElector
from trainingclusters.kube.typed_client import TypedClient

pytestmark = pytest.mark.looptime


class Replica:
    def __init__(self):
        self.server, self.terms = FakeLeaseServer(), []
        self.elector = LeaderElector(TypedClient(self.server), namespace="default", name="lease")

    async def start(self):
        self._task = asyncio.create_task(self.elector.run(self._lead))
        await asyncio.sleep(5)

    async def stop(self):
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task

    async def _lead(self):
        self.terms.append(asyncio.current_task())
        await asyncio.Future()


@pytest.fixture
async def replica(monkeypatch):
    monkeypatch.setattr(clock, "monotonic", asyncio.get_running_loop().time)
    return Replica()


async def test_a_leader_stops_by_its_deadline_while_a_renewal_hangs(replica):
    await replica.start()
    assert replica.elector.leading()
    replica.server.hanging = True
    await asyncio.sleep(RENEW_DEADLINE)
    assert not replica.elector.leading()
    assert [term.cancelled() for term in replica.terms] == [True]
    await replica.stop()


async def test_times_have_six_decimals_even_on_a_whole_second(replica, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: datetime(2026, 1, 1, tzinfo=UTC))
    await replica.start()
    await replica.stop()
    spec = replica.server.lease["spec"]
    assert spec.keys() == {"acquireTime", "renewTime", "leaseDurationSeconds", "leaseTransitions"}
    for field in ("acquireTime", "renewTime"):
        assert re.fullmatch(r"2026-01-01T00:00:00\.\d{6}Z", spec[field])
