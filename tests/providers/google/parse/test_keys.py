import base64
import json

import pytest
from hypothesis import given

from tests.providers.google.parse.samples import damaged
from trainingclusters.providers.errors import InvalidCredentials
from trainingclusters.providers.google.parse.keys import service_account

KEY = {"type": "service_account", "client_email": "a@b.test", "private_key": "PRIVATE", "token_uri": "x"}


def saved(**changes):
    return json.dumps(KEY | changes).encode()


@pytest.mark.parametrize(
    ("secret", "words"),
    [
        ({}, "has no keys"),
        ({"Key.JSON": saved()}, "spelled exactly so, and has Key.JSON"),
        ({"credentials.json": saved()}, "has credentials.json"),
        ({"key.json": b"\n"}, "is empty"),
        ({"key.json": base64.encodebytes(saved())}, "still in base64"),
        ({"key.json": saved()[:-9]}, "not valid JSON at line"),
        ({"key.json": saved() * 2}, "extra data"),
        ({"key.json": b"[" * 9000}, "not JSON text"),
        ({"key.json": b" " * 70_000}, "over 64 KiB"),
        ({"key.json": saved(type="external_account")}, "has the type external_account"),
        ({"key.json": saved(type="PRIVATE")}, "another type or none"),
        ({"key.json": saved(private_key=None)}, "no private_key"),
        ({"key.json": saved(private_key="PRIVATE" * 600)}, "4096 bits"),
        ({"key.json": saved(client_email="PRIVATE")}, "not an e-mail address"),
    ],
)
def test_a_bad_secret_is_named_and_not_quoted(secret, words):
    with pytest.raises(InvalidCredentials, match=words) as caught:
        service_account(secret)
    assert "PRIVATE" not in str(caught.value)


@given(damaged(KEY))
def test_only_the_signing_fields_pass(key):
    try:
        assert set(service_account({"key.json": json.dumps(key).encode()})) == {"client_email", "private_key"}
    except InvalidCredentials as error:
        assert "PRIVATE" not in str(error)
