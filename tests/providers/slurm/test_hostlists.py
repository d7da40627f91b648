import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainingclusters.providers.errors import InvalidResponse
from trainingclusters.providers.slurm import hostlists
from trainingclusters.providers.slurm.hostlists import Expander


@pytest.mark.parametrize(
    "hostlist",
    [
        "n[1-99999999999]",
        "n[1-999999]",
        "a[1-60000],b[1-60000]",
        "r[0-1000]n[0-1000]",
        "n[" + "1-999999," * 9 + "1]",
    ],
)
def test_a_list_that_expands_without_bound_is_refused(hostlist):
    with pytest.raises(InvalidResponse, match="which is the limit"):
        Expander().expand(hostlist)


def test_the_limit_is_for_all_the_lists_of_a_read(monkeypatch):
    monkeypatch.setattr(hostlists, "MAX_NAMES", 10)
    expander = Expander()
    assert len(expander.expand("n[1-9],m")) == 10
    with pytest.raises(InvalidResponse, match="more than 10 nodes"):
        expander.expand("one")


@pytest.mark.parametrize("hostlist", ["n[1-", "n]", "n[5-1]", "n[[1]]", "n[1-9/2]", "x" * 300 + "[1-2]"])
def test_a_malformed_list_is_refused(hostlist):
    with pytest.raises(InvalidResponse, match="cannot be read"):
        Expander().expand(hostlist)


@given(st.text("n01[],-@!*/", max_size=9))
def test_any_text_gives_names_or_a_clear_error(text):
    try:
        names = Expander().expand(text)
    except InvalidResponse:
        assert "[" in text or "]" in text
    else:
        assert all(name and not {*name} & {*"[],"} for name in names)
