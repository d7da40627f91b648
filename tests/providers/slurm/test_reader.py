"""The reader against a small server, for the answers that the sandbox's Slurm cannot be made to give."""

import base64
import json
import shlex
import sys
from contextlib import aclosing

import pytest
import trustme

from tests import servers
from tests.controllers.rig import source
from tests.providers.slurm.replies import META, SPEC, decoded, document, node, number, partition
from trainingclusters.providers import errors
from trainingclusters.providers.http import Http
from trainingclusters.providers.slurm import jobs, reader, scontrol, wire
from trainingclusters.providers.slurm.credentials import from_secret


def token(**claims):
    parts = ({"alg": "HS256"}, claims, "signature")
    return ".".join(
        base64.urlsafe_b64encode(json.dumps(each).encode()).decode().rstrip("=") for each in parts
    )


TOKEN = token(sun="reader", exp=2**32)
ITEMS = {"nodes": [node("n")], "partitions": [partition("train")], "reservations": []}


def slurmrestd(*versions, **overrides):
    def answer(request):
        *_, version, resource = request.path.partition("?")[0].split("/")
        if version not in (versions or ["v0.0.45"]):
            return 404, "Unable find requested URL"
        return overrides.get(resource) or (200, document(resource, ITEMS[resource]))

    return answer


async def read(server, *, times=1, url="http://127.0.0.1:{}", **secret):
    spec = source(**SPEC | {"endpoint": url.format(server.port)}).spec
    async with aclosing(Http(requests_per_second=1000)) as http:
        made = reader.create(None, http).reader(
            spec=spec, location="", secret={"token": TOKEN.encode()} | secret
        )
        return [(await made.list()).entries[""].result.unpack() for _ in range(times)][-1]


async def test_it_speaks_the_newest_version_that_both_know_and_remembers_it():
    with servers.recorder(answer=slurmrestd("v0.0.41", "v0.0.43", "v0.0.99")) as server:
        await read(server, times=2, url="HTTP://127.0.0.1:{}/behind/proxy/")
    paths = [each["path"].removeprefix("/behind/proxy/slurm/v0.0.") for each in server.seen]
    assert paths == ["45/nodes", "44/nodes", *[f"43/{each}" for each in ITEMS] * 2]


def failed(error_number, **fields):
    return document("nodes", [], errors=[{"error_number": error_number, "error": f"No {TOKEN}"}], **fields)


# As Slurm 22.05.8 answers.
OLD_PING = {"meta": {"plugin": {"type": "openapi/v0.0.38"}, "Slurm": {"release": "22.05.8"}}, "errors": []}


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        (slurmrestd(nodes=(200, failed(9000))), errors.InvalidResponse, r"nodes: No \[redacted\]"),
        (
            slurmrestd(nodes=(200, document("nodes", [], errors=[{"error": f"{'x' * 950} {TOKEN}"}]))),
            errors.InvalidResponse,
            r"x \[redacted\]",
        ),
        (slurmrestd(reservations=(200, failed(2002))), errors.PermissionDenied, "PrivateData"),
        (slurmrestd(nodes=(500, failed(1007))), errors.InvalidCredentials, "does not accept"),
        (slurmrestd(nodes=(401, "Authentication failure")), errors.InvalidCredentials, "scontrol token"),
        (slurmrestd(partitions=(502, {"meta": META})), errors.ProviderUnavailable, "slurmctld"),
        (slurmrestd(nodes=(429, "")), errors.RateLimited, "throttling"),
        (slurmrestd(nodes=(200, {"meta": META})), errors.InvalidResponse, "without a usable nodes"),
        (slurmrestd(nodes=(200, "<html>")), errors.InvalidResponse, "not Slurm's JSON"),
        (slurmrestd(nodes=(200, document("nodes", [node("n")] * 2))), errors.InvalidResponse, "one name"),
        (slurmrestd(nodes=(200, document("nodes", [{"name": "n"}]))), errors.InvalidResponse, "nodes.state"),
        (slurmrestd("v0.0.38", ping=(200, OLD_PING)), errors.InvalidResponse, "22.05.8 is too old.*23.11"),
        (slurmrestd("v9"), errors.InvalidResponse, "no version of Slurm's API"),
    ],
)
async def test_a_bad_answer_is_no_listing(answer, error, words):
    with servers.recorder(answer=answer) as server, pytest.raises(error, match=words) as raised:
        await read(server)
    assert type(raised.value) is error


async def test_a_redirect_is_not_followed():
    with servers.recorder(answer=slurmrestd()) as other:
        away = (307, "", ("Location", f"http://127.0.0.1:{other.port}/slurm/v0.0.45/nodes"))
        with (
            servers.recorder(answer=lambda _: away) as server,
            pytest.raises(errors.InvalidResponse, match="Redirects"),
        ):
            await read(server)
    assert other.seen == []


