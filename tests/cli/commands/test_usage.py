from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cli.samples import NOW, draw, stored_cluster
from trainingclusters.cli.commands import usage
from trainingclusters.cli.commands.usage import UsageCharts
from trainingclusters.cli.output.charts import Chart, Point
from trainingclusters.cli.output.text import format_amount, format_duration


def drawn(*series, columns=73):
    """Each series is a unit, and pairs of minutes ago and value. At 73 columns a minute has one."""
    found = [
        Chart(
            name="Load",
            unit=unit,
            points=[
                Point(time=None if ago is None else NOW - timedelta(minutes=ago), value=v)
                for ago, v in points
            ],
        )
        for unit, points in series
    ]
    report = UsageCharts(
        cluster=stored_cluster().summary(),
        time=NOW,
        identity="me",
        window="1h",
        since=NOW - timedelta(hours=1),
        until=NOW,
        node=None,
        series=found,
    )
    return draw(report, usage.render, columns=columns)


def test_zero_is_a_bar_and_a_gap_is_not():
    points = [(ago + 0.5, 100 if ago >= 40 else 0) for ago in reversed(range(60)) if not 20 <= ago < 40]
    *_, title, top, _, bottom, axis = drawn(("%", points)).splitlines()
    assert title == "Load  last 0%  min 0%  mean 50%  max 100%"
    assert top.rstrip() == "       100% │" + "█" * 20
    assert bottom == "         0% │" + "█" * 20 + "·" * 20 + "▁" * 20
    assert axis.split() == ["1h", "ago", "now"]


def test_what_tir_may_send():
    assert "no data for this window" in drawn()
    assert drawn((None, [(None, 12.5)])).endswith("It states no units.\n\nLoad  12.5\n")
    assert "first sample (no times given)" in drawn((None, [(None, 1), (5, 2), (None, 3)]))
    assert drawn(*[(None, [(2, 1), (1, 2)])] * 11).count("│") == 11


@given(
    st.lists(
        st.tuples(st.none() | st.integers(-999, 9999), st.floats(allow_nan=False, allow_infinity=False)),
        max_size=9,
    )
)
def test_any_numbers_can_be_drawn(points):
    bars = [line for line in drawn((None, points), columns=80).splitlines() if "│" in line]
    assert len(bars) == (usage.CHART_HEIGHT if len(points) > 1 else 0)
    assert all(len(line) <= 80 for line in bars)


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (999.7, "W", "1 kW"),
        (1_590_000, "B/s", "1.59 MB/s"),
        (0, "B/s", "0 B/s"),
        (90_000, "s", "1d1h"),
        (1e3, None, "1000"),
    ],
)
def test_amounts(value, unit, text):
    assert format_amount(value, unit) == text


def test_spans():
    assert [format_duration(each) for each in (0, 59, 60, 3599, 86400 + 59)] == [
        "0s",
        "59s",
        "1m",
        "59m59s",
        "1d",
    ]
