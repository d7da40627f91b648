from tests.controllers.rig import START, Rig
from trainingclusters.kube.summary import summarize
from trainingclusters.model.facts import Detail


def test_the_first_maintenance_has_no_time_if_any_window_has_none():
    def first(**nodes):
        found = {name: {"maintenance": window} for name, window in nodes.items()}
        return summarize(
            Rig(details=["Instances"]).detail(Detail.INSTANCES, nodes=found).see().status
        ).next_maintenance

    assert first(n0={"window_start": START}) == START
    assert first(n0={"window_start": START}, n1={"status": "PENDING"}) is None
