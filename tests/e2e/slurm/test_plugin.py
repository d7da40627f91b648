"""The views with no operator, against what Slurm's own commands say."""

import shlex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.e2e.cli.plugin import Plugin
from tests.e2e.site import eventually
from trainingclusters.providers.slurm.hostlists import Expander
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.slurm import cluster
from trainingclusters.sandbox.slurm.programs import PLUGINS


@pytest.fixture
def plugin(own_site, slurm, tmp_path):
    plugin = Plugin(own_site, tmp_path)
    plugin.env |= slurm.env | {"PATH": f"{slurm.program('scontrol').parent}:{plugin.env['PATH']}"}
    return plugin


def test_the_views_agree_with_sinfo(plugin, slurm):
    slurm.run("sbatch -J pretrain -w h100-3 --gres=gpu:3 -o /dev/null --wrap 'sleep 600'")
    slurm.run("scontrol update nodename=h100-1 state=drain reason='=ECC [red]errors'")
    slurm.run(
        "scontrol create reservation nodes=h100-2 user=trainingclusters"
        " start=now+1day duration=60 flags=maint"
    )
    eventually(lambda: slurm.run("squeue -h -t running"))
    states = dict(each.split() for each in slurm.run("sinfo -h -N -o '%N %T'").splitlines())
    assert sorted(states.values()) == ["drained", *["idle"] * 4, "mixed"]

    (row,) = plugin.json("fleet", "--slurm", "scontrol")["items"]
    assert (row["name"], row["ready"], row["models"], row["maintenanceNodes"]) == (
        "lab",
        True,
        ["A100", "H100"],
        1,
    )
    assert (row["nodes"]["total"], row["nodes"]["ready"], row["nodes"]["idle"]) == (len(states), 5, 4)
    assert row["badNodeNames"] == [name for name, state in states.items() if state == "drained"]
    assert row["accelerators"] == {"desired": 36, "total": 36, "ready": 28, "idle": 20}
    assert "=ECC [red]errors" in plugin("nodes", "lab", "--slurm=scontrol", "--health=Unhealthy").stdout
    assert plugin.json("node", "h100-3", "--slurm=scontrol")["node"]["accelerators"]["free"] == 5
    assert "pretrain" in plugin("show", "--slurm=scontrol").stdout
    groups = plugin.json("topology", "--slurm=scontrol")["groups"]
    assert [(each["block"], each["subblock"], each["total"]) for each in groups] == [
        ("spine", f"leaf{n}", 2) for n in (1, 2, 3)
    ]

    source = plugin.file("source.yaml", manifests.source("rest", "Slurm", endpoint=slurm.url))
    (key := plugin.directory / "token.txt").write_text(slurm.run("scontrol token username=trainingclusters"))
    rows = plugin.json("fleet", "--slurm=scontrol", "--slurm=env scontrol", "-f", source, "--key-file", key)[
        "items"
    ]
    assert [(each["name"], each["accelerators"]) for each in rows] == [
        (name, row["accelerators"]) for name in ("lab", "lab-2", "rest")
    ]
    (checked,) = plugin.json("check", "-f", source, "--key-file", key)["sources"]
    assert checked["identity"].startswith("Slurm user trainingclusters, until ")
    assert [(each["name"], each["result"]) for each in checked["steps"]] == [
        ("List", "OK"),
        ("Topology", "NotOffered"),
    ]
    assert [(each["name"], each["clusterId"], each["nodes"]) for each in checked["clusters"]] == [
        ("rest", "lab", "5/6")
    ]
    assert f"--allow-endpoint default={slurm.url}" in " ".join(checked["notes"])


def test_a_slurm_without_its_json_plugin_or_its_controller_is_named_as_such(plugin, slurm, tmp_path):
    (plugins := tmp_path / "plugins").mkdir()
    for each in (slurm.program("scontrol").parents[1] / PLUGINS).iterdir():
        if each.name != "serializer_json.so":
            (plugins / each.name).symlink_to(each)
    (conf := tmp_path / "slurm.conf").write_text(f"Include {slurm.env['SLURM_CONF']}\nPluginDir={plugins}\n")
    without = shlex.join(["env", f"SLURM_CONF={conf}", "scontrol"])
    assert "has no JSON plugin" in plugin("fleet", "--slurm", without, code=1).stderr
    slurm.stop_controller()
    assert "ProviderUnavailable" in plugin.error("show", "--slurm=scontrol")


def _range(start, length, width):
    return f"{start:0{width}}-{start + length:0{width}}" if length else f"{start:0{width}}"


RANGES = st.lists(
    st.builds(_range, st.integers(0, 120), st.integers(0, 12), st.integers(1, 3)), min_size=1, max_size=3
)
GROUP = st.builds(
    lambda stem, ranges: f"{stem}[{','.join(ranges)}]", st.sampled_from(["n", "-", "r1-", "a_0"]), RANGES
)
HOSTS = st.sampled_from(["login", "cn007"]) | st.lists(GROUP, min_size=1, max_size=2).map(
    lambda each: "c" + "".join(each)
)


@settings(suppress_health_check=list(HealthCheck), max_examples=150)
@given(hosts=st.lists(HOSTS, min_size=1, max_size=3))
def test_host_lists_expand_as_in_scontrol(slurm, hosts):
    hostlist = ",".join(hosts)
    assert {*Expander().expand(hostlist)} == {*slurm.run(f"scontrol show hostnames {hostlist}").split()}


@pytest.mark.parametrize("hidden", ["nodes", "partitions"])
def test_private_data_is_named(needs_slurm, own_site, tmp_path, hidden):
    plugin = Plugin(own_site, tmp_path)
    with cluster.Slurm(settings=f"{cluster.SETTINGS}PrivateData={hidden}") as slurm:
        source = plugin.file("source.yaml", manifests.source("lab", "Slurm", endpoint=slurm.url))
        (token := tmp_path / "token").write_text(slurm.token())
        assert "PrivateData" in plugin("check", "-f", source, "--key-file", token, code=1).stdout
