import re
from types import SimpleNamespace

import pytest

from tests.controllers.rig import START, source
from trainingclusters.polling.credentials import Credentials


async def resolve(ambient, **spec):
    """For a source in namespace ns, with project p and no secretRef. The provider itself checks nothing."""
    provider = SimpleNamespace(reader=lambda **_: "a reader")
    made = source(**spec)
    credentials = Credentials(
        made, secrets=None, load=lambda _: provider, ambient=ambient, allowed=(), local_reader=None
    )
    return await credentials.reader(made.spec.locations[0], since=START)


@pytest.mark.parametrize("pair", [("ns", "p"), ("*", "p"), ("ns", "*")])
async def test_the_operators_own_identity_is_for_those_allowed(pair):
    assert await resolve([("other", "*"), pair]) == "a reader"


@pytest.mark.parametrize("ambient", [[], [("other", "p")], [("ns", "other")], [("ns", "q"), ("other", "p")]])
async def test_and_for_nobody_else(ambient):
    fault = await resolve(ambient)
    assert fault.reason == "InvalidCredentials"
    assert re.search("secretRef.*--ambient-identity ns=p", fault.message)


async def test_a_provider_without_such_an_identity_always_needs_a_secret():
    fault = await resolve([("*", "*")], provider="TIR", project=None, locations=["Delhi"])
    assert "spec.secretRef to a Secret that holds api_key and auth_token" in fault.message
