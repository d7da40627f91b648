import asyncio

import pytest

from trainingclusters.providers.memo import Memo


def test_a_slot_is_parsed_again_only_when_its_content_changes():
    memo = Memo()
    first = memo.get("a", b"1", object)
    assert memo.get("b", b"1", object) is not first
    assert memo.get("a", b"1", object) is first
    assert memo.get("a", b"2", object) is not first


def test_a_failed_parse_is_never_answered_with_an_older_value():
    memo = Memo()
    memo.get("a", b"1", object)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            memo.get("a", b"2", lambda: 1 / 0)


def test_keep_forgets_the_other_slots():
    memo = Memo()
    kept, dropped = memo.get("a", b"", object), memo.get("b", b"", object)
    memo.retain({"a"})
    assert memo.get("a", b"", object) is kept
    assert memo.get("b", b"", object) is not dropped


async def test_overlapping_parses_each_get_the_value_of_their_own_content():
    memo = Memo()
    slow = memo.aget("a", b"old", lambda: asyncio.sleep(0.01, "old"))
    quick = memo.aget("a", b"new", lambda: asyncio.sleep(0, "new"))
    assert await asyncio.gather(slow, quick) == ["old", "new"]
    assert await memo.aget("a", b"new", lambda: asyncio.sleep(0, "parsed again")) == "parsed again"
    assert await memo.aget("a", b"new", pytest.fail) == "parsed again"
