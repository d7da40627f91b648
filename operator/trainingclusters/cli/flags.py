"""The arguments and flags that commands share, spelled as kubectl spells them.

Typer wants one parameter for each flag, and most commands have some thirty. So a command takes a whole group
as one parameter, such as `selection: SelectionFlags`. `expand_flag_groups` shows Typer the single flags, and
hands the command one value that is built from them.
"""

import functools
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, get_args
from urllib.parse import urlsplit

import typer

from trainingclusters.cli import completion
from trainingclusters.cli.options import (
    DirectReadOptions,
    OutputOptions,
    Selection,
    Target,
    connection_from,
    parse_name,
    parse_name_or_id,
    parse_namespace,
)
from trainingclusters.cli.spelling import CONNECTION_SWITCHES
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.model.providers import PROVIDERS, by_vendor
from trainingclusters.model.providers.info import Endpoint


@dataclass(frozen=True, eq=False)
class FlagGroup:
    """`Annotated` metadata for a parameter that stands for several flags."""

    flags: dict[str, Any]
    """The Typer annotation of each flag, by the name of its parameter."""
    build: Callable[[dict[str, Any]], object]
    """Makes the parameter's value from the values of all the command's flags."""


def expand_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wraps a command in a function whose signature has the flags of each group in place of the group."""
    parameters = inspect.signature(command, eval_str=True).parameters
    # Reversed, so that --help lists the most specific flags first and kubectl's last.
    groups = {
        name: group
        for name in reversed(parameters)
        for group in get_args(parameters[name].annotation)
        if isinstance(group, FlagGroup)
    }
    own = [each for each in parameters.values() if each.name not in groups]

    @functools.wraps(command)
    def run(**params: Any) -> None:
        built = {name: group.build(params) for name, group in groups.items()}
        command(**built, **{each.name: params[each.name] for each in own})

    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=flag)
        for group in groups.values()
        for name, flag in group.flags.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
    return run


def _flag(
    *names: str, metavar: str = "TEXT", help: str | None = None, type_: Any = str | None, **more: Any
) -> Any:
    """Returns the Typer annotation of a flag. A flag without help is hidden."""
    return Annotated[type_, typer.Option(*names, metavar=metavar, help=help, hidden=help is None, **more)]


# How to reach the API server.

_CONNECTION_VALUES = {
    "context": _flag(
        "--context", metavar="NAME", help="The context to use.", autocompletion=completion.contexts
    ),
    "kubeconfig": _flag("--kubeconfig", metavar="FILE", help="By default, KUBECONFIG or ~/.kube/config."),
    "as_user": _flag("--as", metavar="USER", help="The user to impersonate."),
    "as_uid": _flag("--as-uid"),
    "as_group": _flag("--as-group", type_=list[str] | None),
    "as_user_extra": _flag("--as-user-extra", type_=list[str] | None),
    "cluster": _flag("--cluster"),
    "user": _flag("--user"),
    "server": _flag("--server", "-s"),
    "tls_server_name": _flag("--tls-server-name"),
    "certificate_authority": _flag("--certificate-authority", metavar="FILE"),
    "client_certificate": _flag("--client-certificate", metavar="FILE"),
    "client_key": _flag("--client-key", metavar="FILE"),
    "token": _flag("--token"),
    "username": _flag("--username"),
    "password": _flag("--password"),
    "request_timeout": _flag("--request-timeout"),
    "cache_dir": _flag("--cache-dir"),
}
_CONNECTION = _CONNECTION_VALUES | {
    flag[2:].replace("-", "_"): _flag(flag, type_=bool | None) for flag in CONNECTION_SWITCHES
}

KubectlFlags = Annotated[ConnectionFlags, FlagGroup(_CONNECTION, connection_from)]

# Which clusters a command is about.


_Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        callback=parse_name,
        autocompletion=completion.clusters,
        help="A TrainingCluster, as NAME or tc/NAME.",
    ),
]
_OptionalName = Annotated[
    str | None,
    typer.Argument(
        metavar="NAME",
        callback=parse_name_or_id,
        autocompletion=completion.clusters,
        help="A TrainingCluster, or a remote cluster's ID.",
    ),
]
_NAMESPACE = _flag(
    "--namespace",
    "-n",
    metavar="NS",
    help="The namespace. By default, the context's.",
    callback=parse_namespace,
    autocompletion=completion.namespaces,
)
_TARGET = {
    "name": _Name,
    "namespace": _NAMESPACE,
    "all_namespaces": _flag("--all-namespaces", "-A", help="Find the name in any namespace.", type_=bool),
} | _CONNECTION
_SCOPE = {
    "selector": _flag("--selector", "-l", metavar="LABELS", help="A label selector, as for kubectl."),
    "namespace": _NAMESPACE,
    "all_namespaces": _flag("--all-namespaces", "-A", help="Look in every namespace.", type_=bool),
} | _CONNECTION


def _target(params: dict[str, Any]) -> Target:
    return Target(params["name"], params["namespace"], params["all_namespaces"], connection_from(params))


def _selection(params: dict[str, Any]) -> Selection:
    name, selector, namespace = map(params.get, ("cluster_name", "selector", "namespace"))
    return Selection(name, selector, namespace, params["all_namespaces"], connection_from(params))


TargetFlags = Annotated[Target, FlagGroup(_TARGET, _target)]
"""NAME, -n and -A."""
ScopeFlags = Annotated[Selection, FlagGroup(_SCOPE, _selection)]
"""-l, -n and -A."""
SelectionFlags = Annotated[Selection, FlagGroup({"cluster_name": _OptionalName} | _SCOPE, _selection)]
"""An optional NAME, -l, -n and -A."""

# How to reach the providers.


def _endpoint_flag(endpoint: Endpoint) -> Any:
    is_template = "{service}" in endpoint.default

    def parse(value: str) -> str:
        if is_template and "{service}" not in value:
            raise typer.BadParameter(f"must contain {{service}}, as in {endpoint.default}")
        try:
            parts = urlsplit(value.replace("{service}", "service"))
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or any(character in value.replace("{service}", "") for character in "{}?# "):
            raise typer.BadParameter("must be an http or https URL without a query")
        return value.rstrip("/")

    variable = f"TRAININGCLUSTERS_{endpoint.name.upper()}_ENDPOINT"
    metavar = "TEMPLATE" if is_template else "URL"
    return _flag(metavar=metavar, help=endpoint.help, type_=str, envvar=variable, callback=parse)


_ENDPOINTS = {f"{each.endpoint.name}_endpoint": each.endpoint for each in PROVIDERS.values() if each.endpoint}
_ENDPOINT_FLAGS = {name: _endpoint_flag(each) for name, each in _ENDPOINTS.items()}
_DIRECT = {provider: each.direct_flag for provider, each in PROVIDERS.items() if each.direct_flag}
_DIRECT_FLAGS = {
    each.name: _flag(f"--{each.name}", metavar=each.metavar, help=each.help, type_=list[str] | None)
    for each in _DIRECT.values()
}
KeyFile = Annotated[
    Path | None,
    typer.Option(
        "--key-file",
        envvar="TRAININGCLUSTERS_KEY_FILE",
        metavar="FILE",
        help=by_vendor(lambda each: each.key_file),
    ),
]
_FILENAMES = _flag(
    "--filename",
    "-f",
    metavar="FILE",
    help="Read the provider of the sources in this file or directory, and not Kubernetes; repeatable.",
    type_=list[str] | None,
)


def _endpoints(params: dict[str, Any]) -> dict[str, str]:
    return {each.name: params[name] for name, each in _ENDPOINTS.items()}


def _direct_read(params: dict[str, Any]) -> DirectReadOptions:
    named = dict.fromkeys(
        (name, value) for name, flag in _DIRECT.items() for value in params[flag.name] or ()
    )
    return DirectReadOptions(params["filenames"] or (), params["key_file"], _endpoints(params), tuple(named))


EndpointFlags = Annotated[dict[str, str], FlagGroup(_ENDPOINT_FLAGS, _endpoints)]
DirectReadFlags = Annotated[
    DirectReadOptions,
    FlagGroup({"filenames": _FILENAMES, "key_file": KeyFile} | _DIRECT_FLAGS | _ENDPOINT_FLAGS, _direct_read),
]
"""-f, --key-file, a provider's own flag such as --slurm, and the endpoints."""

