"""Rewrites a command line from the forms that kubectl takes into those that Typer does.

kubectl takes flags before the command, `-o=json` for `-o json`, and `--switch=true|false`. Typer refuses
the first and the last, and reads the second as the value `=json`.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import typer
from typer.core import TyperOption

CONNECTION_SWITCHES = ("--insecure-skip-tls-verify", "--disable-compression")
_OWN_FLAGS = ("-h", "--help", "--version", "--install-completion", "--show-completion")
"""The flags of the program itself, which need no command."""
_SHARED_SWITCHES = ("-A", "--all-namespaces", "--no-headers", "-w", "--watch", *CONNECTION_SWITCHES)
_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")


def command_first(args: Sequence[str]) -> list[str]:
    """Turns `-n NS show NAME` into `show -n NS NAME`.

    The command's flags are not known until it is found. So, as in kubectl, any flag before it that is not
    one of the shared switches is expected to have a value.
    """
    at = 0
    while at < len(args) and args[at].startswith("-") and args[at] not in _OWN_FLAGS:
        *_, (flag, value) = _flags_in(args[at], _SHARED_SWITCHES)
        at += 2 if value is None and flag not in _SHARED_SWITCHES else 1
    return [*args[at : at + 1], *args[:at], *args[at + 1 :]]


def for_typer(args: Sequence[str], parameters: Iterable[object]) -> list[str]:
    """Rewrites the arguments of a command that has these parameters. A switch's last value counts."""
    by_flag = {flag: each for each in parameters if isinstance(each, TyperOption) for flag in each.opts}
    switches = [flag for flag, each in by_flag.items() if each.is_flag]
    rewritten: list[str] = []
    switched: dict[TyperOption, bool] = {}
    words = iter(args)
    for word in words:
        flags = list(_flags_in(word, switches))
        if word == "--":
            rewritten += [word, *words]
        elif not all(flag in by_flag for flag, _ in flags):
            rewritten.append(word)  # An argument, or a mistake that Typer will report.
        else:
            for flag, value in flags:
                if flag in switches:
                    switched[by_flag[flag]] = _parse_switch(flag, value)
                else:
                    value = next(words, None) if value is None else value
                    rewritten += [flag] if value is None else [flag, value]
    # A switch that a variable can turn on has a second flag, such as --no-leader-elect, to turn it off.
    chosen = (each.opts[:1] if on else each.secondary_opts[:1] for each, on in switched.items())
    return [*(flag for each in chosen for flag in each), *rewritten]


def _flags_in(word: str, switches: Collection[str]) -> Iterator[tuple[str, str | None]]:
    """Yields each flag in a word with the value that the word gives it, such as -A and -o for `-Ao=json`."""
    while short := re.fullmatch("(-[A-Za-z])(=?)(.+)", word, re.DOTALL):
        flag, equals, rest = short.groups()
        if equals or flag not in switches:
            yield flag, rest
            return
        yield flag, None
        word = f"-{rest}"
    flag, equals, value = word.partition("=")
    yield flag, value if equals else None


def _parse_switch(flag: str, value: str | None) -> bool:
    if value is not None and value.lower() not in (*_TRUE, *_FALSE):
        raise typer.BadParameter(f"{value!r} is not true or false", param_hint=flag)
    return value is None or value.lower() in _TRUE
