"""The arguments and flags that the plugin's commands share, spelled as kubectl spells them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Annotated

import durationpy
import typer

from trainingclusters.api.names import CLUSTER_ID, DNS_LABEL, OBJECT_NAME
from trainingclusters.cli import completion
from trainingclusters.errors import Fatal
from trainingclusters.kube.flags import ConnectionFlags
from trainingclusters.model.providers import by_vendor

# Far more than any provider accepts, so that it is the provider that refuses a file which is too long.
MAX_KEY_BYTES = 2**20
KIND_PREFIX = r"(tc|trainingclusters?)((\.v1alpha1)?\.trainingclusters\.dev)?/"
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TERM = r"([0-9]{1,5}(?:\.[0-9]{1,6})?)(ms|s|m|h|d)"


@dataclass(frozen=True)
class Target:
    """Which TrainingCluster, and through which API server."""

    name: str
    namespace: str | None
    everywhere: bool
    connection: ConnectionFlags


@dataclass(frozen=True)
class Selection:
    """One cluster or, without a name, all that a namespace and a selector hold."""

    name: str | None
    selector: str | None
    namespace: str | None
    everywhere: bool
    connection: ConnectionFlags


@dataclass(frozen=True)
class Files:
    """What it takes to read a provider from this machine."""

    filenames: Sequence[str]
    key_file: Path | None
    endpoints: Mapping[str, str]
    direct: Sequence[tuple[str, str]] = ()
    """A provider and a value of its flag, for each cluster that is named without a file."""

    @property
    def given(self) -> bool:
        """If so, Kubernetes is not asked."""
        return bool(self.filenames or self.direct)

    @cached_property
    def key(self) -> bytes | None:
        """Read once, as it may be a pipe."""
        if self.key_file is None:
            return None
        try:
            with self.key_file.open("rb") as stream:
                return stream.read(MAX_KEY_BYTES)
        except OSError as error:
            raise Fatal(f"Cannot read the key file {self.key_file}: {error.strerror}.") from None


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"
    WIDE = "wide"
    NAME = "name"


class RecordFormat(StrEnum):
    JSON = "json"
    YAML = "yaml"
    WIDE = "wide"
    NAME = "name"
    CSV = "csv"


@dataclass(frozen=True)
class Display:
    output: str | None = None
    headers: bool = True
    sort_by: str | None = None


def _name(ctx: typer.Context, value: str) -> str:
    if ctx.resilient_parsing:
        return value
    name = re.sub(f"^{KIND_PREFIX}", "", value, flags=re.IGNORECASE)
    # It becomes part of a URL.
    if len(name) > 253 or not re.fullmatch(OBJECT_NAME, name):
        raise typer.BadParameter(f"{value!r} is not NAME or tc/NAME, as `kubectl get tc` lists them")
    return name


def name_or_id(ctx: typer.Context, value: str | None) -> str | None:
    return value if value is None or re.fullmatch(CLUSTER_ID, value) else _name(ctx, value)


def _namespace(value: str | None) -> str | None:
    if value and not re.fullmatch(DNS_LABEL, value):
        raise typer.BadParameter(f"{value!r} is not the name of a namespace")
    return value


def span(text: str, flag: str) -> timedelta:
    """A duration as kubectl takes it, or in days."""
    if text != "0" and not re.fullmatch(f"({_TERM}){{1,5}}", text):
        raise typer.BadParameter(f"{text!r} is not a duration such as 30s, 1h30m or 7d", param_hint=flag)
    parsed: timedelta = durationpy.from_str(text)
    return parsed


def moment(text: str, flag: str) -> datetime:
    """An RFC 3339 time, the start of a day in UTC, or a duration before now."""
    try:
        time = datetime.fromisoformat(f"{text}T00:00:00Z" if re.fullmatch(_DAY, text) else text)
        if time.tzinfo:
            return time.astimezone(UTC)
    except (ValueError, OverflowError):
        return datetime.now(UTC) - span(text, flag)
    raise typer.BadParameter(f"{text!r} needs a time zone, as in 2026-01-31T09:00:00Z", param_hint=flag)


def window(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    start, end = (text and moment(text, flag) for text, flag in ((since, "--since"), (until, "--until")))
    if start and start >= min(end or datetime.now(UTC), datetime.now(UTC)):
        raise typer.BadParameter("must be earlier than --until, and than now", param_hint="--since")
    return start or None, end or None


Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        callback=_name,
        autocompletion=completion.clusters,
        help="A TrainingCluster, as NAME or tc/NAME.",
    ),
]
OptionalName = Annotated[
    str | None,
    typer.Argument(
        metavar="[NAME]",
        callback=name_or_id,
        autocompletion=completion.clusters,
        help="A TrainingCluster, or a remote cluster's ID.",
    ),
]
Selector = Annotated[
    str | None, typer.Option("--selector", "-l", metavar="LABELS", help="A label selector, as for kubectl.")
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NS",
        callback=_namespace,
        autocompletion=completion.namespaces,
        help="The namespace. By default, the context's.",
    ),
]
Everywhere = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Find the name in any namespace.")]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
_OUTPUT = "A document for programs, names alone, or all that a view has."
Output = Annotated[Format | None, typer.Option("--output", "-o", help=_OUTPUT)]
RecordOutput = Annotated[RecordFormat | None, typer.Option("--output", "-o", help=_OUTPUT)]
NoHeaders = Annotated[bool, typer.Option("--no-headers", help="Print only the rows of a table.")]
SortBy = Annotated[
    str | None,
    typer.Option(
        "--sort-by",
        metavar="KEY",
        autocompletion=completion.sort_keys,
        help="A column, or a field of the items in the JSON, such as .name.",
    ),
]
Filenames = Annotated[
    list[str] | None,
    typer.Option(
        "--filename",
        "-f",
        metavar="FILE",
        help="Read the provider of the sources in this file, and not Kubernetes; repeatable.",
    ),
]
Until = Annotated[
    str | None, typer.Option("--until", metavar="WHEN", help="The end of the window. By default, now.")
]
WHEN = "a duration such as 7d, a day such as 2026-01-31, or an RFC 3339 time"
KeyFile = Annotated[
    Path | None,
    typer.Option(
        "--key-file",
        envvar="TRAININGCLUSTERS_KEY_FILE",
        metavar="FILE",
        help=by_vendor(lambda each: each.key_file),
    ),
]
Timeout = Annotated[
    str, typer.Option("--timeout", metavar="DURATION", help="How long to wait, such as 90s or 2h.")
]
