from datetime import timedelta

from tests.controllers.rig import DENIED, START, source
from tests.rules import check_conditions
from trainingclusters.api.source import SourceStatus
from trainingclusters.controllers.source.decide import MirroredCluster, decide_source
from trainingclusters.model.facts import Detail
from trainingclusters.model.observation import Observation
from trainingclusters.polling.status import LocationStatus

BLANK = SourceStatus()
LISTED = LocationStatus(listing=Observation(time=START, attempted=START), settled=True)
REFUSED = LocationStatus(listing=Observation(fault=DENIED, attempted=START))


def run(locations, *, previous=BLANK, mirrors=(), after=0, **spec):
    now = START + timedelta(seconds=after)
    result = decide_source(
        source=source(**spec),
        previous=previous,
        locations=locations,
        mirrors=mirrors,
        read_requested_at=START,
        now=now,
    )
    if result.status:
        check_conditions(result.status.to_wire())
    return result.status


def test_it_is_ready_only_once_every_location_is_listed():
    assert run({"a": LISTED, "b": LocationStatus()}) is None
    assert run({"a": LISTED, "b": LISTED}).condition("Ready").status == "True"
    ready = run({"a": LISTED, "b": REFUSED}).condition("Ready")
    assert (ready.reason, ready.message) == ("PermissionDenied", "In b: Grant a role.")


def test_ready_holds_until_the_listing_is_stale():
    failing = run({"a": REFUSED}, previous=run({"a": LISTED}), after=1)
    assert (failing.condition("Ready").status, failing.condition("Synced").status) == ("True", "False")
    assert run({"a": REFUSED}, previous=failing, after=301).condition("Stalled").reason == "PermissionDenied"


def test_it_counts_each_remote_cluster_once_and_names_those_in_trouble():
    mirrors = [
        MirroredCluster(location="a", cluster_id="one", ready=True, in_error=False),
        MirroredCluster(location="a", cluster_id="one", ready=False, in_error=False),
        MirroredCluster(location="a", cluster_id="two", ready=False, in_error=True),
    ]
    status = run(
        {"a": LocationStatus(listing=LISTED.listing, problems=["a/x is odd"], settled=True)}, mirrors=mirrors
    )
    assert status.cluster_counts.to_wire() == {"total": 2, "ready": 1}
    assert status.condition("Degraded").message == "a/two is in error; a/x is odd."


def test_known_trouble_is_kept_until_everything_has_been_read_again():
    troubled = LocationStatus(
        listing=LISTED.listing, problems=["a/x is odd"], detail_faults={Detail.AUDIT: DENIED}, settled=True
    )
    before = run({"a": troubled}, details=["Audit"])
    assert run({"a": LocationStatus(listing=LISTED.listing)}, previous=before, details=["Audit"]) is None
    after = run({"a": LISTED}, previous=before, details=["Audit"])
    assert (after.condition("Degraded").status, after.unavailable) == ("False", ())
