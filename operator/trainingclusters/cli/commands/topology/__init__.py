"""`trainingclusters topology`: a cluster's compute nodes, grouped by where they sit in the network."""

from enum import StrEnum
from typing import Annotated

import typer

from trainingclusters.cli.commands.topology.document import build_topology
from trainingclusters.cli.commands.topology.view import names, render_grid, render_table
from trainingclusters.cli.flags import DirectReadFlags, SelectionFlags, output_flags
from trainingclusters.cli.loading.nodes import node_inventory
from trainingclusters.cli.options import OutputOptions
from trainingclusters.cli.output.printing import print_document
from trainingclusters.cli.sorting import sort_columns, sort_items

SORT_COLUMNS = sort_columns("SLICE BLOCK SUB-BLOCK=subblock POOL READY UNHEALTHY SUSPECT MAINTENANCE")


class By(StrEnum):
    HEALTH = "health"
    MAINTENANCE = "maintenance"
    CPU = "cpu"
    GPU = "gpu"
    TPU = "tpu"


def topology(
    selection: SelectionFlags,
    direct: DirectReadFlags,
    output: Annotated[OutputOptions, output_flags(sort_columns=SORT_COLUMNS)],
    by: Annotated[By, typer.Option(case_sensitive=False, help="What the cells show.")] = By.HEALTH,
    table: Annotated[bool, typer.Option("--table", help="Print figures in place of the grid.")] = False,
) -> None:
    """Draw the nodes by block and sub-block, or by slice."""
    from trainingclusters.cli.loading.load import load_clusters

    loaded = load_clusters(selection, direct, single=True, with_nodes=True)
    document = build_topology(node_inventory(loaded.only()), by=by)
    document = document.replace(groups=sort_items(document.groups, output.sort_by, SORT_COLUMNS))
    print_document(
        loaded.add_warnings_to(document), render_table if table else render_grid, output, names=names
    )
