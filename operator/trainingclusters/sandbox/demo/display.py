"""The demo on the screen: a live table in a terminal, and one table for each step in a pipe."""

import re
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.live import Live
from rich.text import Text

from trainingclusters.sandbox.demo.actions import act
from trainingclusters.sandbox.demo.environment import Environment
from trainingclusters.sandbox.demo.story import TPU, VLM, Step, story
from trainingclusters.sandbox.processes import SandboxError

STEP_TIMEOUT = 60
STEP_PAUSE = 1.5  # seconds for the viewer to read a step
SUGGESTIONS = (
    "kubectl trainingclusters fleet",
    "kubectl trainingclusters nodes --health Unhealthy --health Suspect",
    "kubectl trainingclusters node vlm vlm-a4-11",
    "kubectl trainingclusters pick --accelerators 32 --model B200 --idle",
    "kubectl trainingclusters held",
    f"kubectl trainingclusters show {VLM}",
    f"kubectl trainingclusters topology {VLM} --by health",
    f"kubectl trainingclusters usage {TPU}",
    "kubectl trainingclusters history --since 1h",
    "kubectl trainingclusters incidents",
    'trainingclusters fleet -f "$DEMO/director.yaml" -f "$DEMO/tir.yaml" --key-file "$DEMO/tir.json"',
    "trainingclusters nodes --kubernetes sandbox",
    'trainingclusters check -f "$DEMO/vertex.yaml"',
)
SLURM_SUGGESTIONS = (
    "trainingclusters show --slurm scontrol",
    "scontrol update nodename=h100-2 state=resume && sinfo",
)
ACTIONS = (
    "trainingclusters demo fail llm-gpu-2",
    "trainingclusters demo drain vlm-a4-20",
    "trainingclusters demo mend vlm-a4-11",
    "trainingclusters demo stop-operator",
    "trainingclusters demo start-operator",
)

_COLOURS = {"True": "green", "False": "red", "Unknown": "yellow"}
# Dropped in this order when the table is too wide. Object names already hold the provider and location.
_OPTIONAL_COLUMNS = ("PROVIDER", "LOCATION", "AGE", "LAST-READ", "SYNCED", "ACCELERATORS", "STATE")


