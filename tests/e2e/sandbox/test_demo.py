import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from io import StringIO
from types import SimpleNamespace

import httpx
import psutil
import pytest
from rich.console import Console

from tests.e2e.site import eventually
from trainingclusters.sandbox.demo import display
from trainingclusters.sandbox.demo.controls import SOCKET_VARIABLE
from trainingclusters.sandbox.demo.story import GATE, LLM, TIR, TPU, VLM, Step
from trainingclusters.sandbox.processes import SandboxError
from trainingclusters.sandbox.simulator.server import Simulator


class Demo:
    def __init__(self, directory, *flags):
        # The space and the quote must survive the line that is pasted.
        self.temporary = directory / "it's temporary"
        self.temporary.mkdir()
        self._log = directory / "output"
        with self._log.open("w") as log:
            self.process = psutil.Popen(
                [sys.executable, "-m", "trainingclusters", "demo", *flags],
                env=os.environ | {"TMPDIR": str(self.temporary), "FORCE_COLOR": "", "COLUMNS": "80"},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, text):
        eventually(lambda: text in self.output or self.process.poll() is not None, timeout=280)
        assert text in self.output

    def shell(self, command):
        """What a command prints in a new shell, after the line that the demo offers."""
        line = re.search(r"^  (source .*)$", self.output, re.MULTILINE)[1]
        script = ["bash", "-euc", f"{line}; {command}"]
        done = subprocess.run(script, env={"PATH": os.defpath}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def status(self, name):
        return json.loads(self.shell(f"kubectl get tc {name} -o json"))["status"]

    def stop(self, number):
        children = self.process.children(recursive=True)
        # To the whole group, as a terminal sends it.
        os.killpg(self.process.pid, number)
        assert self.process.wait(60) == 128 + number, self.output
        assert children
        assert not [child for child in children if child.is_running()]
        assert not list(self.temporary.iterdir())
        assert "Traceback" not in self.output


@contextmanager
def running(directory, *flags):
    demo = Demo(directory, *flags)
    try:
        yield demo
    finally:
        if demo.process.poll() is None:
            demo.process.kill()


def play_with(demo, *, with_slurm):
    """Runs the actions that the demo offers, and looks for each one's effect in its console."""
    url = re.search(r"^  (http://\S+)$", demo.output, re.MULTILINE)[1]

    def shows(cluster, text):
        page = f"{url}clusters/default/{cluster}/topology"
        eventually(lambda: text in httpx.get(page, trust_env=False).text, explain=lambda: text)

    effects = [
        (LLM, "llm-gpu-2: unhealthy. GPU Xid 79"),
        (VLM, "vlm-a4-20: unhealthy"),
        (VLM, "vlm-a4-11: healthy"),
        (LLM, "no operator is updating it"),
        (LLM, 'badge sign good">Ready'),
    ]
    for command, effect in zip(display.ACTIONS, effects, strict=True):
        assert command in demo.output
        assert demo.shell(command)
        shows(*effect)
    for action, mark in [("fail", "unhealthy"), ("mend", "healthy"), ("drain", "unhealthy")] * with_slurm:
        assert demo.shell(f"trainingclusters demo {action} cpu-1")
        shows("lab", f"cpu-1: {mark}")
    for action, mark in [("mend", "healthy"), ("fail", "unhealthy")]:
        assert demo.shell(f"trainingclusters demo {action} h200-3")
        shows("kube", f"h200-3: {mark}")
    assert "It has: " in demo.shell("! trainingclusters demo fail nobody 2>&1")


def test_an_action_without_a_running_demo_says_what_to_do(tmp_path):
    command = [sys.executable, "-m", "trainingclusters", "demo", "stop-operator"]
    env = os.environ | {SOCKET_VARIABLE: str(tmp_path / "gone")}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr[:23]) == (1, "error: No demo answers.")


