"""Slurm's programs, unpacked from Debian's packages into the cache. Nothing is installed on the machine.

conda-forge's Slurm is too old to have the REST API that the provider reads. The packages come from whichever
Debian mirror the machine's apt uses. They bring their own C library, so the machine may run another release.
"""

import platform
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

from trainingclusters.sandbox.processes import SandboxError
from trainingclusters.sandbox.tools import cached, run_installer

SUITE = "trixie"
"""The Debian release that has Slurm 24.11."""
LIBRARIES = "usr/lib/x86_64-linux-gnu"
PLUGINS = f"{LIBRARIES}/slurm-wlm"

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_PACKAGES = (
    *("slurmctld", "slurmd", "slurmrestd", "slurm-client", "slurm-wlm-jwt-plugin"),
    *("munge", "libnss-wrapper", "libuid-wrapper", "patchelf"),
)
_DAEMONS = ("munged", "slurmctld", "slurmd", "slurmstepd", "slurmrestd")
CLIENTS = ("scontrol", "sinfo", "squeue", "sbatch", "scancel")


class Unsupported(SandboxError):
    """This machine cannot run the sandbox's Slurm."""


def programs() -> Path:
    """The directory that holds the packages, with the programs in `bin`. The first call downloads them."""
    return cached("slurm", SUITE, partial(_install, _mirror()), expected_file="bin/slurmrestd")


def _mirror() -> str:
    if platform.machine() == "x86_64" and _KEYRING.exists() and shutil.which("apt-get"):
        command = ["apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI) $(RELEASE)"]
        listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        release = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
        if found := re.search(rf"^(\S+(?:/debian/|/debian\.list/?)) {re.escape(release)}$", listed, re.M):
            return found[1]
    raise Unsupported("The sandbox's Slurm comes from Debian's packages, so it needs Debian on x86-64.")


def _install(mirror: str, prefix: Path) -> None:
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
    run_installer([*apt, "install", "--download-only", "--no-install-recommends", *_PACKAGES], log=log)
    for package in sorted(state.glob("archives/*.deb")):
        run_installer(["dpkg-deb", "--extract", package, prefix], log=log)
    shutil.rmtree(state)
    _relink(prefix, log)


def _relink(prefix: Path, log: Path) -> None:
    """Points a copy of each program at the unpacked libraries.

    nss_wrapper gives the programs a host name and users of their own, so that they bind loopback whatever the
    machine is called. uid_wrapper lets root start slurmrestd. Both are linked in, because LD_PRELOAD would
    reach the jobs too.
    """
    loader, libraries = (
        prefix / LIBRARIES / "ld-linux-x86-64.so.2",
        f"{prefix / PLUGINS}:{prefix / LIBRARIES}",
    )
    patchelf: list[str | Path] = [loader, "--library-path", libraries, prefix / "usr/bin/patchelf"]
    (prefix / "bin").mkdir()
    for name in (*_DAEMONS, *CLIENTS):
        # Debian calls some of them NAME-wlm.
        original = next(path for each in (name, f"{name}-wlm") for path in prefix.glob(f"usr/*bin/{each}"))
        copy = shutil.copy(original, prefix / "bin" / name)
        wrappers = ["libnss_wrapper.so", *(["libuid_wrapper.so"] if name == "slurmrestd" else [])]
        run_installer([*patchelf, *(f for each in wrappers for f in ("--add-needed", each)), copy], log=log)
        run_installer(
            [*patchelf, "--set-interpreter", loader, "--force-rpath", "--set-rpath", libraries, copy], log=log
        )
