import asyncio

from tests.controllers.rig import snapshot, source
from trainingclusters.model.base import pack
from trainingclusters.model.facts import Detail
from trainingclusters.model.observation import ListedCluster, Listing
from trainingclusters.polling.once import poll_once

IDS = [f"c{number}" for number in range(30)]


class SlowReader:
    """Each cluster takes a read of its own, and they end at different times."""

    def __init__(self):
        self.calls = []

    async def list(self):
        self.calls.append("list")
        return Listing(entries=dict.fromkeys(IDS, ListedCluster(labels={}, result=None)))

    async def read(self, cluster_id):
        self.calls.append(cluster_id)
        await asyncio.sleep(IDS.index(cluster_id) / 100)
        return pack(snapshot())

    async def detail(self, detail, clusters):
        self.calls.append((detail, *sorted(clusters)))
        return {}


async def test_each_wanted_cluster_is_read_once_and_each_detail_once_for_all_of_them():
    reader, wanted, tasks = SlowReader(), sorted(IDS[5:]), asyncio.all_tasks()
    poller = await poll_once(source(details=["Health"]), "us-central1", reader, wants=wanted.__contains__)
    first, *reads, last = reader.calls
    assert (first, sorted(reads), last) == ("list", wanted, (Detail.HEALTH, *wanted))
    assert sorted(poller.states) == wanted
    assert all(poller.observation(each).details[Detail.HEALTH].data for each in wanted)
    assert asyncio.all_tasks() == tasks
