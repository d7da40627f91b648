import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cli.samples import draw
from trainingclusters.cli.commands.check import view
from trainingclusters.cli.commands.check.document import Check
from trainingclusters.cli.commands.check.shapes import ShapeRecorder
from trainingclusters.providers.http import Reply, Request

REQUEST = Request(
    service="TIR",
    operation="list",
    budget=None,
    url="",
    params=[("apikey", "OnlyLettersKey")],
    headers={"Authorization": "Bearer lettersonlytoken"},
)


def shapes(body):
    seen = ShapeRecorder()
    seen.add(
        Reply(
            request=REQUEST, status=200, body=body if isinstance(body, bytes) else json.dumps(body).encode()
        )
    )
    return seen.build_document(Check(ok=True, sources=()))


def test_types_are_merged_across_items():
    report = shapes({"data": [{"id": 1, "plan": None, "ipv4": []}, {"id": "2", "plan": {"price": 1.5}}]})
    assert draw(report, view.render_shapes).splitlines()[2:] == [
        "TIR list (HTTP 200)",
        "  .data[].id: integer | string",
        "  .data[].ipv4: array",
        "  .data[].plan: null | object",
        "  .data[].plan.price: number",
    ]


@pytest.mark.parametrize(
    "key",
    [
        "onlyletterskey",
        "bad_OnlyLettersKey",
        "lettersonlytoken",
        "lettersonly",
        "alpha",
        "node_12",
        "a@b.example",
        "42",
    ],
)
def test_a_key_that_is_data_is_hidden(key):
    (reply,) = shapes({"code": 200, "name": "clusters/alpha", key: {"cpu": 1}}).replies
    assert reply.fields == {".*.cpu": ("integer",), ".code": ("integer",), ".name": ("string",)}


def test_the_keys_of_a_map_are_hidden_even_where_they_look_like_fields():
    body = {
        "userLabels": {"owner": "x"},
        "data": {"n-1": 1, "login": 1},
        "metadata": {"@type": "t", "verb": "v"},
    }
    assert list(shapes(body).replies[0].fields) == [
        ".data.*",
        ".metadata.@type",
        ".metadata.verb",
        ".userLabels.*",
    ]


@pytest.mark.parametrize(
    ("body", "kind"), [(b"<html>", "not JSON"), (b"", "empty"), (b"[" * 99999, "not JSON")], ids=range(3)
)
def test_a_reply_that_is_not_json(body, kind):
    assert shapes(body).replies[0].fields == {".": (kind,)}


@given(
    st.recursive(
        st.sampled_from(["§value", 987654, 9876.5]),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=6), inner, max_size=3),
    )
)
def test_no_value_and_no_escape_comes_out(body):
    shown = draw(shapes(body), view.render_shapes, styled=True)
    assert shown.isascii()
    assert "9876" not in shown
    assert "\x1b" not in shown


def test_the_keys_that_people_choose_in_a_pod_are_hidden():
    chosen = {"project": "x"}
    pod = {
        "metadata": {"labels": chosen, "annotations": chosen},
        "spec": {"nodeSelector": chosen, "csi": {"volumeAttributes": chosen}, "flex": {"options": chosen}},
    }
    assert list(shapes(pod).replies[0].fields) == [
        ".metadata.*.*",
        ".spec.csi.volumeAttributes.*",
        ".spec.flex.options.*",
        ".spec.nodeSelector.*",
    ]
