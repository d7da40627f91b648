"""Reads a provider from the caller's machine, with credentials that the caller holds."""

import json
from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from pathlib import Path

from trainingclusters.api.base import duration
from trainingclusters.api.source import SourceSpec
from trainingclusters.cli.documents import Chart, Point, UsageCharts
from trainingclusters.cli.errors import Failure
from trainingclusters.cli.mirror import Mirror
from trainingclusters.providers import protocol
from trainingclusters.providers.errors import InvalidCredentials, ProviderError
from trainingclusters.providers.http import Http
from trainingclusters.providers.settings import Settings

MAX_KEY_BYTES = 64 * 2**10
OWN = "your own Google credentials"
_TIR_KEYS = ("api_key", "auth_token")
_TIR_CONFIG = "the JSON config that TIR's console offers for an API token, with api_key and auth_token"


def provider(spec: SourceSpec, *, settings: Settings, http: Http) -> protocol.Provider:
    # The ambient identity is the caller's own, so there is no tenant to keep from it.
    return protocol.load(
        spec.provider, settings=replace(settings, ambient_identities=(("*", "*"),)), http=http
    )


def secret_from(key_file: Path | None, spec: SourceSpec) -> Mapping[str, bytes] | None:
    """The file as a source's Secret would hold it. None stands for the caller's own Google credentials."""
    tir = spec.provider == "TIR"
    if key_file is None:
        if tir:
            raise InvalidCredentials(f"TIR needs --key-file: {_TIR_CONFIG}.")
        return None
    try:
        with key_file.open("rb") as stream:
            content = stream.read(MAX_KEY_BYTES + 1)
    except OSError as error:
        raise Failure(f"Cannot read the key file {key_file}: {error.strerror}.") from None
    if not tir:
        return {"key.json": content}
    with suppress(ValueError, RecursionError, KeyError, TypeError, AttributeError):
        config = json.loads(content)
        return {key: config[key].encode() for key in _TIR_KEYS}
    raise InvalidCredentials(f"{key_file} is not {_TIR_CONFIG}.")


def advice(error: ProviderError, *, own: bool) -> str:
    """A provider's messages are written for the operator, which has other ways to get an identity."""
    if own and isinstance(error, InvalidCredentials):
        return (
            "You have no Google credentials that work. Pass --key-file, or run:"
            " gcloud auth application-default login"
        )
    return str(error)


async def usage(
    mirror: Mirror,
    source: SourceSpec,
    *,
    settings: Settings,
    key_file: Path | None,
    window: str,
    node: str | None,
) -> UsageCharts:
    try:
        secret = secret_from(key_file, source)
    except ProviderError as error:
        raise Failure(str(error)) from None
    identity = None
    async with aclosing(Http()) as http:
        try:
            reader = provider(source, settings=settings, http=http).reader(
                spec=source, location=mirror.spec.location, namespace=mirror.meta.namespace, secret=secret
            )
            identity = await reader.identity()
            series = await reader.usage(mirror.spec.cluster_id, window=duration(window), node=node)
        except ProviderError as error:
            who = f"as {identity}" if identity else f"with {key_file or OWN}"
            raise Failure(f"Cannot read usage {who}. {advice(error, own=secret is None)}") from None
    return UsageCharts(
        cluster=mirror.subject(),
        time=mirror.now,
        warnings=mirror.caveats(),
        identity=identity,
        window=window,
        node=node,
        series=tuple(
            Chart(
                name=each.name, unit=each.unit, points=tuple(Point(time=t, value=v) for t, v in each.points)
            )
            for each in series
        ),
    )
