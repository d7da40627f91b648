"""What every command has in common: where kubectl's flags may stand, and how a failure is shown."""

import re
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperGroup

from trainingclusters.cli.flags import SWITCHES, WITH_VALUE
from trainingclusters.errors import Fatal, KubeError
from trainingclusters.model.base import clip

_WITH_VALUE = ("-n", "--namespace", *WITH_VALUE)
_ALONE = "|".join(["-A", "--all-namespaces", "-[ns].+", *SWITCHES, *(f"{flag}=.*" for flag in _WITH_VALUE)])


def _respelled(args: Sequence[str]) -> list[str]:
    """kubectl also takes `-n=NAME`, and a value after a switch, of which the last counts."""
    words: list[str] = []
    for word in args:
        flag, _, value = word.partition("=")
        if flag in ("-n", "-s") and value:
            words += [flag, value]
        elif flag in (*SWITCHES, "--all-namespaces") and value.lower() in ("true", "t", "1"):
            words.append(flag)
        elif flag in (*SWITCHES, "--all-namespaces") and value.lower() in ("false", "f", "0"):
            words = [each for each in words if each != flag]
        else:
            words.append(word)
    return words


class Commands(TyperGroup):
    @staticmethod
    def command_first(args: Sequence[str]) -> list[str]:
        """`-n NS show NAME` becomes `show -n NS NAME`: kubectl takes these flags anywhere."""
        at = 0
        while at < len(args) and (args[at] in _WITH_VALUE or re.fullmatch(_ALONE, args[at])):
            at += 2 if args[at] in _WITH_VALUE else 1
        return [*args[at : at + 1], *args[:at], *args[at + 1 :]]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, self.command_first(_respelled(args)))

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (Fatal, KubeError) as error:
            typer.echo(f"error: {clip(str(error), 4000)}", err=True)
            raise typer.Exit(error.exit_code if isinstance(error, Fatal) else 1) from None
