"""Pinned conda-forge builds of the programs that the sandbox runs, installed when first needed."""

import asyncio
import os
import platform
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import platformdirs
from filelock import BaseFileLock, FileLock, Timeout

from trainingclusters.sandbox.processes import Process, SandboxError

CHANNEL = "conda-forge"
PACKAGES = {
    "kube-apiserver": ("kubernetes-server", "1.34.3"),
    "kube-controller-manager": ("kubernetes-server", "1.34.3"),
    "kubectl": ("kubernetes-client", "1.34.3"),
    "etcd": ("etcd", "3.4.16"),
}
"""The package and the version that each program comes from."""
INSTALL_TIMEOUT = 1800
PROGRESS_INTERVAL = 5

_ALTERNATIVE = (
    "The sandbox needs to download from conda-forge once, and is known to work on Linux x86-64. "
    "Use a Linux x86-64 container or VM, or run `trainingclusters run` against a kind cluster."
)


class InstallError(SandboxError):
    """A package could not be downloaded, or is not built for this platform."""


def cache_directory() -> Path:
    override = os.environ.get("TRAININGCLUSTERS_CACHE_DIR")
    return Path(override or platformdirs.user_cache_dir("trainingclusters")).expanduser().absolute()


def tool(name: str, packages: Mapping[str, tuple[str, str]] = PACKAGES) -> Path:
    """The path of one of the programs in `packages`. Only the first call on a machine uses the network."""
    if name not in packages:
        raise SandboxError(f"Unknown tool {name!r}. The sandbox has {', '.join(packages)}.")
    package, version = packages[name]
    try:
        prefix = cached(package, version, partial(_install, package, version), expected_file=f"bin/{name}")
    except InstallError as error:
        raise SandboxError(f"{error} {_ALTERNATIVE}") from error
    return prefix / "bin" / name


def cached(package: str, version: str, install: Callable[[Path], None], *, expected_file: str) -> Path:
    """The directory of a package in the cache. If it lacks `expected_file`, `install` fills it first."""
    prefix = cache_directory() / "tools" / f"{package}-{version}-{sys.platform}-{platform.machine()}"
    # The marker is written last, so that an interrupted install is never mistaken for a whole one.
    marker = prefix / ".complete"

    def installed() -> bool:
        return marker.exists() and (prefix / expected_file).exists()

    if installed():
        return prefix
    try:
        if os.name != "posix":
            raise SandboxError("only POSIX systems are supported")
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with _acquire(FileLock(f"{prefix}.lock"), package):
            if not installed():
                _print_progress(f"Downloading {package} {version} into {prefix.parent}")
                if prefix.exists():
                    shutil.rmtree(prefix)
                prefix.mkdir()
                started = time.monotonic()
                install(prefix)
                if not (prefix / expected_file).exists():
                    raise SandboxError(f"the package has no {expected_file}")
                marker.touch()
                _print_progress(f"Installed {package} {version} in {time.monotonic() - started:.0f} s")
    except OSError as error:
        raise SandboxError(
            f"Cannot install {package} {version}: {error}. "
            "Set TRAININGCLUSTERS_CACHE_DIR to a writable directory with 2 GiB free."
        ) from error
    except SandboxError as error:
        where = f"{platform.system()} {platform.machine()}"
        raise InstallError(f"Cannot install {package} {version} for {where}: {error}.") from error
    return prefix


def run_installer(command: Sequence[str | Path], *, log: Path) -> None:
    """Runs an install command, and reports progress.

    It runs as a child process, so that Ctrl-C really ends it before the cache's lock is released.
    """
    started = time.monotonic()
    with Process(command, log=log) as installer:
        while (code := installer.wait(PROGRESS_INTERVAL)) is None:
            elapsed = time.monotonic() - started
            if elapsed > INSTALL_TIMEOUT:
                raise SandboxError(f"the download did not finish in {INSTALL_TIMEOUT} s")
            _print_progress(f"  still downloading ({elapsed:.0f} s)")
    if code != 0:
        raise SandboxError(" ".join(installer.tail().split()).rstrip(".") or f"exit code {code}")


def _acquire(lock: BaseFileLock, package: str) -> AbstractContextManager[object]:
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        _print_progress(f"Waiting for another process to install {package}")
        return lock.acquire()


def _install(package: str, version: str, prefix: Path) -> None:
    command = [sys.executable, "-P", "-m", __name__, CHANNEL, f"{package}=={version}", str(prefix)]
    run_installer(command, log=prefix / "install.log")


def _print_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


async def _download(channel: str, spec: str, prefix: Path) -> None:
    import rattler

    # Download inside the prefix, so that files can be hard-linked and an interrupted download is removed with
    # it.
    with tempfile.TemporaryDirectory(dir=prefix) as scratch:
        records = await rattler.solve(
            [channel],
            [spec],
            gateway=rattler.Gateway(cache_dir=Path(scratch, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            prefix,
            cache_dir=Path(scratch, "packages"),
            execute_link_scripts=False,
            show_progress=False,
        )


if __name__ == "__main__":
    try:
        asyncio.run(_download(sys.argv[1], sys.argv[2], Path(sys.argv[3])))
    except Exception as failure:  # rattler's errors share no base class
        sys.exit(str(failure))
