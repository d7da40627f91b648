from datetime import timedelta

from tests.reconcile.rig import DENIED, START, source
from tests.rules import check_conditions
from trainingclusters.api.observation import Reading
from trainingclusters.api.source import Detail, SourceStatus
from trainingclusters.reconcile.source import Mirror, Survey, reconcile_source

BLANK = SourceStatus()
LISTED = Survey(listing=Reading(time=START, attempted=START), settled=True)
REFUSED = Survey(listing=Reading(fault=DENIED, attempted=START))


def run(surveys, *, previous=BLANK, mirrors=(), after=0, **spec):
    now = START + timedelta(seconds=after)
    outcome = reconcile_source(
        source=source(**spec), previous=previous, surveys=surveys, mirrors=mirrors, asked=START, now=now
    )
    if outcome.status:
        check_conditions(outcome.status.to_wire())
    return outcome.status


def test_it_is_ready_only_once_every_location_is_listed():
    assert run({"a": LISTED, "b": Survey()}) is None
    assert run({"a": LISTED, "b": LISTED}).condition("Ready").status == "True"
    ready = run({"a": LISTED, "b": REFUSED}).condition("Ready")
    assert (ready.reason, ready.message) == ("PermissionDenied", "In b: Grant a role.")


def test_ready_holds_until_the_listing_is_stale():
    failing = run({"a": REFUSED}, previous=run({"a": LISTED}), after=1)
    assert (failing.condition("Ready").status, failing.condition("Synced").status) == ("True", "False")
    assert run({"a": REFUSED}, previous=failing, after=301).condition("Stalled").reason == "PermissionDenied"


def test_it_counts_each_remote_cluster_once_and_names_those_in_trouble():
    mirrors = [
        Mirror(location="a", cluster_id="one", ready=True, in_error=False),
        Mirror(location="a", cluster_id="one", ready=False, in_error=False),
        Mirror(location="a", cluster_id="two", ready=False, in_error=True),
    ]
    status = run(
        {"a": Survey(listing=LISTED.listing, problems=["a/x is odd"], settled=True)}, mirrors=mirrors
    )
    assert status.cluster_counts.to_wire() == {"total": 2, "ready": 1}
    assert status.condition("Degraded").message == "a/two is in error; a/x is odd."


def test_known_trouble_is_kept_until_everything_has_been_read_again():
    troubled = Survey(
        listing=LISTED.listing, problems=["a/x is odd"], detail_faults={Detail.AUDIT: DENIED}, settled=True
    )
    before = run({"a": troubled}, details=["Audit"])
    assert run({"a": Survey(listing=LISTED.listing)}, previous=before, details=["Audit"]) is None
    after = run({"a": LISTED}, previous=before, details=["Audit"])
    assert (after.condition("Degraded").status, after.unavailable) == ("False", ())
