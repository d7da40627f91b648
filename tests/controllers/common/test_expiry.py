from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from tests.controllers.rig import Rig, snapshot
from tests.rules import check_conditions
from trainingclusters.controllers.common.expiry import expired


@given(st.sampled_from(["Running", "Creating", "Error", "Unknown"]), st.integers(-5, 5), st.booleans())
def test_a_status_expires_once_and_only_ready_changes(state, seconds_past, early):
    stored = Rig().see(snapshot(state=state)).status
    before, now = stored.to_wire() | {"addedLater": 1}, stored.valid_until + timedelta(seconds=seconds_past)
    after = expired(before, now=now, early=early)
    assert (after is not None) == (early or seconds_past >= 0)
    if after:
        check_conditions(after)
        assert (after["conditions"][0]["status"], after["conditions"][0]["reason"]) == ("Unknown", "Expired")
        assert after == before | {"ready": False, "conditions": after["conditions"]}
        assert expired(after, now=now + timedelta(hours=1), early=early) is None


def test_an_object_that_no_operator_has_seen_is_left_alone():
    assert expired({"observedGeneration": -1}, now=Rig().now, early=True) is None