class Display:
    """Prints the demo. It often calls `check_cancelled`, which may raise to end the demo."""

    def __init__(self, console: Console, *, check_cancelled: Callable[[], None]) -> None:
        self._console = console
        self._check_cancelled = check_cancelled

    def introduce(self, *, why_no_slurm: str | None) -> None:
        self._console.print(
            "The API server, kubectl and the operator are real. Google and TIR are simulated."
        )
        self._console.print("TIR's replies are invented where its vendor documents none.")
        slurm = f"Slurm is left out. {why_no_slurm}" if why_no_slurm else "Slurm is real, with made-up GPUs."
        self._console.print(slurm)
        self._console.print("\nStarting etcd, kube-apiserver and the operator on loopback...", style="dim")

    def play(self, environment: Environment) -> None:
        self._print_shell_hint(environment)
        with self._live() as draw:
            steps = story(environment.sim, environment.plane, environment.slurm)
            for number, step in enumerate(steps, start=1):
                self._console.print(f"{number}. {step.caption}", style="bold")
                table = self._wait_for(step, environment, draw)
                if not self._console.is_interactive:
                    self._console.print(self._render(table).append("\n"))
                if step.event:
                    self._console.print(f"$ kubectl events --for job/{step.job}", style="dim")
                    self._console.print(_job_events(environment, step.job), soft_wrap=False)
                if self._console.is_interactive:
                    self._pause(STEP_PAUSE)
        self._console.print("The story is over. Each outage in it is on record:\n")
        self._console.print("$ kubectl trainingclusters report --since 1h", style="dim")
        self._console.print(self._report(environment), soft_wrap=False)

    def _report(self, environment: Environment) -> str:
        """Runs `report`, once the incident for the provider's outage has closed, a moment after Ready
        returns.
        """
        deadline = time.monotonic() + STEP_TIMEOUT
        open_gaps = (
            "get",
            "trainingincidents",
            "--field-selector=spec.type=Unobserved,spec.state=Open",
            "-o",
            "name",
        )
        while environment.plane.kubectl(*open_gaps).stdout and time.monotonic() < deadline:
            self._pause(0.3)
        return environment.plugin("report", "--since=1h")

    def watch(self, environment: Environment) -> None:
        self._print_shell_hint(environment)
        self._console.print("Then try:")
        for command in SUGGESTIONS + (SLURM_SUGGESTIONS if environment.slurm else ()):
            self._console.print(f"  {command}", style="cyan")
        self._console.print("Change something, and watch the console:")
        for command in ACTIONS:
            self._console.print(f"  {command}", style="cyan")
        self._console.print("\nCtrl-C stops the sandbox and removes its files.")
        with self._live() as draw:
            while True:
                if not environment.operator_wanted:
                    environment.plugin("expire")  # As the chart's CronJob would.
                draw(self._table(environment))
                for _ in range(20):
                    environment.controls.answer(partial(act, environment))
                    self._pause(0.1)

    def _print_shell_hint(self, environment: Environment) -> None:
        self._console.print("\nThe console is at:")
        self._console.print(f"  {environment.console.url}", style="cyan")
        self._console.print("To look for yourself, paste this into another terminal:")
        self._console.print(f"  source {shlex.quote(str(environment.env_file))}\n", style="cyan")

    def _wait_for(self, step: Step, environment: Environment, draw: Callable[[str], None]) -> str:
        deadline = time.monotonic() + STEP_TIMEOUT
        while True:
            draw(table := self._table(environment))
            if step.is_visible_in(table) and (
                not step.event or step.event in _job_events(environment, step.job)
            ):
                return table
            if time.monotonic() > deadline:
                raise SandboxError(
                    f"This step had not taken effect after {STEP_TIMEOUT} s. Expected {dict(step.rows)} in:\n"
                    f"{table}\nThe operator's log ends:\n{environment.operator.tail()}"
                )
            self._pause(0.3)

    def _table(self, environment: Environment) -> str:
        self._check_cancelled()
        if environment.operator_wanted and not environment.operator.running:
            raise SandboxError(f"The operator has stopped. Its log ends:\n{environment.operator.tail()}")
        return environment.plane.kubectl("get", "trainingclusters", "--request-timeout=20s").stdout

    def _pause(self, seconds: float) -> None:
        for _ in range(round(seconds * 10)):
            self._check_cancelled()
            time.sleep(0.1)

    @contextmanager
    def _live(self) -> Iterator[Callable[[str], None]]:
        """Gives a function that redraws the table, below whatever else is printed."""
        if not self._console.is_interactive:
            yield lambda _: None
            return
        with Live(console=self._console, auto_refresh=False) as live:
            yield lambda table: live.update(Text.assemble("\n", self._render(table), "\n"), refresh=True)

    def _render(self, table: str) -> Text:
        # Rows must fit: a wrapped one is hard to read, and the next redraw would not erase it.
        width = self._console.width
        text = Text.assemble(("$ kubectl get trainingclusters\n", "dim"), fit_to_width(table, width))
        for word, colour in _COLOURS.items():
            text.highlight_regex(rf"\b{word}\b", colour)
        return text


def _job_events(environment: Environment, job: str) -> str:
    """A Job's events, as one line of reason and message for each."""
    template = '{range .items[*]}{.reason}{": "}{.message}{"\\n"}{end}'
    return environment.plane.kubectl("events", f"--for=job/{job}", f"--output=jsonpath={template}").stdout


def fit_to_width(table: str, width: int) -> str:
    """Drop optional columns from kubectl's table until it fits in `width`, then truncate if need be."""
    lines = table.splitlines() or [""]
    spans = {match[0].strip(): match.start() for match in re.finditer(r"\S+ *", lines[0])}
    ends = dict(zip(spans, [*list(spans.values())[1:], None], strict=False))
    for dropped in range(len(_OPTIONAL_COLUMNS) + 1):
        kept = [name for name in spans if name not in _OPTIONAL_COLUMNS[:dropped]]
        rows = ["".join(line[spans[name] : ends[name]] for name in kept).rstrip() for line in lines]
        if max(map(len, rows)) <= width:
            break
    return "\n".join(row[:width] for row in rows)
