import json
from datetime import UTC, datetime

import httpx
import jsonschema
import pytest
from google.auth.transport.requests import Request

from tests.sandbox.simulator.calls import credentials
from tests.support.simulator import Simulator


class Clock:
    def __init__(self):
        self.now = datetime(2026, 3, 1, 12, tzinfo=UTC)

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def sim(clock):
    with Simulator(clock=clock) as simulator:
        yield simulator


@pytest.fixture
def key(sim):
    return sim.access.google_key()


def client(base_url, token, **options):
    headers = {"Authorization": f"Bearer {token}"}
    # Plain HTTP, so skip the slow loading of certificate authorities.
    return httpx.Client(base_url=base_url, headers=headers, trust_env=False, verify=False, **options)


@pytest.fixture
def google(sim, key):
    signed = credentials(key)
    signed.refresh(Request())
    with client(sim.google_endpoint.format(service=""), signed.token) as session:
        yield session


@pytest.fixture
def tir_key(sim):
    return sim.access.tir_key(accounts=[77])


@pytest.fixture
def tir(sim, tir_key):
    params = {"apikey": tir_key["api_key"], "location": "Delhi"}
    with client(sim.tir_endpoint, tir_key["auth_token"], params=params) as session:
        yield session


@pytest.fixture
def validate(google_data):
    def check(document, api, root):
        schema = json.loads((google_data / "schemas" / f"{api}.schema.json").read_text())
        jsonschema.Draft202012Validator({**schema, "$ref": f"#/$defs/{root}"}).validate(document)

    return check
