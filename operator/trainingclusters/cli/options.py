"""The values that the shared flags stand for, and the parsers of names, durations and times."""

import calendar
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import durationpy
import typer

from trainingclusters.api.names import CLUSTER_ID, DNS_LABEL, OBJECT_NAME
from trainingclusters.errors import Fatal
from trainingclusters.kube.flags import ConnectionFlags

# This is far more than any provider accepts, so a file that is too long gets the provider's own message.
MAX_KEY_BYTES = 2**20
KIND_PREFIX = r"(tc|trainingclusters?)((\.v1alpha1)?\.trainingclusters\.dev)?/"
_MONTH_OR_DAY = "(?P<year>[0-9]{4})-(?P<month>[0-9]{2})(-(?P<day>[0-9]{2}))?"
_TERM = r"([0-9]{1,5}(?:\.[0-9]{1,6})?)(ms|s|m|h|d)"
_DURATION = f"0|({_TERM}){{1,5}}"


@dataclass(frozen=True)
class Target:
    """One cluster object by name, and the API server that holds it."""

    name: str
    namespace: str | None
    all_namespaces: bool
    connection: ConnectionFlags


@dataclass(frozen=True)
class Selection:
    """The clusters that a command is about: the one that is named, or all that match in a namespace."""

    name: str | None
    selector: str | None
    namespace: str | None
    all_namespaces: bool
    connection: ConnectionFlags


@dataclass(frozen=True)
class DirectReadOptions:
    """The flags with which a command reads the providers itself, and not the objects in Kubernetes."""

    filenames: Sequence[str]
    key_file: Path | None
    endpoints: Mapping[str, str]
    provider_flags: Sequence[tuple[str, str]] = ()
    """A provider and a value, for each use of a flag such as --slurm that names a cluster without a file."""

    @property
    def given(self) -> bool:
        """Whether the user named anything to read directly. If so, Kubernetes is not asked."""
        return bool(self.filenames or self.provider_flags)

    @cached_property
    def key(self) -> bytes | None:
        """The content of the key file. It is read only once, because it may be a pipe."""
        if self.key_file is None:
            return None
        try:
            with self.key_file.open("rb") as stream:
                return stream.read(MAX_KEY_BYTES)
        except OSError as error:
            raise Fatal(f"Cannot read the key file {self.key_file}: {error.strerror}.") from None


@dataclass(frozen=True)
class OutputOptions:
    """The values of -o, --no-headers and --sort-by."""

    format: str | None = None
    headers: bool = True
    sort_by: str | None = None


def connection_from(params: dict[str, Any], *, prompts: bool = True) -> ConnectionFlags:
    """Picks kubectl's connection flags out of a command's parsed parameters."""
    given = {each.name: params[each.name] for each in fields(ConnectionFlags) if params.get(each.name)}
    if timeout := given.get("request_timeout"):
        seconds = f"{timeout}s" if re.fullmatch("[0-9]+", timeout) else timeout
        given["request_timeout"] = parse_duration(seconds, "--request-timeout").total_seconds() or None
    extra = [each.partition("=") for each in given.pop("as_user_extra", ())]
    if not all(key and separator for key, separator, _ in extra):
        raise typer.BadParameter("must be KEY=VALUE", param_hint="--as-user-extra")
    return ConnectionFlags(
        as_group=tuple(given.pop("as_group", ())),
        as_user_extra=tuple(each[::2] for each in extra),
        prompts=prompts,
        **given,
    )


def parse_name(ctx: typer.Context, value: str) -> str:
    if ctx.resilient_parsing:
        return value
    name = re.sub(f"^{KIND_PREFIX}", "", value, flags=re.IGNORECASE)
    # The name becomes part of a URL.
    if len(name) > 253 or not re.fullmatch(OBJECT_NAME, name):
        raise typer.BadParameter(f"{value!r} is not NAME or tc/NAME, as `kubectl get tc` lists them")
    return name


def parse_name_or_id(ctx: typer.Context, value: str | None) -> str | None:
    return value if value is None or re.fullmatch(CLUSTER_ID, value) else parse_name(ctx, value)


def parse_namespace(value: str | None) -> str | None:
    if value and not re.fullmatch(DNS_LABEL, value):
        raise typer.BadParameter(f"{value!r} is not the name of a namespace")
    return value


def parse_duration(text: str, flag: str) -> timedelta:
    """Parses a duration as kubectl does, and also takes days."""
    if not re.fullmatch(_DURATION, text):
        raise typer.BadParameter(f"{text!r} is not a duration such as 30s, 1h30m or 7d", param_hint=flag)
    parsed: timedelta = durationpy.from_str(text)
    return parsed


def parse_time(text: str, flag: str) -> datetime:
    """Parses an RFC 3339 time, a day or a month (as its start in UTC), or a duration (as that long ago)."""
    return _parse_span(text, flag)[0]


def parse_window(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    """Parses --since and --until into a window that includes its start and not its end.

    The window holds the whole of a day or a month that either flag names.
    """
    start = parse_time(since, "--since") if since else None
    end = _parse_span(until, "--until")[1] if until else None
    if start and start >= min(end or datetime.now(UTC), datetime.now(UTC)):
        raise typer.BadParameter("must be earlier than --until, and than now", param_hint="--since")
    return start, end


def _parse_span(text: str, flag: str) -> tuple[datetime, datetime]:
    """Returns the start of the day or month that is named, and that of the next. A moment is given twice."""
    if re.fullmatch(_DURATION, text):
        time = datetime.now(UTC) - parse_duration(text, flag)
        return time, time
    if date := re.match(_MONTH_OR_DAY, text):
        try:
            start = datetime(int(date["year"]), int(date["month"]), int(date["day"] or 1), tzinfo=UTC)
        except ValueError:
            raise typer.BadParameter(f"{date[0]!r} is an impossible date", param_hint=flag) from None
        if date[0] == text:
            length = timedelta(days=1 if date["day"] else calendar.monthrange(start.year, start.month)[1])
            # The year 9999 has no next.
            return start, start + min(length, datetime.max.replace(tzinfo=UTC) - start)
    try:
        time = datetime.fromisoformat(text)
        if time.tzinfo:
            return time.astimezone(UTC), time.astimezone(UTC)
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            f"{text!r} is not a duration or a time, such as 7d, 2026-01, 2026-01-31 or 2026-01-31T09:00:00Z",
            param_hint=flag,
        ) from None
    raise typer.BadParameter(f"{text!r} needs a time zone, as in 2026-01-31T09:00:00Z", param_hint=flag)


def parse_list(flag: str, values: list[str] | None, pattern: str, expected: str) -> tuple[str, ...]:
    """Returns the distinct items of a repeatable flag, each of which must match `pattern`.

    A value may hold several items with commas between them, as one would write in an environment variable.
    """
    items = [item.strip() for value in values or () for item in value.removesuffix(",").split(",")]
    for item in items:
        if not re.fullmatch(pattern, item):
            raise typer.BadParameter(f"{item!r} is not {expected}", param_hint=flag)
    return tuple(dict.fromkeys(items))


def parse_choices(flag: str, values: list[str] | None, choices: Sequence[str]) -> set[str]:
    """Returns the choices that a repeatable flag names, in any letter case."""
    pattern = f"(?ai:{'|'.join(map(re.escape, choices))})"
    given = {each.lower() for each in parse_list(flag, values, pattern, f"one of {', '.join(choices)}")}
    return {each for each in choices if each.lower() in given}


def parse_namespaces(namespaces: list[str] | None) -> tuple[str, ...]:
    return parse_list("--namespace", namespaces, DNS_LABEL, "the name of a namespace")
