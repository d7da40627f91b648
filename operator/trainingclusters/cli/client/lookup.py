"""Finds the clusters that a command is about: in Kubernetes or, with -f, at their providers."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from itertools import product

import typer

from trainingclusters.cli.client import objects
from trainingclusters.cli.manifests.declared import Declared
from trainingclusters.cli.options import Files, Selection
from trainingclusters.cli.reports.remotes import Found, Remote
from trainingclusters.errors import Fatal
from trainingclusters.kube.client import Kube
from trainingclusters.model.facts import Detail

Addition = Callable[[Kube, Remote], Awaitable[None]]
"""Fills in what a command needs beside the status."""

# A busy scheduler's list of jobs is larger than all else, and only one view shows it.
_USUAL_DETAILS = frozenset(Detail) - {Detail.WORKLOADS}


def every(selection: Selection, files: Files | None = None, *additions: Addition) -> Found:
    """All that fit, or the one that is named."""
    return _look(selection, files, additions, narrow=_single if selection.name else lambda found: found)


def one(
    selection: Selection, files: Files, *additions: Addition, details: Collection[Detail] = _USUAL_DETAILS
) -> Found:
    """Where the provider is read directly, `details` are those that the command has a use for."""
    if not (selection.name or selection.selector or files.given):
        raise typer.BadParameter("name a cluster. `fleet` lists them", param_hint="NAME")
    return _look(selection, files, additions, narrow=_single, details=details)


def of_node(selection: Selection, files: Files, name: str) -> Found:
    """The one cluster that is named, or else that has a node of this name."""

    async def incidents(kube: Kube, remote: Remote) -> None:
        from trainingclusters.cli.client.incidents import of_node

        if (node := remote.node(name)) or selection.name:
            place = node.topology if node else None
            remote.incidents = await of_node(kube, remote.cluster, name, place.host if place else None)

    found = every(selection, files, nodes, incidents)
    if selection.name:
        return found
    remotes = [each for each in found.remotes if each.node(name)]
    return _single(replace(found, remotes=remotes, scope=f"with a node {name} {found.scope}"))


def _single(found: Found) -> Found:
    return replace(found, remotes=[found.only()])


def _look(
    selection: Selection,
    files: Files | None,
    additions: Sequence[Addition],
    *,
    narrow: Callable[[Found], Found],
    details: Collection[Detail] = _USUAL_DETAILS,
) -> Found:
    async def stored(kube: Kube, selection: Selection) -> Found:
        found = narrow(await objects.select(kube, selection))
        for remote, add in product(found.remotes, additions):
            await add(kube, remote)
        return found

    if not (files and files.given):
        return objects.run(selection, stored)

    from trainingclusters.cli.client import live

    return narrow(live.read(selection, files, details=details))


nodes: Addition = objects.add_nodes


async def jobs(kube: Kube, remote: Remote) -> None:
    remote.jobs = await objects.jobs_of(kube, remote.cluster)


async def source(kube: Kube, remote: Remote) -> None:
    """Its Secret is never read."""
    cluster = remote.cluster
    spec = await objects.source_of(kube, cluster)
    if (
        spec.endpoint
    ):  # Whoever can write a source could otherwise have the caller's credentials sent to them.
        raise Fatal(
            f"Source {cluster.spec.source_ref.name} has an endpoint of its own, and the plugin follows only"
            " those in your own files. Give the source with -f."
        )
    remote.source = Declared(
        name=cluster.spec.source_ref.name, namespace=cluster.meta.namespace, spec=spec, secret=None
    )
