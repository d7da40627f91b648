"""The demo's simulated clusters, and the scripted changes to them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.controlplane import ControlPlane
from trainingclusters.sandbox.demo import own_nodes
from trainingclusters.sandbox.manifests import Document
from trainingclusters.sandbox.simulator.model import Plan, Pool, SlurmState, Workload
from trainingclusters.sandbox.simulator.server import Simulator
from trainingclusters.sandbox.slurm.cluster import Slurm

REGION = "us-east5"
LLM, TPU, VLM = f"vertex-{REGION}-llm", f"vertex-{REGION}-tpu", f"director-{REGION}-vlm"
TIR_ID = "42"
TIR = f"tir-delhi-{TIR_ID}"
GATE = "llm-all-nodes"
LAB, KUBE = "lab", "kube"
JOB, SECOND_JOB = "pretrain", "sweep"


@dataclass(frozen=True)
class Step:
    """A change just made. `rows` maps object names to the words that kubectl's table must then show."""

    caption: str
    rows: Mapping[str, str]
    job: str = JOB
    event: str | None = None
    """Text that an event of that Job must then contain."""

    def is_visible_in(self, table: str) -> bool:
        # Only the columns before SYNCED count, because its True would be taken for that of READY.
        end = table.index("SYNCED") if "SYNCED" in table else None
        rows = {words[0]: set(words) for line in table.splitlines() if (words := line[:end].split())}
        return all(set(words.split()) <= rows.get(name, set()) for name, words in self.rows.items())


def sources() -> list[Document]:
    # These are seconds where a real source has minutes, so that the story is short.
    timing: Document = {"interval": "1s", "staleAfter": "4s", "detailsInterval": "30s", "nodeObjects": True}
    google: Document = {"locations": [REGION], "details": ["Instances", "Health", "Usage", "Audit"], **timing}
    # Only the Health detail shows a drain on Vertex, so the drain step waits for this interval.
    vertex = google | {"detailsInterval": "5s"}
    return [
        manifests.source("vertex", "Vertex", secretRef={"name": "google"}, **vertex),
        manifests.source("director", "ClusterDirector", secretRef={"name": "google"}, **google),
        manifests.source("tir", "TIR", details=["Workloads"], tir={"serviceTypes": ["notebook"]}, **timing),
    ]


def story(sim: Simulator, plane: ControlPlane, slurm: Slurm | None) -> Iterator[Step]:
    """Yield the steps in order. Each change is made just before its step is yielded."""
    apply = plane.apply
    llm = sim.add_cluster("Vertex", "llm", location=REGION, nodes=16, phase="creating")
    llm.audit("create")
    _add_tpu_cluster(sim)
    _add_tir_cluster(sim)
    vlm = sim.add_cluster(
        "ClusterDirector", "vlm", location=REGION, pools=[Pool("a4", 24, consumption="Reservation")]
    )
    vlm.audit("create")
    vlm.set_node(
        [each for each in range(16) if each != 11], slurm=SlurmState("allocated", ("ALLOCATED", "CLOUD"))
    )
    vlm.set_usage(range(16, 24), gpu_percent=0)
    vlm.suspect_node(5)
    vlm.fail_node(11)
    vlm.schedule_maintenance(range(16, 20), in_hours=18)

    apply(*sources(), manifests.cluster(GATE, "vertex", "llm", location=REGION, minReadyNodes="100%"))
    yield Step(
        f"Four clusters are discovered. {GATE} is a gate on all of llm.",
        {LLM: "Creating False", GATE: "False", TPU: "True 8/8", VLM: "True 23/24", TIR: "True 4/4"},
    )

    llm.set_phase("running")
    yield Step("llm comes up.", {LLM: "Running True 16/16", GATE: "True"})

    llm.fail_node(3)
    llm.add_vm_operation(3, "hostError")
    yield Step(f"A node fails. llm is still Ready; {GATE} is not.", {LLM: "True 15/16", GATE: "False 15/16"})

    llm.replace_node(3)
    yield Step("The node is replaced.", {LLM: "True 16/16", GATE: "True 16/16"})

    llm.drain_node([6, 7])
    yield Step(
        "Slurm drains two nodes that Vertex still calls running. The gate closes.",
        {LLM: "Running True 14/16", GATE: "Running False 14/16"},
    )

    vlm.set_phase("updating")
    vlm.audit("update")
    apply(manifests.job(JOB, GATE, VLM, accelerators=32))
    yield Step(
        f"An update runs on vlm. Job {JOB} wants 32 GPUs on {GATE} or else vlm, so it waits.",
        {VLM: "Updating False"},
        event="Updating",
    )

    vlm.set_phase("running")
    yield Step(
        "The update ends, and the Job starts on its fallback.", {VLM: "Running True"}, event="Released"
    )

    apply(manifests.job(SECOND_JOB, VLM, accelerators=96))
    yield Step(
        f"Job {SECOND_JOB} wants 96 GPUs on vlm. That is Ready but busy, so the Job waits for room.",
        {VLM: "Running True"},
        job=SECOND_JOB,
        event="too few are free",
    )

    llm.recover_node([6, 7])
    yield Step("The drained nodes are resumed, and the gate opens.", {LLM: "True 16/16", GATE: "True 16/16"})

    with sim.outage("Vertex"):
        yield Step(
            "Vertex AI goes away. Its clusters are kept, and turn Unknown once stale.",
            {LLM: "Running Unknown 16/16", GATE: "Unknown", TPU: "Unknown", VLM: "True", TIR: "True"},
        )
    yield Step("Vertex AI returns.", dict.fromkeys([LLM, GATE, TPU, VLM, TIR], "Running True"))
    yield from _on_kubernetes(plane)
    if slurm:
        yield from _on_slurm(slurm, apply)


