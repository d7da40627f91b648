"""Where nodes sit. A leaf switch is a sub-block of the switch above it, and Slurm's block is a block."""

import re
from collections.abc import Sequence

from trainingclusters.model.facts import Placement
from trainingclusters.providers.slurm.hostlists import Expander


def from_node_field(text: str) -> Placement | None:
    """A node's `topology`, from Slurm 25.05 on: `NAME:BLOCK` or `NAME:SWITCH:...:LEAF`, for each topology."""
    return _placement(text.partition(",")[0].split(":")[1:])


def from_scontrol(text: str, hostlists: Expander) -> dict[str, Placement | None]:
    """By node name, from what `scontrol show topology` prints. It has no JSON form."""
    lines = [dict(re.findall(r"(\w+)=(\S+)", line)) for line in text.splitlines()]
    parents: dict[str, str] = {}
    for line in (each for each in lines if each.get("Level") == "1" and "SwitchName" in each):
        for leaf in hostlists.expand(line.get("Switches", "")):
            parents.setdefault(leaf, line["SwitchName"])
    placements: dict[str, Placement | None] = {}
    for line in lines:
        unit = line.get("BlockName") or (line.get("Level") == "0" and line.get("SwitchName"))
        if unit and line.get("Nodes", "(null)") != "(null)":
            placement = _placement([parents.get(unit, ""), unit])
            for name in hostlists.expand(line["Nodes"]):
                placements.setdefault(name, placement)
    return placements


def _placement(path: Sequence[str]) -> Placement | None:
    units = [each for each in path if each][-2:]
    return Placement(**dict(zip(("block", "subblock"), units, strict=False))) if units else None
