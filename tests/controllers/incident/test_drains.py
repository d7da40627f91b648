"""Drains are told from faults. Cluster Director's replies go through the real parser."""

from datetime import timedelta

import pytest

from tests.controllers.incident.replay import CLUSTER, Replay
from tests.controllers.rig import DENIED, START, Rig, failed, node, snapshot
from trainingclusters.controllers.incident.decide.causes import awaits_cause, with_cause
from trainingclusters.controllers.incident.decide.history import IncidentSummary, count_failures
from trainingclusters.controllers.incident.decide.node_diff import diff_nodes
from trainingclusters.controllers.incident.decide.outages import decide_outages
from trainingclusters.model.base import pack
from trainingclusters.model.facts import Detail, State
from trainingclusters.model.observation import Observation
from trainingclusters.model.vm_events import Cause, VmEvent
from trainingclusters.providers import slurm_states
from trainingclusters.providers.google.parse import director, fields, nodes
from trainingclusters.providers.google.parse.compute import Vm

BASE = director.base_snapshot(
    {"name": "llm", "orchestrator": {"slurm": {"nodeSets": [{"id": "gpu", "staticNodeCount": 1}]}}}
)
NAME = "llm-gpu-0"


def listed(words):
    """The nodes list, from Slurm's flags, and optionally the node's own state and that of its VM."""
    flags, state, vm = words.split() if " " in words else (words, "ACTIVE", "RUNNING")
    item = {
        "name": NAME,
        "state": state,
        "slurmDetails": {"states": flags.split("+"), "reason": "why"},
        "computeEngineDetails": {"state": vm},
    }
    rows = fields.unpack_rows(fields.pack_rows(nodes.rows({"nodes": [item]})))
    return nodes.with_nodes("llm", BASE, [nodes.Row(*row) for row in rows])


def vms(*statuses):
    rows = [nodes.vm_row(Vm(NAME, "1", status, "a3-highgpu-8g")) for status in statuses]
    return nodes.with_nodes("llm", BASE, rows).replace(vms_only=True)


def health(state, reason="why", **more):
    return {"slurm": slurm_states.parse(state, reason), **more}


def failures(replay):
    return sum(
        count_failures(map(IncidentSummary.of, replay.records), replay.now).by_node.get(CLUSTER, {}).values()
    )


def causes(replay):
    return [each.cause for each in replay.records]


@pytest.mark.parametrize(
    ("story", "cause"),
    [
        (["MIXED+DRAIN", "IDLE+DRAIN"], "Drained"),
        (["IDLE+DRAIN+REBOOT_REQUESTED", "DOWN+DRAIN+REBOOT_ISSUED+NOT_RESPONDING"], "Drained"),
        (["IDLE+DRAIN", "IDLE+DRAIN+POWERED_DOWN UNPROVISIONED NONE", "IDLE+POWERING_UP"], "Drained"),
        (["IDLE+DRAIN", "IDLE+MAINTENANCE"], "Drained"),
        (["IDLE+MAINTENANCE", "IDLE+DRAIN"], "Drained"),
        (["IDLE+DRAIN", "DOWN+DRAIN", "IDLE+DRAIN"], None),
        # A real Slurm passes through this at each `state=resume`.
        (["IDLE+DRAIN", "IDLE+NOT_RESPONDING"], "Drained"),
        (["IDLE+DRAIN", "IDLE+NOT_RESPONDING", "DOWN+NOT_RESPONDING"], None),
        (["IDLE+DRAIN", "IDLE+DRAIN+NOT_RESPONDING"], None),
        (["IDLE+NOT_RESPONDING"], None),
        (["DOWN", "IDLE+DRAIN"], None),
        (["IDLE+DRAIN FAILED RUNNING"], None),
        (["IDLE+DRAIN+POWERED_DOWN REPAIRING NONE"], None),
        (["IDLE+DRAIN", "IDLE+DRAIN ACTIVE TERMINATED"], None),
        (["IDLE+DRAIN", "IDLE+DRAIN ACTIVE REPAIRING"], None),
    ],
    ids=str,
)
def test_an_outage_is_a_drain_only_if_no_read_shows_a_fault(story, cause):
    replay = Replay()
    for words in ("IDLE", *story, "IDLE"):
        replay.see(listed(words))
    assert replay.summary == [(NAME, "Failure", "Recovered")]
    assert (causes(replay), failures(replay)) == ([cause], 0 if cause else 1)


def test_a_host_that_is_drained_twice_is_no_repeat_host():
    def repeat_hosts(state):
        replay, cluster = Replay(details=["Health"]), snapshot([node(0, topology={"host": "h"})])
        for each in ("idle", state, "idle", state):
            replay.detail(Detail.HEALTH, n0=health(each)).see(cluster)
        assert len(replay.records) == 2
        counts = count_failures(map(IncidentSummary.of, replay.records), replay.now)
        return dict(counts.by_host), list(counts.repeat_hosts)

    assert repeat_hosts("drained") == ({}, [])
    assert repeat_hosts("down") == ({"h": 2}, ["h"])


