"""Slurm's programs, unpacked from Debian's packages into the cache. Nothing is installed on the machine.

conda-forge's Slurm is too old to have the REST API that the provider reads.
"""

import shutil
from functools import partial
from pathlib import Path

from trainingclusters.sandbox.debian import LIBRARIES, LOADER, SUITE, find_mirror, unpack
from trainingclusters.sandbox.tools import cached, run_installer

PLUGINS = f"{LIBRARIES}/slurm-wlm"

_PACKAGES = (
    *("slurmctld", "slurmd", "slurmrestd", "slurm-client", "slurm-wlm-jwt-plugin"),
    *("munge", "libnss-wrapper", "libuid-wrapper", "patchelf"),
)
_DAEMONS = ("munged", "slurmctld", "slurmd", "slurmstepd", "slurmrestd")
CLIENTS = ("scontrol", "sinfo", "squeue", "sbatch", "scancel")


def programs() -> Path:
    """The directory that holds the packages, with the programs in `bin`. The first call downloads them."""
    return cached("slurm", SUITE, partial(_install, find_mirror("Slurm")), expected_file="bin/slurmrestd")


def _install(mirror: str, prefix: Path) -> None:
    unpack(mirror, _PACKAGES, prefix)
    _relink(prefix, prefix / "install.log")


def _relink(prefix: Path, log: Path) -> None:
    """Points a copy of each program at the unpacked libraries.

    nss_wrapper gives the programs a host name and users of their own, so that they bind loopback whatever the
    machine is called. uid_wrapper lets root start slurmrestd. Both are linked in, because LD_PRELOAD would
    reach the jobs too.
    """
    loader, libraries = prefix / LOADER, f"{prefix / PLUGINS}:{prefix / LIBRARIES}"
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
