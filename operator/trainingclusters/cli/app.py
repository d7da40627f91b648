"""Puts the commands together as one Typer application."""

import inspect
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from trainingclusters.cli import spelling
from trainingclusters.cli.flags import expand_flag_groups
from trainingclusters.errors import Fatal, KubeError
from trainingclusters.model.base import clip

COMMANDS = (
    *("fleet", "show", "nodes", "node", "topology", "usage", "history", "incidents", "report", "pick"),
    *("held", "ui", "refresh", "wait", "check", "run", "expire", "crds", "demo"),
)
"""In the order of `--help`. Each is the function of that name in the module of that name in `commands/`."""

_CONNECTION_EPILOG = (
    "kubectl's other connection flags work too: --cluster, --user, --server, --token, --as-group, --as-uid,"
    " --request-timeout, and those for certificates."
)


def build_app(args: Sequence[str] = ()) -> typer.Typer:
    """Returns the application, with only the command that `args` name if they name one.

    Importing every command and building its flags takes longer than most commands run.
    """
    app = typer.Typer(
        cls=KubectlGroup,
        callback=_root,
        help="Mirror remote GPU and TPU training clusters into Kubernetes, and look at them.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    first = next(iter(spelling.command_first(args)), None)
    needed = [first] if first in COMMANDS else [] if first == "--version" else COMMANDS
    for name in needed:
        command = expand_flag_groups(getattr(import_module(f"trainingclusters.cli.commands.{name}"), name))
        connects = "kubeconfig" in inspect.signature(command).parameters
        app.command(epilog=_CONNECTION_EPILOG if connects else None)(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(version("trainingclusters"))
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


class KubectlGroup(TyperGroup):
    """Accepts kubectl's flags wherever kubectl does, and prints an expected failure as one line."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args = spelling.command_first(args)
        if args and (command := self.commands.get(args[0])):
            args[1:] = spelling.for_typer(args[1:], command.params)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (Fatal, KubeError) as error:
            typer.echo(f"error: {clip(str(error), 4000)}", err=True)
            raise typer.Exit(error.exit_code if isinstance(error, Fatal) else 1) from None
