"""Maps Slurm's topology to blocks and sub-blocks.

In a tree topology, a node's leaf switch is its sub-block, and the switch above that is its block. In a block
topology, Slurm's block is the node's block.
"""

import re
from collections.abc import Sequence

from trainingclusters.model.facts import Placement
from trainingclusters.providers.slurm.hostlists import Expander


def from_node_field(text: str) -> Placement | None:
    """Parses a node's `topology` field, which Slurm has from 25.05 on.

    It holds `NAME:BLOCK` or `NAME:SWITCH:...:LEAF` for each topology, of which the first is used.
    """
    return _placement(text.partition(",")[0].split(":")[1:])


def from_scontrol(text: str, hostlists: Expander) -> dict[str, Placement | None]:
    """Parses the text of `scontrol show topology`, which has no JSON form, into placements by node name."""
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
