"""The fixtures that start a control plane. Tests outside this folder cannot ask for them."""

import os

import pytest

from tests.e2e.site import Site, eventually
from tests.support.controlplane import ControlPlane
from tests.support.simulator import Simulator
from tests.support.tools import alertmanager_command
from trainingclusters.api import crds
from trainingclusters.sandbox.debian import Unsupported
from trainingclusters.sandbox.operator import OperatorProcess
from trainingclusters.sandbox.processes import free_port
from trainingclusters.sandbox.slurm.programs import programs


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    """A control plane with the CRDs, shared by the tests of one worker. Do not stop it."""
    with ControlPlane(tmp_path_factory.mktemp("plane"), controllers=False) as plane:
        plane.install_crds(crds.definitions())
        plane.start_controllers()
        yield plane


@pytest.fixture(scope="session")
def client(plane):
    with plane.client() as client:
        yield client


def _from_debian(download):
    """Where Debian's packages cannot run the test is skipped, or fails if REQUIRE_SLURM is set."""
    try:
        return download()
    except Unsupported as why:
        (pytest.fail if os.environ.get("REQUIRE_SLURM") else pytest.skip)(str(why))


@pytest.fixture(scope="session")
def needs_slurm():
    _from_debian(programs)


@pytest.fixture(scope="session")
def alertmanager():
    """The command that starts Alertmanager."""
    return _from_debian(alertmanager_command)


def _new_namespace(client):
    reply = client.post("/api/v1/namespaces", json={"metadata": {"generateName": "test-"}})
    return reply.raise_for_status().json()["metadata"]["name"]


@pytest.fixture(scope="session")
def _standing_operator(plane, client):
    namespace, port = _new_namespace(client), free_port()
    flags = (
        f"--namespace={namespace}",
        "--log-level=debug",
        "--max-requests-per-second=100",
        "--release-jobs",
        # It would remember one test's records for a while, and count them in the next test's statuses.
        "--incident-retention=0",
    )
    with OperatorProcess(plane, Simulator(port=port), *flags) as operator:
        operator.wait_ready()
        yield operator, namespace, port


@pytest.fixture
def site(plane, client, _standing_operator):
    """An empty namespace and a new simulator, served by a running operator that records no incidents."""
    operator, namespace, port = _standing_operator
    logged = operator.log.stat().st_size
    with Simulator(port=port) as sim:
        site = Site(plane=plane, client=client, sim=sim, namespace=namespace, operator=operator)
        yield site
        site.clear()
        # A write that was under way may have outlived the first clearing.
        eventually(lambda: not site.samples("source_ready"))
        site.clear()
        assert not sim.traffic.mutations
        assert operator.running
        assert b"Traceback" not in (log := operator.log.read_bytes()[logged:])
        assert b"report this bug" not in log


@pytest.fixture
def own_site(plane, client):
    """Like `site`, for a test that starts, stops and configures operators itself, with `own_site.start`."""
    with Simulator() as sim:
        site = Site(plane=plane, client=client, sim=sim, namespace=_new_namespace(client))
        yield site
        for operator in site.started:
            operator.stop(grace=0)
        site.clear()
        assert not sim.traffic.mutations
        assert not [each.tail() for each in site.started if "report this bug" in each.log.read_text()]


@pytest.fixture
def recording_site(own_site):
    """Like `site`, with a new operator that records incidents."""
    operator = own_site.start("--max-requests-per-second=100")
    yield own_site
    assert operator.running
    assert "Traceback" not in operator.log.read_text()


@pytest.fixture
def lone_site(tmp_path):
    """Like `own_site`, on a control plane of its own: that is quicker than deleting thousands of objects."""
    with ControlPlane(tmp_path, controllers=False) as plane, plane.client() as client, Simulator() as sim:
        plane.install_crds(crds.definitions())
        site = Site(plane=plane, client=client, sim=sim, namespace="default")
        yield site
        for operator in site.started:
            operator.stop(grace=0)
