from datetime import UTC, date, datetime, timedelta

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

from trainingclusters.cli.options import parse_choices, parse_time, parse_window

PAST_DAYS = st.dates(date(1, 1, 1), date(2024, 12, 31))


@given(PAST_DAYS, st.times(), st.integers(-40, 40))
def test_a_window_holds_exactly_the_day_or_the_month_that_it_names(day, time, days_later):
    other = date.fromordinal(max(1, day.toordinal() + days_later))
    moment = datetime.combine(other, time, UTC)
    for length in (len("2026-11"), len("2026-11-30")):
        name = day.isoformat()[:length]
        start, end = parse_window(name, name)
        assert (start <= moment < end) == other.isoformat().startswith(name)
        assert start == parse_time(name, "--since")
        assert parse_time(end.isoformat()[:length], "--since") == end, "the next one begins where this ends"


@given(PAST_DAYS.filter(lambda day: day.year > 1), st.times(), st.sampled_from(["Z", "+05:30", "-08:00"]))
def test_a_time_is_not_widened(day, time, zone):
    text = f"{day}T{time}{zone}"
    assert parse_window(None, text) == (None, datetime.fromisoformat(text))


def test_a_duration_is_that_long_ago():
    start, end = parse_window("7d", "0")
    assert abs(end - start - timedelta(days=7)) < timedelta(minutes=1)


@pytest.mark.parametrize("text", ["9999-12", "9999-12-31"])
def test_the_last_day_of_all_has_an_end(text):
    assert parse_window(None, text)[1] == datetime.max.replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2026-02-30", "'2026-02-30' is an impossible date"),
        ("2026-13", "'2026-13' is an impossible date"),
        ("2026-11-00", "impossible date"),
        ("0000-01", "impossible date"),
        ("2026-11-31T00:00:00Z", "'2026-11-31' is an impossible date"),
        ("2026-11-30T25:00:00Z", "not a duration or a time"),
        ("0001-01-01T00:00:00+01:00", "not a duration or a time"),
        ("yesterday", "not a duration or a time"),
        ("2026-11-30T09:00", "needs a time zone"),
    ],
)
def test_a_bad_time_is_named(text, words):
    for window in ((text, None), (None, text)):
        with pytest.raises(typer.BadParameter, match=words):
            parse_window(*window)


def test_a_window_that_ends_where_it_starts_is_refused():
    with pytest.raises(typer.BadParameter, match="must be earlier"):
        parse_window("2024-12-01", "2024-11")


@given(st.text("0123456789-T:Z+.dh", max_size=25))
def test_any_text_is_a_time_or_a_usage_error(text):
    try:
        time = parse_time(text, "--since")
    except typer.BadParameter:
        return
    assert time.utcoffset() == timedelta()


def test_choices_take_any_letter_case_and_no_other_word():
    assert parse_choices("--x", ["ab", "CD,Ab"], ("Ab", "Cd", "Ef")) == {"Ab", "Cd"}
    with pytest.raises(typer.BadParameter, match="'a' is not one of Ab, Cd"):
        parse_choices("--x", ["a"], ("Ab", "Cd"))
