from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.providers.tir.invented import JSON, damaged, envelope, success
from trainingclusters.providers import errors


@pytest.mark.parametrize(
    ("status", "body", "error"),
    [
        (401, b"<html>", errors.InvalidCredentials),
        (200, {"code": 401, "data": {}}, errors.InvalidCredentials),
        (404, {"code": 401}, errors.InvalidCredentials),
        (200, {"status_code": "403"}, errors.PermissionDenied),
        (200, {"code": 429}, errors.RateLimited),
        (408, b"", errors.ProviderUnavailable),
        (502, {"code": 404}, errors.ProviderUnavailable),
        (200, {"code": 500, "data": []}, errors.ProviderUnavailable),
        (404, {"detail": "Not found."}, errors.NotFound),
        (400, {"errors": "No such cluster"}, errors.NotFound),
        (200, {"code": 404, "data": {}}, errors.NotFound),
        (404, {"code": 404, "data": {"id": 42}}, errors.InvalidResponse),
        (404, {"message": "no route"}, errors.InvalidResponse),
        (404, b"<html>", errors.InvalidResponse),
        (410, {"code": 410}, errors.InvalidResponse),
        (302, success({}), errors.InvalidResponse),
        (200, success([]) | {"errors": True}, errors.InvalidResponse),
        (200, success([]) | {"errors": "Try later"}, errors.InvalidResponse),
        (200, success([]) | {"detail": "Try later"}, errors.InvalidResponse),
        (200, {"code": 200}, errors.InvalidResponse),
        (200, {}, errors.InvalidResponse),
        pytest.param(200, b"[" * 100_000, errors.InvalidResponse, id="deep"),
    ],
)
def test_failures(status, body, error):
    with pytest.raises(errors.ProviderError) as caught:
        envelope(body, status)
    assert type(caught.value) is error


@pytest.mark.parametrize("paging", [{"total_count": 3}, {"total_page_number": 2}])
def test_an_unpaged_list_that_admits_to_more_is_refused(paging):
    with pytest.raises(errors.InvalidResponse, match="only part"):
        envelope(success([1, 2], **paging)).all_items()


@given(JSON | damaged(success([], total_count=0)), st.sampled_from([200, 302, 400, 404, 500]))
def test_any_reply_is_a_success_or_a_provider_error(body, status):
    with suppress(errors.ProviderError):
        envelope(body, status)
        assert status == 200
