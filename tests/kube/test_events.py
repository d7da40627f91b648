import asyncio
from collections import Counter
from dataclasses import replace

import pytest

from tests.controllers.rig import meta
from trainingclusters import clock
from trainingclusters.api.conditions import Event
from trainingclusters.api.kinds import CLUSTER
from trainingclusters.kube import events

pytestmark = pytest.mark.looptime


class Api:
    def __init__(self):
        self.posted, self.dropped, self.hanging = [], 0, set()
        self.recorder = events.EventRecorder(self._send, self._drop)

    async def _send(self, path, body):
        if body["metadata"]["namespace"] in self.hanging:
            await asyncio.Future()
        self.posted.append(body)

    def _drop(self):
        self.dropped += 1

    async def record(self, about, reason, times=1):
        self.posted.clear()
        for _ in range(times):
            self.recorder.record(CLUSTER, about, Event(reason, "It happened."))
        await asyncio.sleep(0.5)
        return Counter(each["reason"] for each in self.posted)


@pytest.fixture
async def api(monkeypatch):
    monkeypatch.setattr(clock, "monotonic", asyncio.get_running_loop().time)
    api = Api()
    yield api
    api.recorder.close()


async def test_a_flapping_object_is_limited_says_so_once_and_still_reports_ready(api):
    assert await api.record(meta("a"), "NodeUnhealthy", 500) == {"NodeUnhealthy": 30, "EventsDropped": 1}
    assert "the limit is 30 at once, and then one every 20 s" in api.posted[-1]["message"]
    assert api.dropped == 470
    assert await api.record(meta("a"), "ReadyChanged") == {"ReadyChanged": 1}
    assert await api.record(meta("b"), "NodeUnhealthy") == {"NodeUnhealthy": 1}
    await asyncio.sleep(60)
    assert await api.record(meta("a"), "NodeUnhealthy", 500) == {"NodeUnhealthy": 3}


async def test_a_namespace_whose_events_hang_fills_only_its_own_queue(api, monkeypatch, caplog):
    monkeypatch.setattr(events, "MAX_WAITING", 10)
    api.hanging, api.recorder = {"ns"}, events.EventRecorder(api._send, api._drop)
    for number in range(100):
        await api.record(meta(f"c{number}"), "ReadyChanged")
    assert api.dropped == 100 - 10 - events.WORKERS
    assert "Events are being dropped in namespace ns: the limit is 10 waiting" in caplog.text
    assert await api.record(replace(meta("a"), namespace="quiet"), "ReadyChanged") == {"ReadyChanged": 1}