def test_the_story_plays_and_the_sandbox_stays_up_until_ctrl_c(tmp_path):
    with running(tmp_path) as demo:
        demo.wait_for("Ctrl-C stops")
        assert "Google and TIR are simulated" in demo.output
        with_slurm = "Slurm is real" in demo.output
        assert with_slurm or not os.environ.get("REQUIRE_SLURM")
        assert "\x1b" not in demo.output
        steps = re.split(r"^\d+\. .*$", demo.output, flags=re.MULTILINE)[1:]
        assert [step.count("$ kubectl get trainingclusters\nNAME") for step in steps] == [1] * (
            14 if with_slurm else 12
        )
        row = r"^%s +(\S+) +(\S+) +(\d+/\d+)"
        assert re.findall(row % LLM, demo.output, re.MULTILINE)[:5] == [
            ("Creating", "False", "0/16"),
            ("Running", "True", "16/16"),
            ("Running", "True", "15/16"),
            ("Running", "True", "16/16"),
            ("Running", "True", "14/16"),
        ]
        assert re.findall(row % GATE, steps[4], re.MULTILINE) == [("Running", "False", "14/16")]
        for step in steps[:10]:
            header, *rows = step.strip().split("\n\n")[0].splitlines()[1:]
            assert {"READY", "NODES"} <= set(header.split())
            assert len(rows) == 5
            assert max(map(len, [header, *rows])) <= 80

        assert "Held: Waiting" in steps[5]
        assert "Released" not in steps[5]
        assert f"Released to TrainingCluster {VLM}" in steps[6]
        assert "room for 32 accelerators" in " ".join(steps[6].split())
        gates = "{range .items[*]}{.metadata.labels.job-name}:{.spec.schedulingGates[*].name} {end}"
        assert demo.shell(f"kubectl get pods -o jsonpath='{gates}'").split() == [
            *("pretrain:", "sweep:trainingclusters.dev/ready")
        ]
        assert "32 of 96 are free" in " ".join(demo.shell("kubectl trainingclusters held").split())
        outages = r"^llm +B200 +[\d.]+% +\d\S* +3 +0 +0 +\d+s\s+\d+m\S*$"
        assert re.search(outages, steps[-1], re.MULTILINE), steps[-1]

        gpu, tpu, tir = map(demo.status, (VLM, TPU, TIR))
        assert [each["provider"] for each in (gpu, tpu, tir)] == ["ClusterDirector", "Vertex", "TIR"]
        assert (gpu["nodeCounts"]["suspect"], gpu["nodeCounts"]["unhealthy"]) == (1, 1)
        assert len({node.get("topology", {}).get("block") for node in gpu["nodesStatus"]} - {None}) == 3
        assert gpu["maintenance"]
        assert gpu["usage"]
        assert any("actor" in entry for entry in gpu["history"])
        assert len({node.get("topology", {}).get("slice") for node in tpu["nodesStatus"]} - {None}) == 2
        assert {workload["name"] for workload in tir["workloads"]} == {"sft", "scratch"}
        assert "invented" in tir["remote"]["displayName"]
        assert gpu["unavailable"] == tpu["unavailable"] == []
        assert {entry["reason"] for entry in tir["unavailable"]} == {"NotOffered"}

        if with_slurm:
            assert re.findall(row % "lab-train", steps[13], re.MULTILINE) == [("Running", "False", "5/6")]
            assert [each["name"] for each in demo.status("lab")["workloads"]] == ["finetune"]

        for command in display.SUGGESTIONS + display.SLURM_SUGGESTIONS * with_slurm:
            assert command in demo.output
            assert demo.shell(command)
        play_with(demo, with_slurm=with_slurm)
        demo.stop(signal.SIGINT)


@pytest.mark.parametrize(
    ("number", "after"),
    [(signal.SIGINT, "etcd.log"), (signal.SIGTERM, "kube-apiserver.log"), (signal.SIGHUP, "operator-*.log")],
)
def test_a_signal_during_the_start_leaves_nothing(tmp_path, number, after):
    with running(tmp_path, "--once") as demo:
        eventually(lambda: list(demo.temporary.glob(f"*/{after}")) and demo.process.children(), timeout=280)
        demo.stop(number)


def test_a_step_without_its_effect_fails(monkeypatch, tmp_path):
    monkeypatch.setattr(display, "STEP_TIMEOUT", 0)
    environment = SimpleNamespace(
        sim=Simulator(),
        plane=SimpleNamespace(apply=lambda *_: None, kubectl=lambda *_: SimpleNamespace(stdout="NAME\n")),
        operator=SimpleNamespace(running=True, tail=lambda: "its last words"),
        env_file=tmp_path,
        slurm=None,
        console=SimpleNamespace(url=""),
        operator_wanted=True,
    )
    with pytest.raises(SandboxError, match=r"(?s)had not taken effect.*its last words"):
        display.Display(Console(file=StringIO()), check_cancelled=lambda: None).play(environment)


@pytest.mark.parametrize(
    ("table", "shows"),
    [
        ("a True 4/4", True),
        ("a True 14/4", False),
        ("a False 4/4\nb True 4/4", False),
        ("", False),
        ("N READY   NODES SYNCED\na Unknown 4/4   True", False),
        ("N READY NODES SYNCED\na True  4/4   False", True),
    ],
)
def test_a_step_looks_for_whole_words_in_its_own_row(table, shows):
    assert Step("", {"a": "True 4/4"}).is_visible_in(table) is shows


def test_without_the_extra_one_line_says_how_to_get_it():
    program = "import sys; sys.modules['rattler'] = None; import trainingclusters.__main__"
    done = subprocess.run([sys.executable, "-c", program, "demo"], capture_output=True, text=True)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "pip install 'trainingclusters[sandbox]'" in line
