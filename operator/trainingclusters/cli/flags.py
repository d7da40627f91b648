"""Flags that the operator shares with the commands that read a provider."""

from typing import Annotated
from urllib.parse import urlsplit

import typer


def _url(value: str) -> str:
    try:
        parts = urlsplit(value.replace("{service}", "service"))
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or any(character in value.replace("{service}", "") for character in "{}?# "):
        raise typer.BadParameter("must be an http or https URL without a query")
    return value.rstrip("/")


def _template(value: str) -> str:
    if "{service}" not in value:
        raise typer.BadParameter("must contain {service}, as in https://{service}.googleapis.com")
    return _url(value)


GoogleEndpoint = Annotated[
    str,
    typer.Option(
        envvar="TRAININGCLUSTERS_GOOGLE_ENDPOINT",
        metavar="TEMPLATE",
        callback=_template,
        help="Where Google's APIs are. {service} stands for a service such as compute.",
    ),
]
TirEndpoint = Annotated[
    str,
    typer.Option(
        envvar="TRAININGCLUSTERS_TIR_ENDPOINT", metavar="URL", callback=_url, help="Where TIR's API is."
    ),
]
