"""Invented replies: the keys are the vendor's, the values are ours, and none came from the live service."""

import json

from hypothesis import strategies as st

from trainingclusters.providers.http import Reply, Request
from trainingclusters.providers.tir.credentials import Credentials
from trainingclusters.providers.tir.envelope import unwrap

CREDENTIALS = Credentials(api_key="invented+key/0123", auth_token="invented.token.4567")


def cluster(*, specs=None, plan=None, **changes):
    return {
        "id": 42,
        "name": "speech",
        "nodes_count": 2,
        "created_at": "2026-03-01T08:15:30.123456Z",
        "updated_at": "2026-03-02T14:30:00+05:30",
        "sku_details": {
            "specs": {"name": "8xH100", "sku_type": "H100", "gpu_card_type": "H100"}
            | {"cpu": 200, "gpu": 8, "memory": 1500, "gpu_memory": 640}
            | (specs or {}),
            "plan": {"sku_type": "hourly", "committed_days": 0, "unit_price": 1200, "currency": "INR"}
            | (plan or {}),
        },
    } | changes


def node(name="node_1", status="Ready", **changes):
    return {"name": name, "status": status, "total_gpu": 8, "allocated_gpu": 3, "free_gpu": 5} | changes


def success(data, **paging):
    return {"code": 200, "data": data, "errors": {}, "message": "Success", **paging}


def envelope(body, status=200):
    request = Request(service="TIR", operation="things.list", budget=None, url="")
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return unwrap(
        Reply(request=request, status=status, body=content), CREDENTIALS, fields_to_check="the spec"
    )


_KEYS = st.sampled_from(
    [*cluster(), *node(), *success(None), "project_id", "total_count", "timestamp", "values", "1767225600"]
)
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(), max_size=8)
    | st.sampled_from([10**400, "1e99", "7", "\ud800", "Ready", "0001-01-01T00:00:00+05:30", 1767225600])
)
JSON = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(_KEYS | st.text(max_size=3), inner, max_size=4)
    ),
    max_leaves=10,
)


def damaged(valid):
    """`valid` with any of its fields replaced, which reaches further into a parser than random JSON."""
    return st.dictionaries(st.sampled_from(list(valid)), SCALARS | JSON).map(lambda changes: valid | changes)
