"""Filters, field masks and page tokens."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainingclusters.sandbox.simulator import masks
from trainingclusters.sandbox.simulator.filters import Filter
from trainingclusters.sandbox.simulator.paging import Pager


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ('a="1" AND b="no"', False),
        ('a=one_of("2", "1") b:"ell"', True),
        ('b=starts_with("he") a=1', True),
        ('b=~"^ell"', False),
        ('missing="x"', False),
        ('a!="1"', False),
        ('a != "2" b!="hell"', True),
    ],
)
def test_filters(text, matches):
    assert Filter(text).matches({"a": "1", "b": "hello"}) is matches


@pytest.mark.parametrize("text", ['a="1" OR a="2"', 'NOT a="1"', '(a="1")', 'a=("1" OR "2")'])
def test_syntax_that_is_not_simulated_is_refused(text):
    with pytest.raises(ValueError, match="filter"):
        Filter(text)


@given(st.text(st.characters(min_codepoint=32, codec="utf-8")))
def test_quoted_text_stays_text(value):
    selector = Filter(f"a={json.dumps(value, ensure_ascii=False)}")
    assert selector.matches({"a": value})
    assert not selector.matches({"a": value + "x"})


@given(st.lists(st.sampled_from([*'a"=(),/*\\ >', "OR", "NOT", "=~", "one_of"])).map("".join))
def test_nonsense_raises_nothing_but_value_errors(text):
    with contextlib.suppress(ValueError):
        assert Filter(text).matches({}) in (True, False)
    with contextlib.suppress(ValueError):
        assert masks.apply(masks.parse(text), {"a": 1}) in ({}, {"a": 1})


@given(st.lists(st.integers()), st.integers(1, 9))
def test_pages_add_up_to_the_listing_as_it_was_on_the_first(items, size):
    pager, live = Pager(), list(items)
    page, token = pager.page("request", "", size, lambda: list(live), str)
    seen = list(page)
    live.clear()
    while token:
        page, token = pager.page("request", token, size, lambda: list(live), str)
        assert 0 < len(page) <= size
        seen += page
    assert seen == items
