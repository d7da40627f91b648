import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from signal import SIGINT, SIGKILL, SIGTERM

import psutil
import pytest

from trainingclusters.sandbox import processes
from trainingclusters.sandbox.processes import Process, SandboxError, free_port

PARENT = """
import pathlib, sys, time
from trainingclusters.sandbox.processes import Process
with Process(["sleep", "60"], log=pathlib.Path(sys.argv[1])) as child:
    try:
        print(child.pid, flush=True)
        time.sleep(60)
    except KeyboardInterrupt:
        print(child.wait(0.3), child.stop())
"""


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def family(log):
    command = [sys.executable, "-c", PARENT, log]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        while child.name() != "sleep":
            time.sleep(0.01)
        yield parent, child
        parent.kill()


@pytest.mark.parametrize(("trap", "code"), [("", -SIGTERM), ("trap '' TERM;", -SIGKILL)])
def test_stop_kills_only_what_ignores_term(log, trap, code):
    with Process(["sh", "-c", f"{trap} echo up; exec sleep 60"], log=log) as child:
        child.wait_until(lambda: child.tail() == "up")
        assert child.stop(grace=0.5) == code
        assert not child.running


def test_an_early_exit_shows_the_end_of_the_log(log):
    child = Process(["sh", "-c", "seq 100; echo broken >&2; exit 3"], log=log)
    with pytest.raises(SandboxError, match=r"(?s)sh exited with code 3.*:\n82\n.*100\nbroken$"):
        child.wait_until(lambda: False)


def test_a_missing_program_is_named(log):
    with pytest.raises(SandboxError, match=r"cannot run .*absent: No such file"):
        Process([log.with_name("absent")], log=log).wait_until(lambda: False)


def test_waiting_has_a_deadline(log):
    with Process(["sleep", "60"], log=log) as child, pytest.raises(SandboxError, match="not ready after"):
        child.wait_until(lambda: False, timeout=0.1)


def test_a_child_outlives_the_thread_that_asked_for_it(log):
    def start():
        child = Process(["sh", "-c", "echo up; exec sleep 60"], log=log)
        child.wait_until(lambda: child.tail() == "up")
        return child

    with ThreadPoolExecutor(1) as pool:
        child = pool.submit(start).result()
    with child:
        assert child.wait(0.3) is None


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a parent-death signal")
def test_a_child_dies_with_a_killed_parent(family):
    parent, child = family
    parent.kill()
    deadline = time.monotonic() + 10
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if child.status() == psutil.STATUS_ZOMBIE:  # A container's init may never reap it.
                raise psutil.ZombieProcess(child.pid)
            time.sleep(0.02)


def test_ctrl_c_reaches_only_the_parent(family):
    parent, _ = family
    os.killpg(parent.pid, SIGINT)
    assert parent.stdout.read().split() == ["None", str(-SIGTERM)]


def test_a_port_is_usable_and_never_given_to_another_process():
    port = free_port()
    socket.create_server(("127.0.0.1", port)).close()
    rival = f"import {processes.__name__} as p; p.PORTS = range({port}, {port + 1}); p.free_port()"
    result = subprocess.run([sys.executable, "-c", rival], capture_output=True, text=True)
    assert "Found no free port" in result.stderr
