"""`trainingclusters node`: all that is known about one node."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

import typer

from trainingclusters.cli import completion
from trainingclusters.cli.commands.incidents import ListedIncident
from trainingclusters.cli.commands.nodes import format_reason
from trainingclusters.cli.commands.show import format_usage, ssh_command
from trainingclusters.cli.documents import ClusterDocument
from trainingclusters.cli.flags import DirectReadFlags, OutputFlags, ScopeFlags
from trainingclusters.cli.loading.clusters import RemoteCluster
from trainingclusters.cli.loading.nodes import NODE_DETAILS, ListedNode, node_inventory
from trainingclusters.cli.options import KIND_PREFIX, parse_name_or_id
from trainingclusters.cli.output.printing import print_document
from trainingclusters.cli.output.text import (
    StyledText,
    format_due,
    format_duration,
    format_failures,
    format_time,
    join_present,
    line,
    styled_state,
)
from trainingclusters.cli.output.views import (
    MAX_SECTION_ROWS,
    Block,
    Screen,
    Sections,
    heading,
    shell_command,
)
from trainingclusters.errors import Fatal
from trainingclusters.model.base import Time, stamp
from trainingclusters.model.facts import Allocation, Health, HistoryEntry, Placement
from trainingclusters.wording import join_truncated, sentences


def node(
    ctx: typer.Context,
    scope: ScopeFlags,
    direct: DirectReadFlags,
    output: OutputFlags,
    cluster_name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME",
            autocompletion=completion.clusters_or_nodes,
            help="A TrainingCluster, or a remote cluster's ID. By default, the one that has the node.",
        ),
    ] = None,
    node_name: Annotated[
        str | None,
        typer.Argument(
            metavar="NODE", autocompletion=completion.nodes, help="A node, also written NAME/NODE."
        ),
    ] = None,
) -> None:
    """Show one node: what is wrong, where it sits, its incidents and its neighbours."""
    if cluster_name is None:
        ctx.fail("Missing argument 'NODE'.")
    if node_name is None:
        first, slash, rest = re.sub(f"^{KIND_PREFIX}", "", cluster_name, flags=re.IGNORECASE).partition("/")
        cluster_name, node_name = (first, rest) if slash else ("", first)
    selection = replace(scope, name=parse_name_or_id(ctx, cluster_name or None))

    from trainingclusters.cli.loading.load import load_clusters

    loaded = load_clusters(selection, direct, with_nodes=True, with_incidents_of=node_name)
    if not selection.name:
        with_node = [each for each in loaded.remotes if each.node(node_name)]
        loaded = replace(loaded, remotes=with_node, scope=f"with a node {node_name} {loaded.scope}")
    document = build_node_report(loaded.only(), node_name)
    print_document(loaded.add_warnings_to(document), render, output, names=names)


# The document.


class NodeReport(ClusterDocument):
    kind: str = "Node"
    node: ListedNode
    since: Time | None
    """When the node's open incident began, or else when the node last changed."""
    ssh: tuple[str, ...] | None
    incidents: tuple[ListedIncident, ...] | None
    """The incidents of the node and of its host, the newest first. It is absent if they were not read."""
    neighbourhood: str
    """What the neighbours share with the node: a slice, a block, or else a pool."""
    bad_neighbours: tuple[ListedNode, ...]
    history: tuple[HistoryEntry, ...]


def build_node_report(remote: RemoteCluster, name: str) -> NodeReport:
    cluster, inventory = remote.cluster, node_inventory(remote)
    if (node := next((each for each in inventory.nodes if each.name == name), None)) is None:
        raise Fatal(
            sentences(
                f"{cluster.meta.name} lists no node {name}.",
                f"It has {join_truncated([each.name for each in inventory.nodes]) or 'none'}.",
                *(each.message for each in inventory.warnings),
                f"For its outages, run: kubectl trainingclusters incidents --node {name}"
                if remote.incidents
                else None,
            )
        )
    records = sorted(remote.incidents or (), key=lambda each: each.spec.start_time, reverse=True)
    incidents = tuple(ListedIncident(**vars(spec), namespace=ns, name=record) for ns, record, spec in records)
    own = (
        each for each in incidents if (each.cluster_id, each.node_name) == (cluster.identity.cluster_id, name)
    )
    down_since = None if node.ready else next((each.start_time for each in own if each.is_open), None)
    neighbourhood, neighbours = _neighbours(node, inventory.nodes)
    return NodeReport(
        cluster=cluster.summary(),
        time=cluster.now,
        warnings=cluster.warnings(*NODE_DETAILS, "Usage") + inventory.warnings,
        node=node,
        since=down_since or node.last_transition_time,
        ssh=ssh_command(node, cluster.status),
        incidents=None if remote.incidents is None else incidents,
        neighbourhood=neighbourhood,
        bad_neighbours=tuple(each for each in neighbours if not each.ready or each.health == Health.SUSPECT),
        history=tuple(each for each in cluster.status.history if each.node == name),
    )


