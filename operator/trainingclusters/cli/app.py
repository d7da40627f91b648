"""The commands, put together."""

from typing import Annotated

import typer

from trainingclusters.cli.commands.check import check
from trainingclusters.cli.commands.crds import crds
from trainingclusters.cli.commands.demo import demo
from trainingclusters.cli.commands.expire import expire
from trainingclusters.cli.commands.fleet import fleet, pick
from trainingclusters.cli.commands.history import history
from trainingclusters.cli.commands.incidents import incidents, report
from trainingclusters.cli.commands.node import node
from trainingclusters.cli.commands.nodes import nodes
from trainingclusters.cli.commands.refresh import refresh
from trainingclusters.cli.commands.run import run
from trainingclusters.cli.commands.show import show
from trainingclusters.cli.commands.topology import topology
from trainingclusters.cli.commands.usage import usage
from trainingclusters.cli.commands.wait import wait
from trainingclusters.cli.flags import EPILOG, with_flags
from trainingclusters.cli.group import Commands

app = typer.Typer(
    cls=Commands,
    help="Mirror remote GPU and TPU training clusters into Kubernetes, and look at them.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (fleet, show, nodes, node, topology, usage, history, incidents, report, pick, refresh, wait):
    app.command(epilog=EPILOG)(with_flags(command))
app.command()(with_flags(check))
app.command(epilog=EPILOG)(with_flags(run))
app.command(epilog=EPILOG)(with_flags(expire))
app.command()(crds)
app.command()(demo)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(version("trainingclusters"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass
