import pytest

from tests.e2e.kubernetes.remote import Remote
from tests.support.controlplane import ControlPlane


@pytest.fixture(scope="module")
def _remote_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("remote"), controllers=False) as plane:
        plane.start_token_controller()
        yield plane


@pytest.fixture
def remote(_remote_plane):
    """A second real API server, with the example's account and no Node."""
    with _remote_plane.client() as client:
        made = Remote(_remote_plane, client)
        yield made
        made.clear()
