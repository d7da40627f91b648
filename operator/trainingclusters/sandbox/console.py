"""The console as a child process."""

import re
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile

from trainingclusters.sandbox.processes import Process

_URL = re.compile(r"^(http://\S+)\n", re.MULTILINE)


class ConsoleProcess(Process):
    """Runs `trainingclusters ui` with `flags`, and logs to a new file in `directory`."""

    def __init__(self, *flags: str, env: Mapping[str, str], directory: Path) -> None:
        with NamedTemporaryFile(dir=directory, prefix="console-", suffix=".log", delete=False) as log:
            command = [sys.executable, "-m", "trainingclusters", "ui", "--no-browser", *flags]
        super().__init__(command, log=Path(log.name), env=env)
        self.name = "The console"

    @cached_property
    def url(self) -> str:
        """Waits until the console has printed it."""
        self.wait_until(lambda: bool(_URL.search(self.log.read_text("utf-8"))))
        return str(_URL.findall(self.log.read_text("utf-8"))[0])
