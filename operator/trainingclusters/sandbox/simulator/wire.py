"""A request and a reply as the simulated services see them, independent of the HTTP server."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random
from typing import Any, TypeVar

from trainingclusters.sandbox.simulator.paging import Pager
from trainingclusters.sandbox.simulator.world import World

T = TypeVar("T")
Json = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    body: bytes
    status: int = 200
    content_type: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)


class ApiError(Exception):
    """Ends a request with an error reply."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


@dataclass(frozen=True)
class Call:
    """A parsed request."""

    method: str
    service: str  # "aiplatform" for every region
    region: str  # of the Vertex host
    path: str
    query: Mapping[str, Sequence[str]]
    body: Json
    bearer: str
    action: str  # the name of the route, or empty
    parts: Mapping[str, str]  # what the route's pattern captured
    project: str  # the ID, even where the request used the number; for TIR, `active_iam`

    def param(self, name: str) -> str:
        values = self.query.get(name)
        return values[0] if values else str(self.body.get(name, ""))

    def number(self, name: str, default: int) -> int:
        text = self.param(name) or "0"
        if not text.isdecimal():
            raise ValueError(f"{name} must be a whole number, not {text!r}")
        return int(text) or default

    @property
    def is_write(self) -> bool:
        """Whether it could change something. A POST that has a route is a log search or a token exchange."""
        return not self.action and self.method not in ("GET", "HEAD")


@dataclass(frozen=True)
class Backend:
    """The state behind every service."""

    world: World
    random: Random = field(default_factory=lambda: Random(0))
    pager: Pager = field(default_factory=Pager)

    def ordered(self, items: Iterable[T]) -> list[T]:
        result = list(items)
        if self.world.options.shuffle:
            self.random.shuffle(result)
        return result

    def page_size(self, call: Call, name: str = "pageSize", *, default: int = 100, limit: int = 1000) -> int:
        return min(call.number(name, default), self.world.options.page_size or limit, limit)

    def page(
        self, call: Call, size: int, items: Callable[[], Sequence[T]], identity: Callable[[T], object]
    ) -> tuple[Sequence[T], str]:
        arguments = sorted((k, str(v)) for k, v in {**call.query, **call.body}.items() if k != "pageToken")
        return self.pager.page(f"{call.path}{arguments}", call.param("pageToken"), size, items, identity)


@dataclass(frozen=True)
class Route:
    """One method of a service. Its handler raises ValueError for a bad argument, which becomes a 400."""

    service: str
    action: str
    pattern: str  # "{name}" stands for one path segment
    handle: Callable[[Backend, Call], bytes]
    permission: str = ""
    method: str = "GET"

    def match(self, path: str) -> dict[str, str] | None:
        found = re.fullmatch(self.pattern.replace("{", "(?P<").replace("}", ">[^/:]+)"), path)
        return found.groupdict() if found else None


def encode(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def sparse(**fields: Any) -> Json:
    """Build an object without its false, zero and empty values, which protobuf's JSON leaves out."""
    return {key: value for key, value in fields.items() if value}


def listing(key: str, items: Sequence[bytes], token: str, **rest: Any) -> bytes:
    """Join items that are already encoded into one of Google's list replies."""
    members = [b'"%s":[%s]' % (key.encode(), b",".join(items))] if items else []
    if tail := sparse(nextPageToken=token, **rest):
        members.append(encode(tail)[1:-1])
    return b"{%s}" % b",".join(members)


def timestamp(time: datetime) -> str:
    """Format a time with nine fractional digits, the longest form that Google sends."""
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "000Z")
