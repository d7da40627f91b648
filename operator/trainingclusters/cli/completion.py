"""Shell completion: the names of objects, and the protocol by which kubectl asks a plugin.

Completion prints no error. If anything fails it offers nothing, and the command will say what is wrong.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import typer

from trainingclusters.cli.options import connection_from
from trainingclusters.cli.spelling import command_first, for_typer
from trainingclusters.errors import Fatal, KubeError
from trainingclusters.model.providers import PROVIDERS

TIMEOUT_SECONDS = 3
# kubectl's library, Cobra, reads a directive from the last line: whether the shell should offer files.
_FILES, _NO_FILES = ":0", ":4"


def clusters(ctx: typer.Context, incomplete: str) -> list[str]:
    kind, slash, _ = incomplete.rpartition("/")
    return sorted({kind + slash + each["metadata"]["name"] for each in _cluster_objects(ctx)})


def clusters_or_nodes(ctx: typer.Context, incomplete: str) -> list[str]:
    """Offers clusters. Nodes are many, so it offers them only after `CLUSTER/`, or if no cluster matches."""
    before, slash, _ = incomplete.rpartition("/")
    if slash and (found := _status_values(ctx, "nodesStatus", "name", of=before)):
        return [f"{before}/{each}" for each in found]
    return [each for each in clusters(ctx, incomplete) if each.startswith(incomplete)] or nodes(ctx)


def nodes(ctx: typer.Context) -> list[str]:
    return _status_values(ctx, "nodesStatus", "name")


def models(ctx: typer.Context) -> list[str]:
    return _status_values(ctx, "pools", "acceleratorModel")


def pools(ctx: typer.Context) -> list[str]:
    return _status_values(ctx, "pools", "id")


def one_of(words: Sequence[str]) -> Callable[[str], list[str]]:
    """Returns the completion of a flag that takes these words in any letter case.

    Only what begins with the typed text can be offered, so that part keeps the case in which it was typed.
    """

    def complete(incomplete: str) -> list[str]:
        matching = (each for each in words if each.lower().startswith(incomplete.lower()))
        return [incomplete + each[len(incomplete) :] for each in matching]

    return complete


def _status_values(ctx: typer.Context, entries: str, field: str, *, of: str | None = None) -> list[str]:
    """Returns one field of each entry of a list in the status, of the named cluster or else of all.

    A provider chose these values and a shell will get them, so only plain words are kept.
    """
    named = (of or ctx.params.get("cluster_name") or "").rpartition("/")[2]
    objects = (
        each
        for each in _cluster_objects(ctx, with_status=True)
        if named in ("", each["metadata"]["name"], each["spec"].get("clusterId"))
    )
    values = {entry.get(field, "") for each in objects for entry in each["status"].get(entries, ())}
    return sorted(each for each in values if re.fullmatch(r"\w[-\w.]*", each))


def namespaces(ctx: typer.Context) -> list[str]:
    """Offers the namespaces that hold a TrainingCluster."""
    return sorted({each["metadata"]["namespace"] for each in _cluster_objects(ctx, all_namespaces=True)})


def contexts(ctx: typer.Context) -> list[str]:
    from trainingclusters.kube.kubeconfig import Kubeconfig

    try:
        return sorted(filter(str.isprintable, Kubeconfig(ctx.params.get("kubeconfig")).contexts))
    except Fatal:
        return []


def _cluster_objects(
    ctx: typer.Context, *, all_namespaces: bool = False, with_status: bool = False
) -> list[dict[str, Any]]:
    import asyncio

    from trainingclusters.api.kinds import CLUSTER, EVERYWHERE
    from trainingclusters.kube.client import METADATA_LIST, Kube

    async def listed() -> list[dict[str, Any]]:
        async with Kube(connection_from(ctx.params, prompts=False)) as kube:
            namespace = ctx.params.get("namespace") or kube.namespace
            path = CLUSTER.path(
                EVERYWHERE if all_namespaces or ctx.params.get("all_namespaces") else namespace
            )
            return [
                each
                async for each in kube.items(
                    path, accept="application/json" if with_status else METADATA_LIST
                )
            ]

    # With a direct read the names are at the provider, which must not be called at each key press.
    provider_flags = (each.direct_flag.name for each in PROVIDERS.values() if each.direct_flag)
    if any(map(ctx.params.get, ("filenames", *provider_flags))):
        return []
    try:
        return asyncio.run(asyncio.wait_for(listed(), TIMEOUT_SECONDS))
    except (Fatal, KubeError, TimeoutError, typer.BadParameter):
        return []


def for_kubectl(group: Any, words: Sequence[str]) -> list[str]:
    """Returns the lines with which to answer kubectl. The last of `words` is the one being typed."""
    *typed, incomplete = words or [""]
    if incomplete.startswith("-") and "=" in incomplete:
        flag, _, incomplete = incomplete.partition("=")
        typed.append(flag)
    typed = command_first(typed)
    command = group.commands.get(typed[0]) if typed else None
    if command is None and typed and _option_awaiting_value(group.commands["show"], typed):
        # kubectl's own flags may come before the command. Any command that has them can complete them.
        command, typed = group.commands["show"], ["show", *typed]
    if command is None:
        return [
            *_completions(group, group.make_context("", [], resilient_parsing=True), incomplete),
            _NO_FILES,
        ]

    parameter = _option_awaiting_value(command, typed)
    args = typed[1 : -1 if parameter else None]
    with suppress(typer.BadParameter):
        args = for_typer(args, command.params)
    ctx = command.make_context(typed[0], args, resilient_parsing=True)
    if parameter and parameter.metavar == "FILE":
        return [_FILES]
    if not parameter and not incomplete.startswith("-"):
        arguments = (each for each in command.params if each.param_type_name == "argument")
        parameter = next((each for each in arguments if ctx.params.get(each.name) is None), None)
    return [*_completions(parameter or command, ctx, incomplete), _NO_FILES]


def _option_awaiting_value(command: Any, typed: Sequence[str]) -> Any:
    """Returns the option whose value comes next, if there is one."""
    options = (each for each in command.params if each.param_type_name == "option" and not each.is_flag)
    return next((each for each in options if typed[-1] in each.opts), None)


def _completions(parameter: Any, ctx: Any, incomplete: str) -> list[str]:
    items = parameter.shell_complete(ctx, incomplete)
    return ["\t".join(filter(None, (item.value, item.help))) for item in items]
