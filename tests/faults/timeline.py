"""What was true at the providers, and what their honest replies gave away. Times are Unix seconds."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple


class Place(NamedTuple):
    source: str
    cluster_id: str


@dataclass(frozen=True)
class Truth:
    """One version of a remote cluster. The cluster carries its revision, which rises with every change."""

    revision: int
    exists: bool = True
    phase: str = "running"
    desired: int = 0
    nodes: dict[str, bool] = field(default_factory=dict)  # whether each is ready
    drained: frozenset[str] = frozenset()  # those on which Slurm, as measured, would start no job
    up: frozenset[str] = frozenset()  # those that the provider has as running, whatever Slurm says
    vms: frozenset[str] = frozenset()  # those whose VM runs
    failed: frozenset[str] = frozenset()
    accepting: frozenset[str] = frozenset()  # those that were given a Slurm state in which a job would start


@dataclass(frozen=True)
class Read:
    """An honest reply. One about a cluster that does not exist is the not-found answer to a direct get."""

    time: float
    truth: Truth
    has_cluster: bool = True
    has_nodes: bool = True
    part: str = ""  # "vms" from Compute Engine, "slurm" from Monitoring, or "nodeless" where nodes were due


class Timeline:
    def __init__(self):
        self.now = {}
        self.stalls = []  # the start and end of each freeze of a replica or start of the API server
        self.upsets = []  # the start and end of each disruption in which a leader may lose its queue
        self.takeovers = []  # the start and end of each disruption that ends with another leader
        self.calm = (0, 0)  # the start and end of a time in which clusters changed, and nothing was faulty
        self._reads = defaultdict(list)
        self._changes = defaultdict(list)

    def change(self, place, time, truth):
        self.now[place] = truth
        self._changes[place].append((time, truth))

    def changes(self, place, since, until):
        """Each truth that held at some point between the two times, after the time at which it began."""
        changes = self._changes[place]
        first, last = (bisect_right(changes, each, key=lambda change: change[0]) for each in (since, until))
        return changes[max(0, first - 1) : last]

    def read(self, place, time, truth=None, **parts):
        self._reads[place].append(Read(time, truth or self.now[place], **parts))

    def reads(self, place, since, until):
        reads = self._reads[place]
        first = bisect_left(reads, since, key=lambda read: read.time)
        return [read for read in reads[first:] if read.time <= until]

    def save(self, path):
        with path.open("w") as file:
            file.writelines(f"{place} {read}\n" for place, reads in self._reads.items() for read in reads)
            file.writelines(
                f"{place} became {each}\n" for place, all_ in self._changes.items() for each in all_
            )