def _neighbours(node: ListedNode, nodes: Sequence[ListedNode]) -> tuple[str, list[ListedNode]]:
    """Returns the name of the node's neighbourhood, and the other nodes in it, the nearest first."""
    here, others = node.topology or Placement(), [each for each in nodes if each is not node]
    for level in ("slice", "block", "subblock"):
        if value := getattr(here, level):
            near = [each for each in others if getattr(each.topology, level, None) == value]
            near.sort(
                key=lambda each: [
                    getattr(each.topology, at) != getattr(here, at) for at in ("subblock", "host")
                ]
            )
            return f"{level} {value}", near
    in_pool = [each for each in others if each.pool == node.pool]
    return f"pool {node.pool}" if node.pool else "the cluster", in_pool


# The view.


def names(document: NodeReport) -> list[str]:
    return [document.node.name]


def render(document: NodeReport, screen: Screen) -> Iterator[Block]:
    node, now, sections = document.node, document.time, Sections(screen)
    yield heading(document, f"node {node.name}")
    yield from sections.facts("Status", status_facts(document))
    yield from sections.facts("Place", place_facts(document))
    incidents = [_incident_cells(each, document) for each in document.incidents or ()]
    columns: Sequence[str] = ("START", "LENGTH", "TYPE", "OTHER NODE", "OUTCOME", "WHY")
    yield from sections.table("Incidents of the node and its host", columns, incidents, most=MAX_SECTION_ROWS)
    neighbours = [
        (
            each.name,
            each.topology.subblock if each.topology else None,
            styled_state(each.state),
            styled_state(each.health),
            format_reason(each, now),
        )
        for each in document.bad_neighbours
    ]
    columns = ("NODE", "SUB-BLOCK", "STATE", "HEALTH", "REASON")
    yield from sections.table(
        f"Bad neighbours in {document.neighbourhood}", columns, neighbours, most=MAX_SECTION_ROWS
    )
    changes = [(stamp(each.time), each.action, each.message) for each in document.history]
    yield from sections.table("Changes", ("TIME", "ACTION", "MESSAGE"), changes, most=MAX_SECTION_ROWS)
    if document.ssh:
        yield line()
        yield line(("Log in", "bold"))
        yield shell_command(document.ssh, indent=2)


def status_facts(document: NodeReport) -> list[tuple[str, StyledText]]:
    node, now, window = document.node, document.time, document.node.maintenance
    state = node.state + (f" ({node.provider_state})" if node.provider_state else "")
    start = stamp(window.window_start) if window and window.window_start else None
    incidents = "not read" if document.incidents is None else None if document.incidents else "none on record"
    return [
        ("State", (state, styled_state(node.state)[1])),
        ("Health", styled_state(node.health)),
        ("Why", node.detail),
        ("Since", format_time(document.since, now)),
        ("Reported by", join_present(*node.unready_signals or ())),
        ("Maintenance", join_present(format_due(window, now), window.type, start) if window else None),
        ("Failures", format_failures(node)),
        ("Incidents", incidents),
        (
            "Neighbours",
            None if document.bad_neighbours else f"none is known to be bad in {document.neighbourhood}",
        ),
        ("Usage", format_usage(node.usage, now)),
    ]


def place_facts(document: NodeReport) -> list[tuple[str, StyledText]]:
    node, at = document.node, document.node.topology or Placement()
    chips = vars(node.accelerators or Allocation())
    return [
        ("Pool", join_present(node.pool, node.machine_type, node.zone)),
        ("Partitions", join_present(*node.partitions)),
        ("Accelerators", join_present(*(f"{n} {word}" for word, n in chips.items() if n is not None))),
        ("Slice", at.slice),
        ("Block", at.block),
        ("Sub-block", at.subblock),
        ("Host", at.host or "unknown"),
        ("VM", node.instance_id),
        ("Addresses", join_present(node.internal_ip, node.external_ip)),
    ]


def _incident_cells(item: ListedIncident, document: NodeReport) -> Sequence[StyledText]:
    return (
        stamp(item.start_time),
        format_duration(((item.end or document.time) - item.start_time).total_seconds()),
        item.type,
        None if item.node_name == document.node.name else item.node_name,
        ("Open", "bad") if item.is_open else item.outcome,
        join_present(item.cause, item.detail, separator=": "),
    )
