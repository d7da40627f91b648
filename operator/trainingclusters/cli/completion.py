"""Shell completion: the names of objects, and the protocol by which kubectl asks a plugin."""

import re
from collections.abc import Sequence
from typing import Any

import typer

from trainingclusters.errors import Fatal, KubeError

TIMEOUT_SECONDS = 3
# Cobra's directives, which go on the last line.
_FILES, _NO_FILES = ":0", ":4"


def clusters(ctx: typer.Context, incomplete: str) -> list[str]:
    kind, slash, _ = incomplete.rpartition("/")
    return sorted({kind + slash + each["metadata"]["name"] for each in _objects(ctx)})


def clusters_or_nodes(ctx: typer.Context, incomplete: str) -> list[str]:
    """Nodes are many, so they are offered only after a cluster's name, or where no cluster fits."""
    before, slash, _ = incomplete.rpartition("/")
    if slash and (found := _values(ctx, "nodesStatus", "name", of=before)):
        return [f"{before}/{each}" for each in found]
    return [each for each in clusters(ctx, incomplete) if each.startswith(incomplete)] or nodes(ctx)


def nodes(ctx: typer.Context) -> list[str]:
    return _values(ctx, "nodesStatus", "name")


def models(ctx: typer.Context) -> list[str]:
    return _values(ctx, "pools", "acceleratorModel")


def pools(ctx: typer.Context) -> list[str]:
    return _values(ctx, "pools", "id")


def _values(ctx: typer.Context, entries: str, field: str, *, of: str | None = None) -> list[str]:
    """Of the cluster that has been named, or else of all. A provider chose them, and a shell gets them."""
    named = (of or ctx.params.get("cluster_name") or "").rpartition("/")[2]
    objects = (
        each
        for each in _objects(ctx, whole=True)
        if named in ("", each["metadata"]["name"], each["spec"].get("clusterId"))
    )
    values = {entry.get(field, "") for each in objects for entry in each["status"].get(entries, ())}
    return sorted(each for each in values if re.fullmatch(r"\w[-\w.]*", each))


def sort_keys(ctx: typer.Context) -> list[str]:
    from trainingclusters.cli.sorting import COLUMNS

    return [name.lower() for name in COLUMNS.get(ctx.command.name or "", ())]


def namespaces(ctx: typer.Context) -> list[str]:
    """Those that hold a TrainingCluster."""
    return sorted({each["metadata"]["namespace"] for each in _objects(ctx, everywhere=True)})


def contexts(ctx: typer.Context) -> list[str]:
    from trainingclusters.kube.kubeconfig import Kubeconfig

    try:
        return sorted(filter(str.isprintable, Kubeconfig(ctx.params.get("kubeconfig")).contexts))
    except Fatal:  # The command will say what is wrong. A prompt is no place for it.
        return []


def _objects(ctx: typer.Context, *, everywhere: bool = False, whole: bool = False) -> list[dict[str, Any]]:
    import asyncio

    from trainingclusters.api.kinds import CLUSTER, EVERYWHERE
    from trainingclusters.cli.flags import DIRECT_FLAGS, from_params
    from trainingclusters.kube.client import METADATA_LIST, Kube

    async def listed() -> list[dict[str, Any]]:
        async with Kube(from_params(ctx.params, prompts=False)) as kube:
            namespace = ctx.params.get("namespace") or kube.namespace
            path = CLUSTER.path(EVERYWHERE if everywhere or ctx.params.get("everywhere") else namespace)
            return [
                each async for each in kube.items(path, accept="application/json" if whole else METADATA_LIST)
            ]

    if any(map(ctx.params.get, ("filenames", *DIRECT_FLAGS))):  # It would call the provider at each key.
        return []
    try:
        return asyncio.run(asyncio.wait_for(listed(), TIMEOUT_SECONDS))
    except (Fatal, KubeError, TimeoutError, typer.BadParameter):
        return []


def for_kubectl(group: Any, words: Sequence[str]) -> list[str]:
    """The lines that answer `words`, of which the last is being typed."""
    *typed, incomplete = words or [""]
    if incomplete.startswith("-") and "=" in incomplete:
        flag, _, incomplete = incomplete.partition("=")
        typed.append(flag)
    typed = group.command_first(typed)
    command = group.commands.get(typed[0]) if typed else None
    if command is None and typed and _awaiting(group.commands["show"], typed):
        # kubectl's own flags may come before the command. Any command that has them can complete them.
        command, typed = group.commands["show"], ["show", *typed]
    if command is None:
        return [*_lines(group, group.make_context("", [], resilient_parsing=True), incomplete), _NO_FILES]

    subject = _awaiting(command, typed)
    ctx = command.make_context(typed[0], typed[1 : -1 if subject else None], resilient_parsing=True)
    if subject and subject.metavar == "FILE":
        return [_FILES]
    if not subject and not incomplete.startswith("-"):
        arguments = (each for each in command.params if each.param_type_name == "argument")
        subject = next((each for each in arguments if ctx.params.get(each.name) is None), None)
    return [*_lines(subject or command, ctx, incomplete), _NO_FILES]


def _awaiting(command: Any, typed: Sequence[str]) -> Any:
    """The option whose value comes next, if there is one."""
    options = (each for each in command.params if each.param_type_name == "option" and not each.is_flag)
    return next((each for each in options if typed[-1] in each.opts), None)


def _lines(subject: Any, ctx: Any, incomplete: str) -> list[str]:
    items = subject.shell_complete(ctx, incomplete)
    return ["\t".join(filter(None, (item.value, item.help))) for item in items]
