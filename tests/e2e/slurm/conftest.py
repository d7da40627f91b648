import re

import pytest

from tests.programs import ROOT
from trainingclusters.sandbox.slurm import cluster


@pytest.fixture
def slurm(needs_slurm):
    """The sandbox's usual cluster, set up as the docs say for a token that cannot submit jobs."""
    (recipe,) = re.findall(r"```lua\n(.*?)```", (ROOT / "docs/slurm.md").read_text(), re.DOTALL)
    settings, files = f"{cluster.SETTINGS}JobSubmitPlugins=lua", cluster.FILES | {"job_submit.lua": recipe}
    with cluster.Slurm(settings=settings, files=files) as slurm:
        yield slurm
