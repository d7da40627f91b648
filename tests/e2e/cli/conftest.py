import pytest

from tests.e2e.cli.plugin import Plugin
from trainingclusters.cli.loading import waiting


@pytest.fixture
def plugin(site, tmp_path):
    """Against a running operator."""
    return Plugin(site, tmp_path)


@pytest.fixture
def bench(own_site, tmp_path):
    """With no operator, so that a test can write any status and it stays."""
    return Plugin(own_site, tmp_path)


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr(waiting, "POLL_SECONDS", 0.05)
