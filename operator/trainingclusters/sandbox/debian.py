"""Unpacks Debian's packages into a directory, for the programs that conda-forge lacks. Nothing is installed.

The packages come from whichever Debian mirror the machine's apt uses. They bring their own C library, so the
machine may run another release.
"""

import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from trainingclusters.sandbox.processes import SandboxError
from trainingclusters.sandbox.tools import run_installer

SUITE = "trixie"
"""The Debian release that has Slurm 24.11."""
LIBRARIES = "usr/lib/x86_64-linux-gnu"
LOADER = f"{LIBRARIES}/ld-linux-x86-64.so.2"

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


class Unsupported(SandboxError):
    """This machine cannot run Debian's packages."""


def find_mirror(program: str) -> str:
    """Returns the URL of the mirror. `program` is named in the error if there is none."""
    if platform.machine() == "x86_64" and _KEYRING.exists() and shutil.which("apt-get"):
        command = ["apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI) $(RELEASE)"]
        listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        release = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
        if found := re.search(rf"^(\S+(?:/debian/|/debian\.list/?)) {re.escape(release)}$", listed, re.M):
            return found[1]
    raise Unsupported(f"The sandbox's {program} comes from Debian's packages, so it needs Debian on x86-64.")


def unpack(mirror: str, packages: Sequence[str], prefix: Path) -> None:
    """Unpacks the packages, and all that they depend on."""
    state, log = prefix / "apt", prefix / "install.log"
    for folder in ("lists/partial", "archives/partial", "none"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirror} {SUITE} main\n", "utf-8")
    options = {
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "none",
        "Debug::NoLocking": 1,
        "APT::Update::Error-Mode": "any",
    }
    apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in options.items())]
    run_installer([*apt, "update"], log=log)
    run_installer([*apt, "install", "--download-only", "--no-install-recommends", *packages], log=log)
    for package in sorted(state.glob("archives/*.deb")):
        run_installer(["dpkg-deb", "--extract", package, prefix], log=log)
    shutil.rmtree(state)
