"""Groups of flags that a command gets by naming one parameter: `connection`, `target` and so on."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from trainingclusters.cli import completion
from trainingclusters.cli.options import (
    AllNamespaces,
    Display,
    Everywhere,
    Filenames,
    Files,
    KeyFile,
    Name,
    Namespace,
    NoHeaders,
    OptionalName,
    Output,
    RecordOutput,
    Selection,
    Selector,
    SortBy,
    Target,
    span,
)
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.model.providers import PROVIDERS
from trainingclusters.model.providers.info import Endpoint

EPILOG = (
    "kubectl's other connection flags work too: --cluster, --user, --server, --token, --as-group, --as-uid,"
    " --request-timeout, and those for certificates."
)


def _flag(
    *names: str, metavar: str = "TEXT", help: str | None = None, type_: Any = str | None, **more: Any
) -> Any:
    return Annotated[type_, typer.Option(*names, metavar=metavar, help=help, hidden=help is None, **more)]


_FLAGS = {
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
SWITCHES = ("--insecure-skip-tls-verify", "--disable-compression")
WITH_VALUE = ("-s", "--as", *(f"--{name.replace('_', '-')}" for name in _FLAGS if name != "as_user"))
_CONNECTION = _FLAGS | {flag[2:].replace("-", "_"): _flag(flag, type_=bool | None) for flag in SWITCHES}


def from_params(params: dict[str, Any], *, prompts: bool = True) -> ConnectionFlags:
    given = {name: params[name] for name in _CONNECTION if params.get(name)}
    if timeout := given.get("request_timeout"):
        seconds = f"{timeout}s" if re.fullmatch("[0-9]+", timeout) else timeout
        given["request_timeout"] = span(seconds, "--request-timeout").total_seconds() or None
    extra = [each.partition("=") for each in given.pop("as_user_extra", ())]
    if not all(key and separator for key, separator, _ in extra):
        raise typer.BadParameter("must be KEY=VALUE", param_hint="--as-user-extra")
    return ConnectionFlags(
        as_group=tuple(given.pop("as_group", ())),
        as_user_extra=tuple(each[::2] for each in extra),
        prompts=prompts,
        **given,
    )


def _endpoint_flag(endpoint: Endpoint) -> Any:
    is_template = "{service}" in endpoint.default

    def checked(value: str) -> str:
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

    variable, metavar = (
        f"TRAININGCLUSTERS_{endpoint.name.upper()}_ENDPOINT",
        "TEMPLATE" if is_template else "URL",
    )
    return _flag(metavar=metavar, help=endpoint.help, type_=str, envvar=variable, callback=checked)


_ENDPOINTS = {f"{each.endpoint.name}_endpoint": each.endpoint for each in PROVIDERS.values() if each.endpoint}
_ENDPOINT_FLAGS = {name: _endpoint_flag(each) for name, each in _ENDPOINTS.items()}
_DIRECT = {provider: each.direct_flag for provider, each in PROVIDERS.items() if each.direct_flag}
DIRECT_FLAGS = {
    each.name: _flag(f"--{each.name}", metavar=each.metavar, help=each.help, type_=list[str] | None)
    for each in _DIRECT.values()
}
_DEFAULTS = {"name": inspect.Parameter.empty, "everywhere": False, "no_headers": False} | {
    name: each.default for name, each in _ENDPOINTS.items()
}
_SCOPE = {"selector": Selector, "namespace": Namespace, "everywhere": AllNamespaces} | _CONNECTION


def _endpoints(params: dict[str, Any]) -> dict[str, str]:
    return {each.name: params[name] for name, each in _ENDPOINTS.items()}


def _files(params: dict[str, Any]) -> Files:
    direct = dict.fromkeys(
        (name, value) for name, flag in _DIRECT.items() for value in params[flag.name] or ()
    )
    return Files(params["filenames"] or (), params["key_file"], _endpoints(params), tuple(direct))


def _selection(params: dict[str, Any]) -> Selection:
    names = ("cluster_name", "selector", "namespace")
    name, selector, namespace = map(params.get, names)
    return Selection(name, selector, namespace, params["everywhere"], from_params(params))


def _display(params: dict[str, Any]) -> Display:
    return Display(params["output"], not params["no_headers"], params.get("sort_by"))


# For each parameter: the flags that stand for it, and what makes its value from theirs.
_GROUPS: dict[str, tuple[dict[str, Any], Callable[[dict[str, Any]], object]]] = {
    "connection": (_CONNECTION, from_params),
    "target": (
        {"name": Name, "namespace": Namespace, "everywhere": Everywhere} | _CONNECTION,
        lambda params: Target(params["name"], params["namespace"], params["everywhere"], from_params(params)),
    ),
    "scope": (_SCOPE, _selection),
    "selection": ({"cluster_name": OptionalName} | _SCOPE, _selection),
    "endpoints": (_ENDPOINT_FLAGS, _endpoints),
    "files": ({"filenames": Filenames, "key_file": KeyFile} | DIRECT_FLAGS | _ENDPOINT_FLAGS, _files),
    "display": ({"output": Output, "no_headers": NoHeaders}, _display),
    "table_display": ({"output": Output, "no_headers": NoHeaders, "sort_by": SortBy}, _display),
    "record_display": ({"output": RecordOutput, "no_headers": NoHeaders, "sort_by": SortBy}, _display),
}


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    parameters = inspect.signature(command).parameters
    groups = {name: _GROUPS[name] for name in reversed(parameters) if name in _GROUPS}
    own = [each for each in parameters.values() if each.name not in groups]

    @functools.wraps(command)
    def run(**params: Any) -> None:
        built = {name: build(params) for name, (_, build) in groups.items()}
        command(**built, **{each.name: params[each.name] for each in own})

    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=flag)
        for flags, _ in groups.values()
        for name, flag in flags.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
    return run
