from hypothesis import given
from hypothesis import strategies as st

from tests.cli.commands.records import at, step, stretch
from trainingclusters.api.availability import CapacityKey
from trainingclusters.cli.commands.report.timeline import build_timeline
from trainingclusters.console.pages.timeline import COLUMNS, Column, runs

SECOND = 1 / 3600


def drawn(*stretches, until=100):
    window = at(0), at(until)
    observed, spans = build_timeline([each.spec for each in stretches], window)
    return list(runs(spans.get(CapacityKey("B200", None), ()), observed, window))


@st.composite
def histories(draw):
    """Pieces of 100 hours, as seconds from and to. Each is unobserved (None), or has so many ready of 32."""
    cuts = sorted(draw(st.sets(st.integers(1, 100 * 3600 - 1), max_size=12)))
    states = st.sampled_from([None, 0, 24, 31, 32, 32])
    return [(start, end, draw(states)) for start, end in zip([0, *cuts], [*cuts, 100 * 3600], strict=True)]


@given(histories())
def test_each_column_shows_the_worst_of_its_time(history):
    found = drawn(
        *(
            stretch(step(start * SECOND, ready), until=end * SECOND)
            for start, end, ready in history
            if ready is not None
        )
    )
    assert [run.left for run in found] == [sum(run.width for run in found[:n]) for n in range(len(found))]
    columns = [run.column for run in found for _ in range(run.width)]
    assert len(columns) == COLUMNS
    size = 100 * 3600 // COLUMNS
    for number, column in enumerate(columns):
        inside = [
            ready for start, end, ready in history if start < (number + 1) * size and end > number * size
        ]
        assert column.unobserved == (None in inside)
        assert column.lacking == max((32 - each for each in inside if each is not None), default=0)


def test_a_second_in_a_year_is_visible():
    year = 365 * 24
    found = drawn(stretch(step(0), step(1000, 24), step(1000 + SECOND), until=year), until=year)
    assert [run.column.lacking for run in found] == [0, 8, 0]


def test_time_whose_desired_number_is_unknown_is_not_drawn_as_delivered():
    assert [run.column for run in drawn(stretch(step(0, desired=None)))] == [Column(unobserved=True)]


def test_an_empty_window_has_no_picture():
    assert drawn(stretch(step(0)), until=0) == []
