import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.providers.tir.invented import CREDENTIALS
from trainingclusters.providers.errors import InvalidCredentials
from trainingclusters.providers.tir.credentials import Credentials, from_secret

CLEAN = {"api_key": b"hush-key", "auth_token": b"hush-token"}


@pytest.mark.parametrize(
    "saved", [b"%b", b"%b\n", b"%b\r\n", b"\xef\xbb\xbf%b", b"Bearer %b", b"\xef\xbb\xbf bearer\t%b \r\n\r\n"]
)
def test_a_secret_as_people_save_it_equals_a_clean_one(saved):
    found = from_secret({key: saved % value for key, value in CLEAN.items()})
    assert found == Credentials(api_key="hush-key", auth_token="hush-token")
    assert "hush" not in repr(found) + found.digest


@pytest.mark.parametrize(
    ("secret", "cause"),
    [
        ({"api_key": b"hush"}, "no key auth_token"),
        ({"API_KEY": b"hush", "auth_token": b"hush"}, "Rename its key API_KEY to api_key"),
        ({"api_key": b"hush", "authToken": b"hush"}, "Rename its key authToken to auth_token"),
        (CLEAN | {"api_key": b"\n"}, "api_key is empty"),
        (CLEAN | {"auth_token": b"Bearer "}, "auth_token is empty"),
        (CLEAN | {"auth_token": b"hush\r\nX-Other: 1"}, "auth_token holds a space, a line break"),
        (CLEAN | {"auth_token": "hush\u2019".encode()}, "not printable ASCII"),
        (CLEAN | {"api_key": "hush".encode("utf-16")}, "UTF-8"),
        (CLEAN | {"api_key": b"hush" * 3000}, "longer than 8192"),
    ],
)
def test_a_bad_secret_is_explained_and_not_quoted(secret, cause):
    with pytest.raises(InvalidCredentials, match=cause) as caught:
        from_secret(secret)
    assert "hush" not in str(caught.value)
    assert caught.value.__context__ is None


@given(st.text(max_size=5), st.sampled_from([str, str.upper, quote, lambda text: quote(text, safe="")]))
def test_scrubbing_finds_an_echo_in_any_key_or_value(around, written):
    echoes = [around + written(each) + around for each in (CREDENTIALS.api_key, CREDENTIALS.auth_token)]
    data = [{echo: [echo], "created_by": {"name": "invented"}} for echo in echoes]
    text = json.dumps(CREDENTIALS.redact(data))
    assert "invented" not in text.lower()
    assert text.count("[redacted]") == 4


def test_a_short_credential_is_removed_without_spoiling_the_words_that_contain_it():
    credentials = from_secret({"api_key": b"k", "auth_token": b"not"})
    reply = {"sku_details": "?apikey=k&a", "status": "NotReady"}
    assert credentials.redact(reply) == reply | {"sku_details": "?apikey=[redacted]&a"}