async def test_the_secrets_authority_is_trusted_for_that_source_alone():
    ca, url = trustme.CA(), "https://127.0.0.1:{}"
    saved = b"\xef\xbb\xbf" + ca.cert_pem.bytes().replace(b"\n", b"\r\n")
    with servers.recorder(ca, "127.0.0.1", answer=slurmrestd()) as server:
        assert (await read(server, url=url, **{"ca.crt": saved})).remote.name == "lab"
        for secret in ({}, {"ca.crt": trustme.CA().cert_pem.bytes()}):
            with pytest.raises(errors.ProviderUnavailable, match=r"not trusted.*ca\.crt"):
                await read(server, url=url, **secret)


@pytest.mark.parametrize(
    "saved", ["{}", "SLURM_JWT={}\n", "\ufeffSLURM_JWT={}\r\n", 'export SLURM_JWT="{}"\n', " Bearer {}"]
)
def test_a_token_as_it_is_saved(saved):
    found = from_secret({"token": saved.format(TOKEN).encode(), "user": b"\n", "ca.crt": b""})
    assert found.headers == {"X-SLURM-USER-TOKEN": TOKEN, "X-SLURM-USER-NAME": "reader"}
    assert from_secret({"token": b"opaque", "user": b"other\r\n"}).headers["X-SLURM-USER-NAME"] == "other"


@pytest.mark.parametrize(
    ("secret", "words"),
    [
        ({}, "no key token"),
        ({"Token": b"hunter2"}, "Rename its key Token to token"),
        ({"token": b"SLURM_JWT=\n"}, "is empty"),
        ({"token": "hunter2".encode("utf-16")}, "UTF-8"),
        ({"token": b'{"api_key":"hunter2"}'}, "no token has"),
        ({"token": b"hunter2", "user": b"a\nX-Evil: 1"}, "line break"),
        ({"token": b"hunter2", "ca.crt": b"hunter2"}, "PEM"),
        ({"token": b"hunter2", "CA_crt": b""}, "Rename its key CA_crt to ca.crt"),
    ],
)
def test_a_bad_secret_gets_its_cause_and_is_not_quoted(secret, words):
    with pytest.raises(errors.InvalidCredentials, match=words) as raised:
        from_secret(secret)
    assert "hunter2" not in str(raised.value)


def command(script):
    """A stand-in for scontrol. `what` is its last argument."""
    prelude = f"import json, sys, time; what = sys.argv[-1]; items = {ITEMS!r}; meta = {META!r}\n"
    return shlex.join([sys.executable, "-c", prelude + script])


async def test_a_greeting_and_bytes_that_are_not_utf8_do_no_harm():
    script = (
        "text = json.dumps({'meta': meta, what: items.get(what)}).encode().replace(b'\"lab', b'\"\\xe9lab')\n"
        "sys.stdout.buffer.write(b'Welcome {user}\\r\\n' + text + b'\\r\\n')"
    )
    assert (
        await reader.SlurmReader(scontrol.Scontrol(command(script))).read("")
    ).unpack().remote.name == "\ufffdlab"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        # The first is what Slurm 22.05.8 does.
        (
            command(
                "print('slurm-wlm 22.05.8') if 'version' in what else sys.exit('unrecognized option --json')"
            ),
            "22.05.8 is too old",
        ),
        (command("print(json.dumps({'meta': {'Slurm': {'release': '23.02.7'}}}))"), "23.02.7 is too old"),
        (command("print('Connection refused', file=sys.stderr); sys.exit(255)"), "255.*Connection refused"),
        (command("print(json.dumps({'meta': meta, what: []})); sys.exit(1)"), "exited with 1"),
        (command("print('hello')"), "printed no JSON"),
        (command("print('x' * 5000)"), "which is the limit"),
        ("no-such-program; true", "Cannot run no-such-program;"),
        ("ssh 'login", "quote"),
        (" ", "empty"),
    ],
)
async def test_a_command_that_fails_says_why(given, words, monkeypatch):
    monkeypatch.setattr(scontrol, "MAX_LIST_BYTES", 4000)
    with pytest.raises(errors.ProviderError, match=words):
        await reader.SlurmReader(scontrol.Scontrol(given)).list()


async def test_a_command_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(scontrol, "COMMAND_TIMEOUT", 0.1)
    with pytest.raises(errors.ProviderUnavailable, match="did not end"):
        await reader.SlurmReader(scontrol.Scontrol(command("time.sleep(60)"))).list()


def test_only_unfinished_jobs_are_listed_and_the_running_ones_first(monkeypatch):
    monkeypatch.setattr("trainingclusters.providers.limits.MAX_JOBS", 2)
    states = ["PENDING", "COMPLETED", "PENDING", "RUNNING"]
    greedy = {"tres_per_node": "gres/gpu:999999999", "node_count": number(9)}
    listed = [{"job_id": n, "job_state": [each]} | greedy for n, each in enumerate(states)]
    found = jobs.workloads(decoded(wire.Jobs, listed).items)
    assert [(each.id, each.accelerators) for each in found.workloads] == [("0", None), ("3", None)]
    assert [each.reason for each in found.unavailable] == ["TooLarge"]