def _on_kubernetes(plane: ControlPlane) -> Iterator[Step]:
    own_nodes.create(plane)
    own_nodes.change(plane, "h200-3", "fail")
    spec: Document = {"interval": "1s", "staleAfter": "6s", "details": ["Workloads"], "nodeObjects": True}
    desired = {own_nodes.POOL: len(own_nodes.NAMES)}
    plane.apply(
        manifests.source(KUBE, "Kubernetes", endpoint="local", secretRef=None, desiredNodes=desired, **spec)
    )
    yield Step(
        f"{KUBE} is this API server's own Nodes. All are Ready, but one has only 7 GPUs.", {KUBE: "True 7/8"}
    )


def _on_slurm(slurm: Slurm, apply: Callable[..., None]) -> Iterator[Step]:
    slurm.run("sbatch --job-name=finetune --gres=gpu:3 --output=/dev/null --wrap='sleep 86400'")
    spec: Document = {
        "interval": "1s",
        "staleAfter": "6s",
        "detailsInterval": "5s",
        "details": ["Workloads"],
        "nodeObjects": True,
    }
    apply(
        manifests.source(LAB, "Slurm", endpoint=slurm.url, **spec),
        manifests.cluster("lab-train", LAB, partition="train", minReadyNodes="100%"),
    )
    yield Step(
        f"{LAB} is a real Slurm on this machine. lab-train needs all of its partition train.",
        {LAB: "True 6/6", "lab-train": "True"},
    )

    slurm.run("scontrol update nodename=h100-2 state=drain reason='ECC errors on GPU 3'")
    yield Step("scontrol drains one of its nodes.", {LAB: "True 5/6", "lab-train": "False"})


def _add_tpu_cluster(sim: Simulator) -> None:
    pool = Pool("v6e", 8, "ct6e-standard-4t", consumption="FlexStart")
    tpu = sim.add_cluster("Vertex", "tpu", location=REGION, pools=[pool])
    tpu.audit("create")
    tpu.set_usage(range(4, 8), tpu_percent=30)


def _add_tir_cluster(sim: Simulator) -> None:
    tir = sim.add_cluster(
        "TIR",
        TIR_ID,
        display_name="finetune (invented data)",
        plan=Plan(committed_days=30),
        workloads=(Workload("sft", nodes=2, gpus=16), Workload("scratch", service_type="notebook")),
    )
    tir.set_node([0, 1], allocated_gpus=8)
