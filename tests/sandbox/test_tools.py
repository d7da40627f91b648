import io
import json
import subprocess
import sys
import tarfile

import pytest

from tests.support.tools import tool
from trainingclusters.sandbox import tools
from trainingclusters.sandbox.processes import SandboxError

ARCHIVE = "noarch/etcd-3.4.16-0.tar.bz2"


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """A channel on disk with one tiny package, and an empty cache."""
    channel = tmp_path / "channel"
    (channel / "noarch").mkdir(parents=True)
    index = {"name": "etcd", "version": "3.4.16", "build": "0", "build_number": 0, "subdir": "noarch"}
    files = {"info/index.json": json.dumps(index), "info/files": "bin/etcd\n", "bin/etcd": "whole"}
    with tarfile.open(channel / ARCHIVE, "w:bz2") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    (channel / "noarch/repodata.json").write_text(json.dumps({"packages": {(channel / ARCHIVE).name: index}}))
    monkeypatch.setattr(tools, "CHANNEL", channel.as_uri())
    monkeypatch.setenv("TRAININGCLUSTERS_CACHE_DIR", str(tmp_path / "my cache"))
    return channel


async def test_installs_once_even_inside_an_event_loop(channel, tmp_path, capsys):
    program = tool("etcd")
    assert program.read_text() == "whole"
    assert program.is_relative_to(tmp_path / "my cache")
    assert "Downloading etcd 3.4.16" in capsys.readouterr().err

    (channel / ARCHIVE).unlink()
    assert tool("etcd") == program
    assert capsys.readouterr().err == ""


def test_an_interrupted_install_is_redone(channel):
    program = tool("etcd")
    program.write_text("wh")
    (program.parents[1] / ".complete").unlink()
    assert tool("etcd").read_text() == "whole"


def test_two_processes_install_once(channel):
    code = f"import {tools.__name__} as t; t.CHANNEL = {tools.CHANNEL!r}; print(t.tool('etcd').read_text())"
    rivals = [
        subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        for _ in range(2)
    ]
    output = b"".join(rival.communicate()[0] for rival in rivals)
    assert (output.count(b"Downloading"), output.count(b"whole\n")) == (1, 2)


def test_a_missing_build_names_the_alternative(channel):
    with pytest.raises(SandboxError, match=r"kubernetes-helm 4\.2\.0.*No candidates.*x86-64 container.*kind"):
        tool("helm")


def test_a_failed_download_names_the_alternative_and_can_be_retried(channel):
    whole = (channel / ARCHIVE).read_bytes()
    (channel / ARCHIVE).write_bytes(whole[:50])
    with pytest.raises(SandboxError, match=r"Cannot install etcd.*x86-64 container.*kind"):
        tool("etcd")
    (channel / ARCHIVE).write_bytes(whole)
    assert tool("etcd").read_text() == "whole"


def test_an_unusable_cache_names_the_variable(channel):
    tools.cache_directory().write_text("a file")
    with pytest.raises(SandboxError, match="Set TRAININGCLUSTERS_CACHE_DIR"):
        tool("etcd")


def test_an_unknown_tool_lists_the_known_ones():
    with pytest.raises(SandboxError, match=r"Unknown tool 'kind'.*kubectl"):
        tool("kind")
