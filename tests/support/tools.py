"""The sandbox's programs, and the builds of those that only the tests run."""

from functools import partial
from pathlib import Path

from trainingclusters.sandbox import debian, tools

PACKAGES = tools.PACKAGES | {
    "kube-scheduler": tools.PACKAGES["kube-apiserver"],
    "helm": ("kubernetes-helm", "4.2.0"),
    "argocd": ("argocd-cli", "3.4.3"),
    "prometheus": ("prometheus", "2.34.0"),
}
OLDEST_KUBERNETES = "1.31.4"
"""A build of the oldest release that the chart's kubeVersion admits."""


def tool(name: str) -> Path:
    return tools.tool(name, PACKAGES)


def alertmanager_command() -> list[str | Path]:
    """conda-forge has no Alertmanager, so this is Debian's, started with the C library that came with it."""
    install = partial(_install_alertmanager, debian.find_mirror("Alertmanager"))
    prefix = tools.cached("alertmanager", debian.SUITE, install, expected_file="relocated")
    return ["env", f"--chdir={prefix}", debian.LOADER, "--library-path", debian.LIBRARIES, "./relocated"]


def _install_alertmanager(mirror: str, prefix: Path) -> None:
    debian.unpack(mirror, ["prometheus-alertmanager"], prefix)
    # Debian's build has no flag for its templates' path. This copy has a relative one of equal length.
    program = (prefix / "usr/bin/prometheus-alertmanager").read_bytes()
    (prefix / "relocated").write_bytes(program.replace(b"/usr/share/prometheus/", b"usr//share/prometheus/"))
