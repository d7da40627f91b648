"""`trainingclusters pick`: the first Ready cluster that has enough accelerators."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from trainingclusters.api.kinds import CLUSTER
from trainingclusters.cli.commands.fleet import (
    Accelerators,
    accelerators_by_model,
    format_ratio,
    sum_accelerators,
)
from trainingclusters.cli.documents import ClusterDocument, DocumentWarning
from trainingclusters.cli.flags import OutputFlags, ScopeFlags
from trainingclusters.cli.output.printing import print_document
from trainingclusters.cli.output.tables import table
from trainingclusters.cli.output.text import format_count, line, object_name
from trainingclusters.cli.output.views import Block, Screen
from trainingclusters.cli.sorting import natural_key
from trainingclusters.controllers.workload.decide.fit import most_that_fit
from trainingclusters.errors import Fatal
from trainingclusters.model.facts import State, is_model
from trainingclusters.wording import join_truncated, sentences

if TYPE_CHECKING:
    from trainingclusters.cli.loading.clusters import ClusterObject, LoadedClusters, RemoteCluster


from trainingclusters.cli import completion


def pick(
    selection: ScopeFlags,
    output: OutputFlags,
    accelerators: Annotated[
        int, typer.Option("--accelerators", metavar="N", min=1, help="The GPUs or TPU chips needed.")
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            autocompletion=completion.models,
            help="Count only these, such as H100; repeatable.",
        ),
    ] = None,
    idle: Annotated[
        bool, typer.Option("--idle", help="They must be free and of one model, as for held pods.")
    ] = False,
) -> None:
    """Name the first Ready cluster that has enough accelerators.

    Ready is judged as `wait` judges it. The exit code is 1 if there is none. Nothing is reserved.
    """
    from trainingclusters.cli.loading.load import load_clusters

    models = [each for value in model or () for each in value.split(",")]
    document = build_pick(load_clusters(selection), accelerators=accelerators, models=models, idle=idle)
    if selection.all_namespaces and output.format in (None, "name"):
        # Standard output holds only the name, for a script.
        typer.echo(f"It is in namespace {document.cluster.namespace}.", err=True)
    print_document(document, render, output, names=names)


# The document.


class Pick(ClusterDocument):
    kind: str = "Pick"
    models: tuple[str, ...]
    accelerators: Accelerators
    """The cluster's accelerators of these `models`."""


class _Candidate(NamedTuple):
    cluster: ClusterObject
    models: tuple[str, ...]
    accelerators: Accelerators
    usable: int | None
    """How many accelerators count towards the request, or None if that is unknown."""


def build_pick(loaded: LoadedClusters, *, accelerators: int, models: Collection[str], idle: bool) -> Pick:
    """Returns the first cluster that is Ready and has enough, or raises `Fatal` and names the nearest."""
    loaded.require_any()
    warnings = tuple(_unknown_models(loaded, models))
    candidates = [
        candidate for remote in loaded.remotes for candidate in _candidates(remote, models, idle=idle)
    ]
    candidates.sort(
        key=lambda each: (
            not each.cluster.current,
            each.cluster.meta.namespace,
            natural_key(each.cluster.meta.name),
        )
    )
    for cluster, its_models, counts, usable in candidates:
        if cluster.condition_holds("Ready") and (usable or 0) >= accelerators:
            warnings = (*loaded.warnings, *warnings, *cluster.warnings(), *cluster.drain_warnings())
            return Pick(
                cluster=cluster.summary(),
                time=loaded.now,
                warnings=warnings,
                models=its_models,
                accelerators=counts,
            )
    what = f"{accelerators} {'idle' if idle else 'ready'} {' or '.join(models) or 'accelerators'}"
    candidates.sort(key=lambda each: (not each.cluster.condition_holds("Ready"), -(each.usable or 0)))
    nearest = join_truncated(
        [f"{each.cluster.meta.name} {_why_not(each)}" for each in candidates], most=5, separator="; "
    )
    raise Fatal(
        sentences(
            f"No Ready cluster {loaded.scope} has {what}.",
            nearest and f"{nearest}.",
            *(each.message for each in (*loaded.warnings, *warnings)),
        )
    )


