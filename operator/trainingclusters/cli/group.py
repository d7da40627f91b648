"""What every command has in common: where kubectl's flags may stand, and how a failure is shown."""

import re
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperGroup

from trainingclusters.cli.errors import Failure
from trainingclusters.controller.errors import Fatal, KubeError

_WITH_VALUE = ("-n", "--namespace", "--context", "--kubeconfig")
_ALONE = "-A|--all-namespaces|-n.+|--(namespace|context|kubeconfig)=.*"


class Commands(TyperGroup):
    @staticmethod
    def command_first(args: Sequence[str]) -> list[str]:
        """`-n NS show NAME` becomes `show -n NS NAME`: kubectl takes these flags anywhere."""
        at = 0
        while at < len(args) and (args[at] in _WITH_VALUE or re.fullmatch(_ALONE, args[at])):
            at += 2 if args[at] in _WITH_VALUE else 1
        return [*args[at : at + 1], *args[:at], *args[at + 1 :]]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, self.command_first(args))

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (Failure, Fatal, KubeError) as error:
            from trainingclusters.api.base import clip

            typer.echo(f"error: {clip(str(error), 4000)}", err=True)
            raise typer.Exit(error.exit_code if isinstance(error, Failure) else 1) from None
