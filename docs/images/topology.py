"""Makes topology.svg from the plugin's real output, against the sandbox: python docs/images/topology.py"""

import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from trainingclusters.api import crds
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.controlplane import ControlPlane
from trainingclusters.sandbox.operator import OperatorProcess, confined_env
from trainingclusters.sandbox.simulator.model import Pool
from trainingclusters.sandbox.simulator.server import Simulator

COLUMNS = 100
COMMAND = ["kubectl", "trainingclusters", "topology", "research-us-central1-llm"]
COLOURS = ["1c2128", "d1342f", "3fb950", "e3b341", "316dca", "b083f0", "39c5cf", "ffffff"]
BRIGHT = ["8b949e", "ff7b72", "56d364", "f2cc60", "6cb6ff", "dcbdfb", "56d4dd", "ffffff"]
# Rich's own template fetches a font.
TEMPLATE = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img">
<title>The nodes of a simulated cluster by block and sub-block, coloured by health</title>
<style>
.{unique_id}-matrix {{
  font-family: "DejaVu Sans Mono", Menlo, Consolas, monospace; font-size: {char_height}px;
}}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>
"""


def capture(plane: ControlPlane, sim: Simulator) -> str:
    pool = Pool(nodes=192, nodes_per_subblock=8, subblocks_per_block=4)
    llm = sim.add_cluster("Vertex", "llm", pools=[pool])
    llm.fail_node(43)
    llm.fail_node(45, "NVLink is down on GPU 6")
    llm.suspect_node(150)
    llm.set_node(113, state="preparing")
    plane.install_crds(crds.definitions())
    plane.apply(
        manifests.secret("research", sim.access.google_key()),
        manifests.source("research", "Vertex", details=["Instances", "Health"]),
    )
    env = confined_env(plane, sim) | {"COLUMNS": str(COLUMNS), "FORCE_COLOR": "1", "TERM": "xterm"}
    env["PATH"] = sysconfig.get_path("scripts") + os.pathsep + env["PATH"]
    env.pop("NO_COLOR", None)
    with OperatorProcess(plane, sim):
        for _ in range(60):
            result = subprocess.run(COMMAND, env=env, capture_output=True, encoding="utf-8")
            if "suspect (1)" in result.stdout:  # The details can arrive after the first status.
                return result.stdout
            time.sleep(1)
    sys.exit(f"The cluster did not appear. {result.stderr}")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        ControlPlane(Path(directory), controllers=False) as plane,
        Simulator() as sim,
    ):
        output = capture(plane, sim)
    console = Console(record=True, width=COLUMNS)
    console.print(Text.assemble(("$ ", "bright_black"), " ".join(COMMAND)))
    console.print(Text.from_ansi(output.rstrip()))
    normal, bright = ([tuple(bytes.fromhex(each)) for each in group] for group in (COLOURS, BRIGHT))
    theme = TerminalTheme(normal[0], (230, 237, 243), normal, bright)
    svg = console.export_svg(title="", theme=theme, code_format=TEMPLATE, unique_id="t")
    Path(__file__).with_suffix(".svg").write_text(svg, "utf-8")


if __name__ == "__main__":
    main()
