"""Counts GPUs in Slurm's strings for generic resources, such as `gpu:h100:8(S:0-1),shard:h100:64`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from trainingclusters.providers.accelerators import model_of

_ITEM = re.compile(r"([^,(]+)(?:\(([^()]*)\))?")
_COUNT = re.compile(r"([0-9]{1,9})([KM]?)")
_MIG_PROFILE = re.compile(r"[0-9]g\.[0-9]+gb", re.IGNORECASE)
_SHARES = ("shard", "mps")
# An administrator can name a feature anything, so only these names are taken for a GPU model.
_MODELS = re.compile(
    r"[PV]100S?|[AH](100|800)|G?H200|G?B[23]00|A(10G?|16|30|40|6000)|L(4|40S?)|T4|MI[0-9]{3}[AX]?"
)


class Gres(NamedTuple):
    """One generic resource. `suffix` is what follows it in brackets, such as `IDX:0-2`."""

    name: str
    type: str | None
    number: int
    suffix: str


def _items(text: str) -> Iterator[Gres]:
    """Parses a list of resources.

    A job's spellings work too: `gres/gpu:h100:8`, `gres:gpu:8`, `gres/gpu=8`.
    """
    for head, suffix in _ITEM.findall(text.replace(":(null)", "")):
        name, *rest = re.split("[:=]", re.sub("^gres[/:]", "", head.strip()))
        number = 1
        if rest and (count := _COUNT.fullmatch(rest[-1])):
            number, rest = int(count[1]) * {"": 1, "K": 2**10, "M": 2**20}[count[2]], rest[:-1]
        yield Gres(name, next((each for each in rest if each != "no_consume"), None), number, suffix)


@lru_cache(maxsize=256)
def gpus(text: str) -> tuple[tuple[str | None, int], ...]:
    """Counts whole GPUs by type. Shards, MPS shares and MIG instances are parts of a GPU, so do not count."""
    found: Counter[str | None] = Counter()
    for each in _items(text):
        if each.name == "gpu" and each.number and not _MIG_PROFILE.search(each.type or ""):
            found[each.type] += each.number
    return tuple(sorted(found.items(), key=lambda item: item[0] or ""))


def gpu_count(text: str) -> int:
    return sum(number for _, number in gpus(text))


def has_mig(text: str) -> bool:
    return _MIG_PROFILE.search(text) is not None


def gpus_in_use(gres_used: str, total: int) -> int | None:
    """Counts the GPUs in use, or returns None if Slurm does not say. A partly used GPU counts as in use."""
    items = list(_items(gres_used))
    if not any(each.name == "gpu" for each in items):
        return None
    shared = 0
    for each in (each for each in items if each.name in _SHARES and each.number):
        of_each_gpu = re.findall("([0-9]{1,9})/[0-9]+", each.suffix)
        shared += sum(int(used) > 0 for used in of_each_gpu) or each.number
    return min(total, gpu_count(gres_used) + shared)


def model_in(features: Iterable[str]) -> str | None:
    """The GPU model that a node's features name, if they name exactly one."""
    named = (model_of(re.sub("^gpu[-_:=]", "", each, flags=re.IGNORECASE)) for each in features)
    models = {each for each in named if each and _MODELS.fullmatch(each.partition("-")[0])}
    # Of the features A100 and A100-80GB, keep the more exact.
    models -= {each.partition("-")[0] for each in models if "-" in each}
    return models.pop() if len(models) == 1 else None