# How to print the document.


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"
    WIDE = "wide"
    NAME = "name"


class FormatOrCsv(StrEnum):
    JSON = "json"
    YAML = "yaml"
    WIDE = "wide"
    NAME = "name"
    CSV = "csv"


class FormatOrHtml(StrEnum):
    JSON = "json"
    YAML = "yaml"
    WIDE = "wide"
    NAME = "name"
    CSV = "csv"
    HTML = "html"


def output_flags(*, sort_columns: Collection[str] = (), csv: bool = False, html: bool = False) -> FlagGroup:
    """Returns the group of -o and --no-headers, with --sort-by if the command has `sort_columns`."""
    about = "A document for programs, names alone, or all that a view has."
    formats = FormatOrHtml if html else FormatOrCsv if csv else Format
    flags = {
        "output": Annotated[formats | None, typer.Option("--output", "-o", case_sensitive=False, help=about)],
        "no_headers": _flag("--no-headers", help="Print only the rows of a table.", type_=bool),
    }
    if sort_columns:
        flags["sort_by"] = _flag(
            "--sort-by",
            metavar="KEY",
            help="A column, or a field of the items in the JSON, such as .name.",
            autocompletion=lambda: [name.lower() for name in sort_columns],
        )
    return FlagGroup(
        flags, lambda params: OutputOptions(params["output"], not params["no_headers"], params.get("sort_by"))
    )


OutputFlags = Annotated[OutputOptions, output_flags()]

# The defaults of the flags in groups, where they are not None.
_DEFAULTS = {"name": inspect.Parameter.empty, "all_namespaces": False, "no_headers": False} | {
    name: each.default for name, each in _ENDPOINTS.items()
}

# Single flags that several commands have.

TIME_FORMS = "a duration such as 7d, a month such as 2026-01, a day such as 2026-01-31, or an RFC 3339 time"
Until = Annotated[
    str | None,
    typer.Option(
        "--until",
        metavar="WHEN",
        help="The end of the window, which includes a day or a month that it names. By default, now.",
    ),
]
Timeout = Annotated[
    str, typer.Option("--timeout", metavar="DURATION", help="How long to wait, such as 90s or 2h.")
]


def operator_option(name: str, help: str, *, negatable: bool = False, **more: Any) -> Any:
    """Returns a flag that can also be set by a TRAININGCLUSTERS_* variable, as those of the operator can."""
    variable = f"TRAININGCLUSTERS_{name.replace('-', '_').upper()}"
    return typer.Option(
        f"--{name}/--no-{name}" if negatable else f"--{name}", envvar=variable, help=help, **more
    )


ServedNamespaces = Annotated[
    list[str] | None,
    operator_option("namespace", "A namespace to serve; repeatable. By default, all.", metavar="NS"),
]
