"""The program's commands. Each imports what it needs when it runs, so that `--help` is quick."""

from importlib.metadata import version
from typing import Annotated

import typer

from trainingclusters.cli import demo, run

app = typer.Typer(
    help="Mirror remote GPU and TPU training clusters into Kubernetes, and look at them.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run.run)
app.command()(run.crds)
app.command()(demo.demo)


def _version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("trainingclusters"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    app()
