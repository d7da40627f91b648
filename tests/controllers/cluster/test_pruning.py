from datetime import timedelta

import pytest

from tests.controllers.rig import START, Rig
from trainingclusters.model.observation import Absent, Excluded


def gone(**options):
    return Rig(**{"owned": True} | options).see().see(Absent())


def test_only_a_read_made_after_the_wait_prunes():
    rig = gone().see(Absent(), after=590)
    assert not rig.result.prune
    assert not rig.wait(20).result.prune
    assert rig.see(Absent()).result.prune


def test_the_absence_is_stored_before_anything_is_pruned():
    rig = gone(discovery={"pruneAfter": "0s"})
    assert not rig.result.prune
    assert rig.see(Absent()).result.prune


@pytest.mark.parametrize("options", [{"owned": False}, {"discovery": {"enabled": False}}])
def test_only_what_discovery_owns_is_pruned(options):
    rig = gone(**options).see(Absent(), after=400).see(Absent(), after=400)
    assert (rig.says(), rig.result.prune) == (("False", "NotFound"), False)


@pytest.mark.parametrize(
    "interruption",
    [
        lambda rig: rig.fail(),
        lambda rig: rig.see(),
        lambda rig: rig.see(Excluded()),
        lambda rig: rig.edit_source(suspend=True).run().edit_source(suspend=False),
    ],
)
def test_an_interruption_starts_the_wait_again(interruption):
    rig = interruption(gone().see(Absent(), after=500))
    assert (rig.status.not_found_since, rig.result.prune) == (None, False)
    assert not rig.see(Absent(), after=200).result.prune


def test_so_does_one_that_was_never_written():
    rig = gone().see(Absent(), after=500)
    assert not rig.see(Absent(since=rig.now + timedelta(seconds=100)), after=200).result.prune


def test_so_does_a_long_absence_of_the_operator():
    assert not gone().restart().see(Absent(), after=86400).result.prune


@pytest.mark.parametrize(
    ("oldest_peer_seen", "pruned"),
    [(None, False), (START, True), (START + timedelta(seconds=30), False)],
    ids=["nothing else is listed", "an old acquaintance is listed", "only newcomers are listed"],
)
def test_an_undocumented_not_found_needs_a_cluster_that_was_known_before(oldest_peer_seen, pruned):
    tir = {"provider": "TIR", "project": None, "locations": ["Delhi"], "location": "Delhi"}
    absent = Absent(oldest_peer_seen=oldest_peer_seen)
    rig = Rig(owned=True, **tir).see().see(absent, after=40).fail().restart()
    rig.see(absent).see(absent, after=400).see(absent, after=400)
    assert rig.result.prune is pruned
    assert ("is not pruned" in rig.message) is not pruned
