from datetime import timedelta

import pytest

from tests.controllers.rig import START, Rig, failed, node, pool, snapshot
from trainingclusters.model.facts import Detail


def actions(rig):
    return [entry.action for entry in rig.status.history]


def test_first_sight_is_no_transition():
    rig = Rig().see(snapshot([failed(0)], state="Error"))
    assert (rig.events, actions(rig)) == ([], [])


def test_a_repair_that_passes_through_preparing_ends_in_a_recovery():
    rig = Rig().see(snapshot(1)).see(snapshot([failed(0, detail="XID 79")]))
    rig.see(snapshot([node(0, state="Preparing", health="Unknown", instance_id=None)]))
    rig.see(snapshot([node(0, instance_id="new")])).see(snapshot([node(0, instance_id="new")]))
    assert [(each.reason, each.node, each.warning) for each in rig.events] == [
        ("NodeUnhealthy", "n0", True),
        ("ReadyChanged", None, True),
        ("NodeReplaced", "n0", False),
        ("NodeRecovered", "n0", False),
        ("ReadyChanged", None, False),
    ]
    assert "XID 79" in rig.events[0].message
    assert actions(rig) == ["NodeRecovered", "NodeReplaced", "NodeUnhealthy"]


@pytest.mark.parametrize(("failures", "events"), [(10, 10), (11, 1)])
def test_more_than_ten_nodes_give_one_summary(failures, events):
    rig = Rig().see(snapshot(50)).see(snapshot([(failed if i < failures else node)(i) for i in range(50)]))
    assert rig.reasons == ["NodeUnhealthy"] * events


def test_the_failure_of_a_node_that_was_not_listed_is_an_event():
    rig = Rig().see(snapshot(1200)).see(snapshot([(failed if i == 999 else node)(i) for i in range(1200)]))
    assert [(each.reason, each.node) for each in rig.events] == [("NodeUnhealthy", "n999")]
    assert actions(rig) == ["NodeUnhealthy"]


def test_maintenance_is_announced_once():
    found = {"n1": {"maintenance": {"window_start": START + timedelta(days=1)}}}
    rig = Rig(details=["Instances"]).detail(Detail.INSTANCES).see()
    assert rig.says("MaintenanceScheduled") == ("False", "NoneScheduled")
    rig.detail(Detail.INSTANCES, nodes=found).see().restart().see().detail(
        Detail.INSTANCES, nodes=found
    ).see()
    assert [(each.reason, each.node) for each in rig.events] == [("MaintenanceScheduled", "n1")]


def test_changes_of_size_plan_and_workloads_are_history_but_no_events():
    rig = Rig(details=["Workloads"]).detail(Detail.WORKLOADS, workloads=[{"kind": "notebook", "name": "a"}])
    rig.see(snapshot(2, pools=[pool(desired=2, consumption="Hourly")]))
    rig.detail(Detail.WORKLOADS, workloads=[{"kind": "notebook", "name": "b"}])
    rig.see(snapshot(3, pools=[pool(desired=3, consumption="Committed")]))
    assert {each.action: (each.from_, each.to) for each in rig.status.history} == {
        "PoolResized": ("2", "3"),
        "PlanChanged": ("Hourly", "Committed"),
        "NodesAdded": (None, None),
        "WorkloadAdded": (None, None),
        "WorkloadRemoved": (None, None),
    }
    assert rig.events == []


def test_a_flapping_node_does_not_crowd_out_configuration_changes():
    rig = Rig().see(snapshot(1)).see(snapshot(1, desired=2))
    for _ in range(40):
        rig.see(snapshot([failed(0)], desired=2)).see(snapshot(1, desired=2))
    assert (len(rig.status.history), actions(rig)[-1]) == (50, "PoolResized")
    times = [entry.time for entry in rig.status.history]
    assert times == sorted(times, reverse=True)


def test_reported_entries_are_merged_once_however_many_there_are():
    events = [
        {"time": START, "action": "VM_REBOOT", "message": str(i), "origin": "Provider"} for i in range(100)
    ]
    rig = Rig().see(snapshot(events=events)).see(snapshot(events=events[::-1]))
    assert (len(rig.status.history), rig.writes) == (50, 1)


def test_an_audit_entry_is_revised_and_goes_with_its_detail():
    entry = {"time": START, "action": "Update", "message": "m", "origin": "Audit", "actor": "a@example.com"}
    rig = Rig(details=["Audit"]).detail(Detail.AUDIT, history=[entry | {"outcome": "Started"}]).see()
    rig.detail(Detail.AUDIT, history=[entry | {"outcome": "Failed"}]).see().detail(Detail.AUDIT).see()
    assert [each.outcome for each in rig.status.history] == ["Failed"]
    assert rig.edit_source(details=[]).see().status.history == ()
    rig.edit_source(details=["Audit"]).detail(Detail.AUDIT, history=[entry]).see()
    assert rig.edit_source(details=[], suspend=True).run().status.history == ()


def test_a_failure_is_an_event_even_when_maintenance_fills_the_list():
    due = {f"n{i}": {"maintenance": {"window_start": START + timedelta(days=1)}} for i in range(1200)}
    rig = (
        Rig(details=["Instances"]).see(snapshot(1200)).detail(Detail.INSTANCES, nodes=due).see(snapshot(1200))
    )
    assert rig.events == []  # It was already due when it could first be seen.
    rig.see(snapshot([(failed if i == 999 else node)(i) for i in range(1200)]))
    assert [(each.reason, each.node) for each in rig.events] == [("NodeUnhealthy", "n999")]
