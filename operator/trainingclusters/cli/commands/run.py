"""`trainingclusters run`."""

import gc
import logging
import os
import re
import sys
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated

import typer

from trainingclusters.api.names import DNS_LABEL
from trainingclusters.cli.flags import EndpointFlags, KubectlFlags, ServedNamespaces, operator_option
from trainingclusters.cli.options import parse_duration, parse_list, parse_namespaces
from trainingclusters.errors import Fatal
from trainingclusters.model.endpoints import AllowedEndpoint


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def _allowed(values: list[str] | None) -> Iterator[AllowedEndpoint]:
    for item in parse_list("--allow-endpoint", values, rf"(\*|{DNS_LABEL})=.+", "NS=URL"):
        if (allowed := AllowedEndpoint.parse(*item.split("=", 1))) is None:
            # The value is not repeated, as it may hold a password.
            raise typer.BadParameter(
                "each URL must be local, or only a scheme, a host and a port, as in https://*.example.com:6820",
                param_hint="--allow-endpoint",
            )
        yield allowed


def _address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"\[?(.*?)\]?:([0-9]{1,5})", text)
    if not found or int(found[2]) > 65535:
        raise typer.BadParameter(f"{text!r} is not HOST:PORT", param_hint="--http-address")
    return found[1], int(found[2])


def run(
    connection: KubectlFlags,
    endpoints: EndpointFlags,
    namespace: ServedNamespaces = None,
    ambient_identity: Annotated[
        list[str] | None,
        operator_option(
            "ambient-identity",
            "Where a source without secretRef may use the operator's own identity; repeatable."
            " Either side may be *.",
            metavar="NS=PROJECT",
        ),
    ] = None,
    allow_endpoint: Annotated[
        list[str] | None,
        operator_option(
            "allow-endpoint",
            "A scheme, host and port that the sources of a namespace may name as their endpoint; repeatable."
            " NS may be *, and the host may begin with *. The URL local is the operator's own cluster.",
            metavar="NS=URL",
        ),
    ] = None,
    max_requests_per_second: Annotated[
        float,
        operator_option(
            "max-requests-per-second",
            "The budget for each credential, service, project and location.",
            metavar="N",
        ),
    ] = 5,
    incident_retention: Annotated[
        str,
        operator_option(
            "incident-retention",
            "How long a closed TrainingIncident or TrainingAvailability is kept. With 0, neither is written"
            " or deleted.",
            metavar="DURATION",
        ),
    ] = "9600h",
    release_jobs: Annotated[
        bool,
        operator_option(
            "release-jobs",
            "Release each gated pod labelled trainingclusters.dev/wait-for once its cluster is Ready.",
            negatable=True,
        ),
    ] = False,
    http_address: Annotated[
        str,
        operator_option(
            "http-address", "Where to serve /healthz, /readyz and /metrics.", metavar="HOST:PORT"
        ),
    ] = "127.0.0.1:8080",
    leader_elect: Annotated[
        bool,
        operator_option(
            "leader-elect", "Act only while holding a Lease, so that replicas can stand by.", negatable=True
        ),
    ] = False,
    leader_election_namespace: Annotated[
        str | None,
        operator_option(
            "leader-election-namespace",
            "The Lease's namespace. By default, the pod's or the context's.",
            metavar="NS",
        ),
    ] = None,
    leader_election_id: Annotated[
        str,
        operator_option("leader-election-id", "The Lease's name. Each shard needs its own.", metavar="NAME"),
    ] = "trainingclusters",
    log_format: Annotated[
        LogFormat, operator_option("log-format", "How to log.", case_sensitive=False)
    ] = LogFormat.TEXT,
    log_level: Annotated[
        LogLevel, operator_option("log-level", "How much to log.", case_sensitive=False)
    ] = LogLevel.INFO,
) -> None:
    """Run the operator, in a pod or with KUBECONFIG."""
    if not 0.01 <= max_requests_per_second <= 10_000:
        raise typer.BadParameter("must be from 0.01 to 10000", param_hint="--max-requests-per-second")
    namespaces = parse_namespaces(namespace)
    identities = parse_list(
        "--ambient-identity", ambient_identity, rf"(\*|{DNS_LABEL})=(\*|[-a-z0-9.:]+)", "NS=PROJECT"
    )
    parse_list(
        "--leader-election-id", [leader_election_id], rf"{DNS_LABEL}(\.{DNS_LABEL})*", "the name of a Lease"
    )
    if leader_election_namespace is not None:
        parse_list(
            "--leader-election-namespace", [leader_election_namespace], DNS_LABEL, "the name of a namespace"
        )
    allowed = tuple(_allowed(allow_endpoint))
    address, retention = _address(http_address), parse_duration(incident_retention, "--incident-retention")

    if os.name != "posix":
        raise Fatal("The operator runs on Linux and macOS. Here, only the kubectl plugin works.")

    # httpx imports its own command line, with click, rich and pygments, unless that fails. It takes 4 MiB.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

    gc.set_threshold(20_000)  # Collect more often than a short command does, so that garbage stays small.

    import uvloop

    from trainingclusters import logs, network

    with network.no_default_authorities():
        from trainingclusters.controllers.operator import Operator, Options

    options = Options(
        connection=connection,
        namespaces=namespaces,
        endpoints=endpoints,
        ambient_identities=tuple(each.partition("=")[::2] for each in identities),
        allowed_endpoints=allowed,
        requests_per_second=max_requests_per_second,
        http_address=address,
        leader_elect=leader_elect,
        lease_namespace=leader_election_namespace,
        lease_name=leader_election_id,
        incident_retention=retention,
        release_jobs=release_jobs,
    )
    logs.configure(level=log_level, as_json=log_format is LogFormat.JSON)
    try:
        uvloop.run(Operator(options).run())
    except Fatal as error:
        logging.getLogger(__name__).error("%s", error)
        raise typer.Exit(1) from None
