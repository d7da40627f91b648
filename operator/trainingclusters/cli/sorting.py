"""`--sort-by`: a column of a command's table or, as in kubectl, the path of a field of its items."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

import typer

from trainingclusters.model.base import Model

M = TypeVar("M", bound=Model)
Item = Mapping[str, Any]


def _length(incident: Item) -> float:
    end = datetime.fromisoformat(incident["endTime"]) if "endTime" in incident else datetime.now(UTC)
    return (end - datetime.fromisoformat(incident["startTime"])).total_seconds()


def _place(node: Item) -> str | None:
    return next(filter(None, map(node.get("topology", {}).get, ("slice", "subblock", "block"))), None)


def _age(cluster: Item) -> float:
    read = cluster.get("lastSyncTime")
    return -datetime.fromisoformat(read).timestamp() if read else 0


def _fields(text: str) -> dict[str, str | Callable[[Item], object]]:
    """`COLUMN=path`, or only the column where the field has its name."""
    pairs = (each.partition("=") for each in text.split())
    return {column: path or column.lower() for column, _, path in pairs}


COLUMNS = {
    "fleet": _fields(
        "NAMESPACE NAME MODEL=models STATE NODES=nodes.ready ACCELERATORS=accelerators.ready"
        " IDLE=accelerators.idle USE=usePercent BAD=badNodes MAINTENANCE=nextMaintenance PROVIDER LOCATION"
        " ID=clusterId BAD-NODES=badNodeNames ACCEL=accelerators.ready MAINT=nextMaintenance"
    )
    | {"DATA": _age},
    "nodes": _fields(
        "NAMESPACE CLUSTER NAME POOL STATE HEALTH ZONE MACHINE-TYPE=machineType INTERNAL-IP=internalIP"
        " EXTERNAL-IP=externalIP PARTITION=partitions REASON=detail"
    )
    | {"PLACE": _place},
    "topology": _fields("SLICE BLOCK SUB-BLOCK=subblock POOL READY UNHEALTHY SUSPECT MAINTENANCE"),
    "history": _fields("NAMESPACE CLUSTER TIME ACTION ORIGIN ACTOR FROM=clientIP MESSAGE"),
    "incidents": _fields(
        "NAMESPACE START=startTime TYPE CLUSTER=clusterId NODE=nodeName HOST CAUSE OUTCOME DETAIL"
    )
    | {"LENGTH": _length},
    "report": _fields(
        "CLUSTER=clusterId OUTAGES OPEN LOST-HOURS=lostAcceleratorSeconds"
        " PLANNED-HOURS=plannedAcceleratorSeconds RECOVERY=medianRecoverySeconds UNOBSERVED=unobservedSeconds"
    ),
}


def natural(name: str | None) -> list[str | int]:
    """A sort key that puts node-2 before node-10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name or ""))]


def in_order(items: Iterable[M], key: str | None, *, of: str) -> tuple[M, ...]:
    """Ascending and stable, with absent values first. `of` names the command."""
    items = tuple(items)
    if not (key and items):
        return items
    columns = COLUMNS[of]
    field = columns.get(key.upper()) or re.sub(r"^\.?((metadata|spec|status)\.)?", "", key.strip("{}"))
    values = [field(item) if callable(field) else _at(item, field) for item in map(Model.to_wire, items)]
    if key.upper() not in columns and all(each is None for each in values):
        message = f"no item has a field {key!r}. The columns are {', '.join(columns)}"
        raise typer.BadParameter(message, param_hint="--sort-by")
    ranks = list(map(_rank, values))
    return tuple(items[at] for at in sorted(range(len(items)), key=ranks.__getitem__))


def _at(value: Any, path: str) -> object:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _rank(value: object) -> tuple[int, Any]:
    return (
        (0, 0)
        if value is None
        else (1, value)
        if isinstance(value, int | float)
        else (2, natural(str(value)))
    )
