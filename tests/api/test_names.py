import hashlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainingclusters.api.names import generated_name, label_value
from trainingclusters.model.base import clip

SUBDOMAIN = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:8]


@pytest.mark.parametrize(
    ("parts", "name"),
    [
        (("research", "us-central1", "llm"), "research-us-central1-llm"),
        (("a.b", "Delhi", "163"), "a.b-delhi-163"),
        (("s" * 47, "us-central1", "llm"), f"{'s' * 47}-us-central1-llm"),
        (("s" * 53, "us-central1", "llm"), f"{'s' * 53}-{digest('s' * 53 + '/us-central1/llm')}"),
        (("tir", "Delhi", "e2e_node_253"), f"tir-delhi-e2e-node-253-{digest('tir/Delhi/e2e_node_253')}"),
    ],
)
def test_generated_names_never_change(parts, name):
    assert generated_name(*parts) == name


@given(source=st.from_regex(SUBDOMAIN, fullmatch=True), remote=st.text() | st.text("a.-_"))
def test_any_remote_name_gives_a_legal_name_and_label(source, remote):
    name = generated_name(source, "Delhi", remote)
    assert re.fullmatch(SUBDOMAIN, name)
    assert len(name) <= 63
    assert re.fullmatch(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?", label_value(remote))


@given(text=st.text(st.characters()), limit=st.integers(1, 20))
def test_clipped_text_is_short_printable_and_stable(text, limit):
    clipped = clip(text, limit)
    assert len(clipped) <= limit
    assert clipped.isprintable()
    assert clip(clipped, limit) == clipped
