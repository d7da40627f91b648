"""Real kubectl is the judge of what a piece of YAML means."""

import json

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.programs import kubectl_reads
from trainingclusters.kube.yaml_values import dump, load_all

HEAD = "apiVersion: a/v1\nkind: K\nmetadata: {name: k}\n"
PIECES = (*"0189_.+-:eExob", "0x", "0o", "0b", "f", "12345678901234567890")
SCALARS = st.lists(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=5)
    .map("".join)
    .filter(lambda text: text[-1] not in ":-"),
    min_size=40,
    max_size=40,
)
KNOWN = [
    *("y", "N", "yes", "Off", "oN", "~", "Null", "nULL", "=", "<<", "1:30", "2026-01-31"),
    *("1e3", "12e45678", "0o17", "017", "08", "0X1F", "1_000", "._5", ".1_0", "1."),
]


def for_kubectl(text):
    return json.loads(kubectl_reads("-", "--output=json", input=HEAD + text))["v"]


def for_us(text):
    (document,) = load_all((HEAD + text).encode())
    return document["v"]


def comparable(values):
    """kubectl's JSON has one type of number, and in Python True equals 1."""
    return [float(each) if type(each) in (int, float) else repr(each) for each in values]


@settings(max_examples=15)
@given(SCALARS)
@example(KNOWN)
def test_a_scalar_means_what_it_does_to_kubectl(scalars):
    text = "v:\n" + "".join(f"- {each}\n" for each in scalars)
    assert comparable(for_us(text)) == comparable(for_kubectl(text))


@settings(max_examples=5)
@given(SCALARS)
@example([*KNOWN, "", "→ 坏", "a\nb"])
def test_text_that_we_write_is_text_to_every_reader(scalars):
    text = dump({"v": scalars})
    assert for_kubectl(text) == for_us(text) == yaml.safe_load(text)["v"] == scalars


@pytest.mark.parametrize(
    "text",
    [
        "v:\t# A comment\n  a:\tb\t# Another\n  c: [d,\te]\t\n",
        "v: [&a 1, &a 2, *a]",
        "v: {<<: [{a: 1}, {a: 2, b: 2}], b: 3}",
        "v: {a: 1, <<: {a: 2}}",
        "v: {1: a, yes: b, 1.5: c, 1: d}",
        "v: [!!str 1, !!float 1.5, !!binary aGk=, '1', \"y\", !!set {a}]",
        "v:\n  a: |\n    1\n  b: >-\n    y\n  c:\n",
    ],
)
def test_a_structure_means_what_it_does_to_kubectl(text):
    assert for_us(text) == for_kubectl(text)