def test_health_gives_the_reason_until_a_failed_accelerator_gives_the_fault():
    replay = Replay(details=["Health"]).detail(Detail.HEALTH, n0=health("drained")).see(snapshot(1))
    assert [(each.cause, each.detail, each.actor) for each in replay.records] == [("Drained", "why", None)]
    replay.detail(Detail.HEALTH, n0=health("drained", failure="Xid 79")).see(snapshot(1))
    assert causes(replay) == [None]
    assert replay.records[0].detail == "Xid 79"


@pytest.mark.parametrize(
    ("in_list", "in_health", "cause"),
    [
        ("IDLE+DRAIN", "down*", None),
        ("IDLE+DRAIN+NOT_RESPONDING", "drained", None),
        ("IDLE+NOT_RESPONDING", "drained", "Drained"),  # Just resumed, which Health has yet to show.
    ],
)
def test_a_fault_in_either_reading_of_slurm_is_a_fault(in_list, in_health, cause):
    replay = Replay(details=["Health"]).detail(Detail.HEALTH, **{NAME: health(in_health)})
    assert causes(replay.see(listed(in_list))) == [cause]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("vm", "cause"), [("RUNNING", "Drained"), ("TERMINATED", None)])
def test_a_drain_stands_while_the_nodes_list_is_refused(restart, vm, cause):
    replay = Replay(details=["Health"]).detail(Detail.HEALTH).see(listed("IDLE+DRAIN"))
    replay.baseline = None if restart else replay.baseline
    replay.see(vms("RUNNING")).detail(Detail.HEALTH, **{NAME: health("drained")}).see(vms(vm))
    assert (replay.summary, causes(replay)) == ([(NAME, "Failure", "Open")], [cause])


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("in_list", "vm", "in_health", "ready"),
    [
        ("IDLE", ["RUNNING"], "idle", 8),
        ("IDLE+DRAIN", ["RUNNING"], "idle", None),
        ("IDLE FAILED RUNNING", ["RUNNING"], "idle", None),
        ("IDLE+DRAIN", ["RUNNING"], "drained", 0),
        ("IDLE+DRAIN", ["TERMINATED"], "idle", 0),
        ("IDLE+DRAIN", [], "idle", 0),
    ],
)
def test_time_is_not_counted_as_lost_on_the_last_word_of_a_refused_nodes_list(
    restart, in_list, vm, in_health, ready
):
    def running(cluster):
        pools = tuple(pool.replace(accelerator_count=8) for pool in cluster.pools)
        return cluster.replace(state=State.RUNNING, pools=pools)

    replay = Replay(details=["Health"]).detail(Detail.HEALTH).see(running(listed(in_list)))
    replay.baseline = None if restart else replay.baseline
    replay.detail(Detail.HEALTH, **{NAME: health(in_health)}).see(running(vms(*vm)))
    assert (replay.counts and replay.counts[0].ready) == ready


def test_health_shows_the_fault_of_a_drained_node_that_has_lost_its_vm():
    replay = Replay(details=["Health"]).detail(Detail.HEALTH).see(listed("IDLE+DRAIN"))
    assert causes(replay.detail(Detail.HEALTH, **{NAME: health("drained", pool="gpu")}).see(vms())) == [
        "Drained"
    ]
    assert causes(replay.detail(Detail.HEALTH, **{NAME: health("down*", pool="gpu")}).see(vms())) == [None]


@pytest.mark.parametrize(("failure", "drain"), [(None, {"reason": "why"}), ("Xid 79", None)])
def test_the_status_keeps_a_drain_or_a_fault_through_a_restart_without_health(failure, drain):
    rig = Rig(details=["Health"]).detail(Detail.HEALTH, nodes={"n0": health("drained", failure=failure)})
    rig.see(snapshot(1)).restart().detail(Detail.HEALTH, DENIED).see(snapshot(1))
    (stored,) = rig.status.nodes_status
    assert (stored.health, stored.to_wire().get("drain")) == ("Unhealthy", drain)


DRAINED = snapshot([node(0, health="Unhealthy", drain={"reason": "why", "actor": "ann"})])


@pytest.mark.parametrize("opened", [False, True])
def test_a_fault_through_another_source_clears_the_cause_and_the_actor(opened):
    replay = Replay().see(DRAINED) if opened else Replay()
    diffs = [
        diff_nodes(
            CLUSTER,
            replay.spec,
            Observation(result=pack(each), time=replay.now),
            baseline=None,
            records=replay.latest,
            health_is_read=False,
            after_a_gap=False,
            now=replay.now,
        )
        for each in (DRAINED, snapshot([failed(0)]))
    ]
    for order in (diffs, diffs[::-1]):
        (record,) = decide_outages(replay.latest, order)
        assert (record.cause, record.actor) == (None, None)


def test_the_providers_cause_replaces_a_drain_for_good():
    replay = Replay().see(DRAINED)
    drain = replay.latest["n0"].replace(zone="z")
    assert (drain.cause, drain.actor) == ("Drained", "ann")
    assert awaits_cause(drain, looked_up=None, now=replay.now)
    assert with_cause(drain, [], after=None) == drain
    event = VmEvent(START + timedelta(seconds=5), Cause.HOST_ERROR, "vm0", "n0", None)
    replay.latest["n0"] = with_cause(drain, [event], after=None)
    (record,) = replay.see(DRAINED).see(snapshot([failed(0)])).records
    assert (record.cause, record.actor, failures(replay)) == ("HostError", None, 1)
