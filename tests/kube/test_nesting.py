import json

from hypothesis import given
from hypothesis import strategies as st

from trainingclusters.api.meta import Meta
from trainingclusters.kube.nesting import MAX_DEPTH, FlattenedContent, flatten_managed_fields

METADATA = {"namespace": "n", "name": "a", "uid": "u", "generation": 1, "resourceVersion": "1"}
awkward = st.text('{}[]"\\,:\n') | st.just('"managedFields":[' + "{" * 300)


def stored(fields, **metadata):
    metadata |= METADATA | {"creationTimestamp": "2026-01-01T00:00:00Z"}
    managed = f'"managedFields":[{{"manager":"m","fieldsV1":{fields}}}]'
    return f'{{"metadata":{{{managed},{json.dumps(metadata)[1:]}}}'.encode()


def nested(depth, key="f:a"):
    return f'{{"f:b":{{}},{json.dumps(key)}:' * depth + "{}" + "}" * depth


@given(awkward, st.integers(0, MAX_DEPTH - 2))
def test_no_text_or_breadth_makes_an_object_too_deep(text, depth):
    data = stored(nested(depth, text), annotations={text: text})
    assert flatten_managed_fields(data) == data


@given(awkward, st.sampled_from([MAX_DEPTH, 2000]))
def test_a_deep_object_keeps_all_else_and_is_never_pruned(text, depth):
    data = b"[%s,%s]" % (stored(nested(depth, text), annotations={"a": text}), stored("{}"))
    deep, plain = (each["metadata"] for each in json.loads(flatten_managed_fields(data)))
    assert deep["annotations"] == {"a": text}
    assert (Meta.from_wire(deep).externally_managed, Meta.from_wire(plain).externally_managed) == (
        True,
        False,
    )


async def test_a_watch_is_flattened_wherever_its_chunks_end():
    data = b"\n".join([stored(nested(2000)), stored("{}"), stored(nested(2000))])

    class Content:
        async def iter_chunked(self, size):
            for start in range(0, len(data), size):
                yield data[start : start + size]

    text = b"".join([each async for each in FlattenedContent(Content()).iter_chunked(777)])
    assert [json.loads(line)["metadata"]["name"] for line in text.splitlines()] == ["a"] * 3
