"""The commands of docs/upgrading.md take a fleet's records from one control plane to another."""

import re
import subprocess
import time
from contextlib import contextmanager
from signal import SIGKILL

from tests.e2e.site import Site, eventually
from tests.programs import ROOT
from tests.support.controlplane import ControlPlane
from tests.support.simulator import Simulator
from tests.support.tools import tool
from trainingclusters.api import crds
from trainingclusters.api.kinds import AVAILABILITY, CLUSTER, INCIDENT, SOURCE


@contextmanager
def new_site(directory, sim):
    directory.mkdir()
    with ControlPlane(directory, controllers=False) as plane, plane.client() as client:
        plane.install_crds(crds.definitions())
        yield Site(plane=plane, client=client, sim=sim, namespace="default")


def run_documented(heading, site, directory):
    page = (ROOT / "docs/upgrading.md").read_text()
    command = re.search(rf"^## {heading}\n.*?^```sh\n(.*?)^```", page, re.M | re.S)[1]
    env = site.plane.env | {"PATH": f"{tool('kubectl').parent}:{site.plane.env['PATH']}"}
    subprocess.run(["bash", "-o", "pipefail", "-ec", command], cwd=directory, env=env, check=True)


def specs(site, kind):
    return {name: each["spec"] for name, each in site.all(kind).items()}


def test_a_restore_keeps_every_record_and_leaves_the_time_between_unobserved(tmp_path):
    with Simulator() as sim:
        sim.add_cluster("Vertex", "llm").fail_node(0)
        with new_site(tmp_path / "old", sim) as old, old.start() as operator:
            old.source(details=[])
            old.secret("unrelated", {"a": "b"})
            eventually(lambda: all(old.all(kind) for kind in (CLUSTER, INCIDENT, AVAILABILITY)))
            operator.signal(SIGKILL)  # So that the stretch stays open, as in the backup of a live fleet.
            operator.wait()
            run_documented("Backup", old, tmp_path)
            saved = {kind: specs(old, kind) for kind in (SOURCE, CLUSTER, INCIDENT, AVAILABILITY)}
        ((name, stretch),) = saved[AVAILABILITY].items()
        assert stretch.pop("open")

        with new_site(tmp_path / "new", sim) as new:
            run_documented("Restore", new, tmp_path)
            assert new.kubectl("get", "secrets", "--output=name").stdout == "secret/s\n"
            assert all(specs(new, kind).keys() == each.keys() for kind, each in saved.items())
            assert not [each for each in new.all(CLUSTER).values() if "ownerReferences" in each["metadata"]]
            started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            with new.start():
                eventually(lambda: "open" not in specs(new, AVAILABILITY)[name])
                eventually(lambda: len(specs(new, AVAILABILITY)) == 2)
                stretches = specs(new, AVAILABILITY)
                assert stretches.pop(name) == stretch
                assert [each["startTime"] >= started for each in stretches.values()] == [True]
                assert saved[INCIDENT].items() <= specs(new, INCIDENT).items()