def _unknown_models(loaded: LoadedClusters, models: Collection[str]) -> Iterator[DocumentWarning]:
    """Warns of the `models` that no cluster has.

    This is an error only if all are unknown, because a script may name every model that would do.
    """
    pools = (pool for remote in loaded.remotes for each in remote.objects for pool in each.status.pools)
    known = {model for pool in pools for part in pool.by_model() if (model := part.accelerator_model)}
    if unknown := [each for each in models if not any(is_model(model, [each]) for model in known)]:
        others = join_truncated(sorted(known, key=natural_key), most=30) or "none that is known"
        message = f"No cluster {loaded.scope} has the model {' or '.join(unknown)}. They have: {others}."
        if len(unknown) == len(models):
            raise Fatal(message)
        yield DocumentWarning(reason="UnknownModel", message=message)


def _candidates(remote: RemoteCluster, wanted: Collection[str], *, idle: bool) -> Iterator[_Candidate]:
    """Yields a candidate for each object of a remote cluster, as each has its own spec.readiness.

    No candidate counts more accelerators than any current object of that cluster reports.
    """
    candidates, limits = [], []
    for cluster in remote.objects:
        parts = accelerators_by_model(cluster.status)
        if parts := {model: each for model, each in parts.items() if not wanted or is_model(model, wanted)}:
            counts = sum_accelerators(parts.values())
            usable = _usable(remote, cluster, counts, wanted, idle=idle)
            candidates.append(_Candidate(cluster, tuple(filter(None, parts)), counts, usable))
            free = cluster.status.accelerator_counts.free if cluster.status.accelerator_counts else None
            seen = counts.ready, (counts.idle if free is None else free) if idle else None
            limits += [each for each in seen if each is not None and cluster.current]
    states = {each.status.state for each in remote.objects if each.current} - {State.RUNNING}
    for candidate in candidates:
        if states - {candidate.cluster.status.state}:  # Another object has seen it go, fail or change.
            yield candidate._replace(usable=0)
        elif candidate.usable is None:
            yield candidate
        else:
            yield candidate._replace(usable=min([candidate.usable, *limits]))


def _usable(
    remote: RemoteCluster,
    cluster: ClusterObject,
    counts: Accelerators,
    wanted: Collection[str],
    *,
    idle: bool,
) -> int | None:
    """The accelerators that count, on the nodes that the object's spec.readiness counts."""
    if cluster.status.room is None:
        return None if idle else counts.ready
    room = [each for each in cluster.status.room if not wanted or is_model(each.model, wanted)]
    if not idle:
        return counts.ready and min(counts.ready, sum(each.nodes * (each.accelerators or 0) for each in room))
    unseen = room and all(each.free is None for each in room)
    return None if unseen else most_that_fit(room, remote.claims_against(cluster))


def _why_not(candidate: _Candidate) -> str:
    if reason := candidate.cluster.why_not_ready:
        return f"is not Ready ({reason})"
    return "does not show how many" if candidate.usable is None else f"has {candidate.usable}"


# The view.


def names(document: Pick) -> list[str]:
    return [object_name(CLUSTER, document.cluster.name)]


def render(document: Pick, screen: Screen) -> Iterator[Block]:
    cluster, counts = document.cluster, document.accelerators
    if screen.wide:
        row = (
            cluster.namespace,
            cluster.name,
            ",".join(document.models),
            format_ratio(counts),
            format_count(counts.idle),
        )
        yield table(("NAMESPACE", "NAME", "MODEL", "ACCELERATORS", "IDLE"), [row], width=None)
    else:
        yield line(cluster.name, verbatim=True)
