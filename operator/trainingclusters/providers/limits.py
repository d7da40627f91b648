"""Limits on the size of a provider's lists. The limits on a single reply are in `bodies`."""

from collections.abc import Iterable, Sized
from itertools import islice

from trainingclusters.model.facts import Workload
from trainingclusters.model.faults import Reason, Unavailable
from trainingclusters.model.observation import DetailData
from trainingclusters.providers.errors import InvalidResponse
from trainingclusters.providers.http import Reply

MAX_PAGES = 1000
MAX_LIST_BYTES = 256 * 2**20
# A cluster is parsed and evaluated in one step, which at this many nodes holds the event loop for a second.
MAX_ITEMS = 30_000
MAX_JOBS = 1000


def check_length(items: Sized, name: str) -> None:
    if len(items) > MAX_ITEMS:
        raise InvalidResponse(f"The provider's {name} has more than {MAX_ITEMS:,} items, which is the limit.")


def first_jobs(jobs: Iterable[Workload], *, order: str) -> DetailData:
    """The `Workloads` detail, for jobs of which the running ones come first and the rest are in `order`."""
    message = f"Only {MAX_JOBS:,} jobs are listed: the running ones first, and then {order}."
    too_many = Unavailable(detail="Workloads/Jobs", reason=Reason.TOO_LARGE, message=message)
    first = tuple(islice(jobs, MAX_JOBS + 1))
    return DetailData(workloads=first[:MAX_JOBS], unavailable=(too_many,) if len(first) > MAX_JOBS else ())


class ListSize:
    """Limits the total size of one list's pages, because what each parses to stays in memory."""

    def __init__(self) -> None:
        self._bytes = 0

    def add(self, reply: Reply) -> None:
        self._bytes += len(reply.body)
        if self._bytes > MAX_LIST_BYTES:
            raise InvalidResponse(
                f"{reply.request.answered} with more than"
                f" {MAX_LIST_BYTES // 2**20} MiB, which is the limit for all the pages of a list."
            )
