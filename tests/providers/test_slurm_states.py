import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.slurm import MEASURED
from trainingclusters.providers import slurm_states

SPELLINGS = [(row, each) for row in MEASURED for each in (row.short, row.long, row.listed)]


def test_the_table_is_the_one_that_was_measured(google_data):
    recorded = json.loads((google_data.parent / "slurm/node-states.json").read_text())
    assert [(each["short"], each["long"], tuple(each["flags"]), each["newJob"]) for each in recorded] == [
        (row.short, row.long, row.flags, row.new_job) for row in MEASURED
    ]


@pytest.mark.parametrize(("row", "spelling"), SPELLINGS, ids=[each for _, each in SPELLINGS])
def test_each_measured_state_in_each_spelling(row, spelling):
    for variant in (spelling, spelling.swapcase(), spelling.replace(" ", "+"), f" {spelling}\r\n"):
        found = slurm_states.parse(variant)
        assert (found.usable, found.unrecognised) == (row.ready, False)
        # sinfo shows a node that is rebooting without its DOWN.
        hidden = spelling.endswith("^")
        assert found.unhealthy == (bool({"DOWN", "DRAIN", "FAIL"} & set(row.flags)) and not hidden)
        if row.ready:
            assert found.busy == (row.flags != ("IDLE",))
        assert slurm_states.accepts_jobs(variant) == (row.new_job == "granted")


@pytest.mark.parametrize(
    ("spellings", "drained"),
    [
        ("drain drained drng draining IDLE+DRAIN MIXED+DRAIN ALLOCATED+POWER_DRAIN UNKNOWN+DRAIN", True),
        ("draining@ drained$ drained~ IDLE+DRAIN+POWERING_UP+NOT_RESPONDING IDLE+DRAIN+NEW_WORD", True),
        ("DOWN+DRAIN+REBOOT_ISSUED DOWN+DRAIN+REBOOT_ISSUED+NOT_RESPONDING", True),
        (
            "drain* DOWN+DRAIN IDLE+DRAIN+FAIL IDLE+DRAIN+INVALID_REG ERROR+DRAIN DOWN+DRAIN+POWERED_DOWN",
            False,
        ),
        ("DOWN+DRAIN+REBOOT_REQUESTED IDLE+DRAIN+MAINTENANCE+NOT_RESPONDING FAIL+DRAIN+REBOOT_ISSUED", False),
        ("idle down maint DOWN+REBOOT_ISSUED IDLE+UNDRAIN", False),
    ],
)
def test_a_drain_is_told_from_a_fault(spellings, drained):
    for spelling in spellings.split():
        found = slurm_states.parse(spelling, "why")
        assert (found.drain and found.drain.reason) == ("why" if drained else None), spelling
        assert found.unhealthy or not drained


@pytest.mark.parametrize(
    ("spellings", "state", "unhealthy"),
    [
        ("plnd planned mix- mixed- block blocked comp completing alloc+ allocated+ idle!", "Running", False),
        ("IDLE+PLANNED IDLE+BLOCKED IDLE+CLOUD+DYNAMIC_NORM IDLE+REBOOT_REQUESTED", "Running", False),
        ("inval IDLE+INVALID_REG INVALID err error down* drain* fail*", "Running", True),
        ("pow_up powering_up alloc# mixed# unk UNKNOWN+RESERVED", "Preparing", False),
        ("powering_down", "Stopping", False),
        ("powered_down", "Stopped", False),
        ("boot reboot reboot* alloc$ mixed^ maint*", "Updating", False),
        ("npc perfctrs unk* no_respond idle* CLOUD pow_dn idle& * IDLE+EXTERNAL", "Unknown", False),
    ],
)
def test_the_rest_of_the_vocabulary(spellings, state, unhealthy):
    for spelling in spellings.split():
        assert (slurm_states.parse(spelling).state, slurm_states.parse(spelling).unhealthy) == (
            state,
            unhealthy,
        ), spelling


@given(st.sampled_from(SPELLINGS), st.text("abcxyz_?é<", min_size=1).map(lambda word: f"q{word}"))
def test_a_new_word_makes_no_node_usable_and_hides_no_fault(known, word):
    before, after = slurm_states.parse(known[1]), slurm_states.parse(f"{known[1]}+{word}")
    assert (after.usable, after.unhealthy, after.unrecognised) == (False, before.unhealthy, before.usable)
    assert word[:40] in after.detail


@given(st.text(), st.text())
def test_any_text_is_read_and_shown_as_one_printable_line(spelling, reason):
    found = slurm_states.parse(spelling, reason)
    assert found is None or found.usable or found.detail.isprintable()


@given(st.sampled_from(MEASURED).flatmap(lambda row: st.tuples(st.just(row), st.permutations(row.flags))))
def test_the_order_of_the_flags_changes_nothing(case):
    row, shuffled = case
    assert slurm_states.parse(" ".join(shuffled)) == slurm_states.parse(row.listed)
