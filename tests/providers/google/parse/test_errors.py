import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.providers.google.parse.samples import damaged
from trainingclusters.providers.errors import NotFound
from trainingclusters.providers.google import calls
from trainingclusters.providers.google.parse.errors import error_for


def denial(reason, **metadata):
    info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "metadata": metadata}
    return {"error": {"message": "FREE TEXT", "status": "PERMISSION_DENIED", "details": [{}, info]}}


def explained(status, body, call=calls.INSTANCES):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return error_for(status, data, call=call, project="my-project", location="us-central1")


def test_the_recordings(google_data):
    disabled = explained(403, (google_data / "captured/error.403.service-disabled.json").read_bytes())
    assert disabled.reason == "ApiDisabled"
    assert str(disabled).endswith("gcloud services enable spanner.googleapis.com --project 123456789123")
    legacy = explained(403, (google_data / "captured/error.403.compute-legacy.json").read_bytes())
    assert str(legacy) == (
        "The permission compute.instances.list is missing on the project my-project."
        " Grant roles/compute.viewer to the source's identity."
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (denial("IAM_PERMISSION_DENIED", permission="serviceusage.services.use"), "services.use is missing"),
        (denial("IAM_PERMISSION_DENIED", permission="a.b.c\nFREE TEXT"), "compute.instances.list is missing"),
        (
            denial("SERVICE_DISABLED", service="x; curl evil", consumer="projects/$(id)"),
            "enable compute.googleapis.com --project my-project",
        ),
        (denial("SECURITY_POLICY_VIOLATED"), "VPC Service Controls"),
        (denial("RATE_LIMIT_EXCEEDED"), "throttling"),
        ({"error": {"errors": [{"reason": "rateLimitExceeded"}]}}, "throttling"),
    ],
)
def test_only_checked_tokens_are_quoted(body, words):
    assert words in str(explained(403, body))


@given(
    st.sampled_from([302, 400, 401, 403, 404, 429, 500, 501]),
    st.binary() | damaged(denial("SERVICE_DISABLED")),
)
def test_any_error_is_put_in_our_words_and_is_not_absence(status, body):
    error = explained(status, body, calls.VERTEX_GET)
    assert "FREE TEXT" not in str(error)
    assert len(str(error)) <= 512
    assert not isinstance(error, NotFound)
