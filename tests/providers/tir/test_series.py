"""Every layout here is invented: the vendor says only that the reply is an object."""

import math
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given

from tests.providers.tir.invented import JSON
from trainingclusters.providers.errors import InvalidResponse
from trainingclusters.providers.tir.series import MAX_DEPTH, MAX_SERIES, find_series

FIRST = datetime(2026, 1, 1, tzinfo=UTC)
SECOND = FIRST + timedelta(minutes=1)
A, B = FIRST.timestamp(), SECOND.timestamp()
TIMED = [(FIRST, 1), (SECOND, 2)]
UNTIMED = [(None, 1), (None, 2)]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"cpu": [1, None, "2"]}, {"cpu": UNTIMED}),
        ({"a": {"b": [[B, "2"], [A, "1"]]}}, {"a.b": TIMED}),
        ({"a": [["10:00", 1], ["10:01", 2]]}, {"a": UNTIMED}),
        ({"a": [{"timestamp": A * 1000, "v": 1}, {"timestamp": B * 1000, "v": 2}]}, {"a.v": TIMED}),
        ({"a": {SECOND.isoformat(): 2, FIRST.isoformat(): 1}}, {"a": TIMED}),
        ({"timestamps": [A, B], "a": [1, 2]}, {"a": TIMED}),
        ({"gpus": [{"v": [1, 2]}, {"v": [1, 2]}]}, {"gpus[0].v": UNTIMED, "gpus[1].v": UNTIMED}),
        ({"bytes": [2e9, 3e9]}, {"bytes": [(None, 2e9), (None, 3e9)]}),
        ({"uptime": 99.5, "ok": True, "name": "x", "bad": math.nan}, {"uptime": [(None, 99.5)]}),
    ],
)
def test_layouts(data, expected):
    assert {each.name: each.points for each in find_series(data)} == expected


def test_limits():
    data = 1
    for _ in range(MAX_DEPTH):
        data = {"a": data}
    assert len(find_series(data)) == 1
    assert find_series({"a": data}) == []
    with pytest.raises(InvalidResponse, match="256 series"):
        find_series({f"k{index}": 1 for index in range(MAX_SERIES + 1)})


@given(JSON)
def test_any_reply_gives_series_that_can_be_charted(data):
    for series in find_series(data):
        assert series.unit is None
        assert series.name.isprintable()
        assert series.points
        assert all(math.isfinite(value) for _, value in series.points)
