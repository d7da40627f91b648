from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def google_data():
    """Google's public schemas and recordings, which are not ours to ship."""
    path = Path(__file__).parents[2] / "shared" / "providers" / "data" / "google"
    if not path.is_dir():
        pytest.skip("Google's public schemas and recordings are not beside this checkout")
    return path


@pytest.fixture(scope="session")
def slurm_data():
    """Recordings of other Slurm releases, some of them from the tests of Slurm-web."""
    path = Path(__file__).parents[2] / "shared" / "providers" / "data" / "slurm"
    if not path.is_dir():
        pytest.skip("The recordings of Slurm are not beside this checkout")
    return path


@pytest.fixture(scope="session")
def kubernetes_data():
    """Real Nodes from converged-computing/performance-study, and ResourceSlices from NVIDIA/aicr."""
    path = Path(__file__).parents[2] / "shared" / "providers" / "data" / "kubernetes"
    if not path.is_dir():
        pytest.skip("The recordings of real Nodes are not beside this checkout")
    return path


@pytest.fixture(scope="session")
def fault_trace():
    """StepFun's public InfiniteHBD trace, with the faults that its authors recorded on 400 GPU servers."""
    path = Path(__file__).parents[2] / "shared" / "traces" / "infinitehbd" / "fault_trace.json"
    if not path.is_file():
        pytest.skip("The InfiniteHBD fault trace is not beside this checkout")
    return path
