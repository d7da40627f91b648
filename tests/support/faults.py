"""Fault injection: rules that make chosen requests fail."""

import json
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

from trainingclusters.sandbox.simulator import errors, tir
from trainingclusters.sandbox.simulator.paging import page_number
from trainingclusters.sandbox.simulator.wire import Call, Reply, encode

Service = Literal["aiplatform", "hypercomputecluster", "compute", "monitoring", "logging", "oauth2", "tir"]
FaultKind = Literal[
    "throttle",  # the service's own form: 429, or 403 from Compute Engine
    "html",  # a web page with status 200
    "empty",  # a well-formed answer that holds nothing
    "blank",  # status 200 and no bytes
    "unreachable",  # no items, and an `unreachable` entry
    "partial",  # the normal reply, marked as incomplete
    "redirect",  # to /redirected on this server, where the request log would show a client that followed
    "delay",  # the normal reply, built on arrival and sent `delay` seconds later
    "hang",  # no answer, until the client gives up or the fault is cleared
    "disconnect",  # the connection closes before any answer
    "cut",  # the connection closes halfway through the body
    "oversized",  # the normal reply padded to `size` bytes, with no Content-Length
]


@dataclass(eq=False, kw_only=True)
class InjectedFault:
    """A rule that lasts for `times` requests, until `clear`, or to the end of a `with` block."""

    how: int | FaultKind = 503

    # Which requests it applies to. The token exchange matches only with service="oauth2".
    service: Service | None = None
    action: str | None = None  # a route's name: "list", "get", "nodes", "operations" and so on
    path: str = ""  # a substring of the path, or of Monitoring's or Logging's filter
    project: str | None = None
    page: int | None = None  # from 1
    times: int | None = None

    # What those requests get.
    reason: str = ""  # of Google's ErrorInfo, such as CONSUMER_INVALID
    body: object = None  # bytes, text or JSON, in place of the usual body
    headers: Mapping[str, str] = field(default_factory=dict)  # added to the reply, such as Content-Encoding
    inside_200: bool = False  # the error's body under status 200, as TIR may send it
    retry_after: int | str | None = None
    delay: float = 0
    size: int = 256 * 2**20

    hits: int = 0
    cleared: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.how, int) and self.how not in get_args(FaultKind):
            raise ValueError(f"a fault is an HTTP status or one of {get_args(FaultKind)}, not {self.how!r}")
        if self.service not in (None, *get_args(Service)):
            raise ValueError(f"service must be one of {get_args(Service)}, not {self.service!r}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        self.cleared = True

    def matches(self, call: Call) -> bool:
        return (
            (self.times is None or self.hits < self.times)
            and (call.service == self.service if self.service else call.service != "oauth2")
            and self.action in (None, call.action)
            and (self.path in call.path or self.path in call.param("filter"))
            and self.project in (None, call.project)
            and self.page in (None, _page_number(call))
        )

    def reply(self, call: Call, normal_reply: Callable[[], Reply]) -> Reply:
        """The reply to send. `Simulator` carries out the faults of the connection itself."""
        reply = self._reply(call, normal_reply)
        if self.body is not None:
            body = self.body.encode() if isinstance(self.body, str) else self.body
            reply = replace(reply, body=body if isinstance(body, bytes) else encode(body))
        reply = replace(reply, headers={**reply.headers, **self.headers})
        if self.retry_after is not None:
            reply = replace(reply, headers={**reply.headers, "Retry-After": str(self.retry_after)})
        return replace(reply, status=200) if self.inside_200 else reply

    def _reply(self, call: Call, normal_reply: Callable[[], Reply]) -> Reply:
        message = f"The request could not be completed. Request ID: {uuid.uuid4()}"
        match self.how:
            case 429 if call.service != "compute":
                return errors.throttled(call, message)
            case int(status):
                return errors.error(call, status, message, self.reason)
            case "throttle":
                return errors.throttled(call, message)
            case "html":
                return errors.html(200)
            case "empty" if call.service == "tir":
                return Reply(tir.success(b"[]", total_page_number=1, total_count=0))
            case "empty":
                return Reply(b"{}")
            case "blank":
                return Reply(b"")
            case "redirect":
                return Reply(b"", 302, headers={"Location": "/redirected"})
            case "unreachable":
                return Reply(encode(_incomplete(call)))
            case "partial":
                reply = normal_reply()
                if reply.status != 200:
                    return reply
                return replace(reply, body=encode(json.loads(reply.body) | _incomplete(call)))
        return normal_reply()


def _page_number(call: Call) -> int:
    text = call.param("page_no")
    return int(text) if text.isdecimal() else page_number(call.param("pageToken"))


def _incomplete(call: Call) -> dict[str, object]:
    if call.service == "compute":
        return {"warning": {"code": "PARTIAL_SUCCESS", "message": "Some results may be missing."}}
    if call.service == "monitoring":
        return {"executionErrors": [{"code": 14, "message": "Some of the data could not be read."}]}
    return {"unreachable": [f"projects/{call.project}/locations/{call.parts.get('location', 'global')}"]}
