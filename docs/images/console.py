"""Takes the screenshots of the console, with a real operator and simulated providers: make screenshots"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import chromium
from trainingclusters.api import crds
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.console import ConsoleProcess
from trainingclusters.sandbox.controlplane import ControlPlane
from trainingclusters.sandbox.operator import OperatorProcess, confined_env
from trainingclusters.sandbox.simulator.model import Pool, SlurmState
from trainingclusters.sandbox.simulator.server import Simulator

BUSY = SlurmState("allocated", ("ALLOCATED", "CLOUD"))
IDLE = SlurmState("idle", ("IDLE", "CLOUD"), accepting=True)
EAST, EUROPE = "us-east5", "europe-west4"


def add_clusters(sim: Simulator) -> None:
    pool = Pool("a4", 384, consumption="Reservation", nodes_per_subblock=8, subblocks_per_block=4)
    llm = sim.add_cluster("Vertex", "llm", location=EAST, pools=[pool])
    llm.set_node(range(352), slurm=BUSY)
    llm.set_usage(range(352, 384), gpu_percent=0)
    llm.set_node(range(352, 384), slurm=IDLE)
    llm.set_node([43, 45, 113, 262], slurm=None)
    llm.fail_node(43)
    llm.fail_node(45, "NVLink is down on GPU 6")
    llm.drain_node(262, "ECC errors on GPU 3")
    llm.suspect_node(150)
    llm.set_node(113, state="preparing")
    llm.schedule_maintenance(range(192, 224), in_hours=18)

    evals = sim.add_cluster("Vertex", "evals", location=EUROPE, nodes=16, machine_type="a3-highgpu-8g")
    evals.fail_node(range(8, 14), "The host lost power")
    evals.set_usage(gpu_percent=41)

    sim.add_cluster("Vertex", "tpu", location=EAST, pools=[Pool("v6e", 64, "ct6e-standard-4t")])
    vlm = sim.add_cluster("ClusterDirector", "vlm", location=EAST, pools=[Pool("a4", 48)])
    vlm.set_node(range(40), slurm=BUSY)
    vlm.set_usage(range(40, 48), gpu_percent=0)
    speech = sim.add_cluster(
        "ClusterDirector", "speech", location=EUROPE, pools=[Pool("a3", 32, "a3-highgpu-8g")]
    )
    speech.set_node(range(32), slurm=BUSY)
    speech.schedule_maintenance(range(8), in_hours=100)
    sim.add_cluster("TIR", "42", nodes=8).set_node(range(5), allocated_gpus=8)


@contextmanager
def mirrored_fleet() -> Iterator[tuple[ControlPlane, Simulator]]:
    with (
        tempfile.TemporaryDirectory() as directory,
        ControlPlane(Path(directory), controllers=False) as plane,
        Simulator() as sim,
    ):
        add_clusters(sim)
        google = {
            "locations": [EAST, EUROPE],
            "details": ["Instances", "Health", "Usage"],
            "secretRef": {"name": "google"},
        }
        plane.install_crds(crds.definitions())
        plane.apply(
            manifests.secret("google", sim.access.google_key()),
            manifests.secret("tir", sim.access.tir_key()),
            manifests.source("research", "Vertex", **google),
            manifests.source("product", "ClusterDirector", **google),
            manifests.source("tir", "TIR"),
        )
        with OperatorProcess(plane, sim, "--max-requests-per-second=100", "--release-jobs"):
            yield plane, sim


def main() -> None:
    with (
        mirrored_fleet() as (plane, sim),
        ConsoleProcess(env=confined_env(plane, sim), directory=plane.directory) as console,
        chromium() as browser,
    ):
        page = browser.new_page(viewport={"width": 1280, "height": 590}, device_scale_factor=2)
        page.goto(console.url)
        expect(page.get_by_text("%")).to_have_count(5, timeout=60_000)  # Usage is the last detail to be read.
        page.screenshot(path=Path(__file__).with_name("fleet.png"))
        page.set_viewport_size({"width": 1440, "height": 700})
        page.goto(f"{console.url}clusters/default/research-{EAST}-llm/topology")
        page.screenshot(path=Path(__file__).with_name("topology.png"))


if __name__ == "__main__":
    main()
