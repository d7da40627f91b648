"""Sends one credential's requests for one project and region, and follows their pages."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from trainingclusters.providers.errors import InvalidResponse, ProviderUnavailable
from trainingclusters.providers.google.calls import Call, base_url
from trainingclusters.providers.google.credentials import Credential
from trainingclusters.providers.google.parse import errors, fields
from trainingclusters.providers.google.parse.fields import Json
from trainingclusters.providers.http import Http, Reply, Request
from trainingclusters.providers.limits import MAX_PAGES, ListSize
from trainingclusters.providers.memo import Memo

V = TypeVar("V")
Params = Sequence[tuple[str, str]]
Pages = Memo[int, tuple[V, str | None]]
"""A memo, by page number, of what each page parsed to and of the token for the next."""


def json_of(reply: Reply) -> Json:
    """Decodes a successful reply, and raises if it holds an error after all."""
    found = reply.json()
    if "error" in found:
        raise InvalidResponse(
            f"{reply.request.answered} with an error under HTTP 200."
            " Check for a proxy between the operator and Google."
        )
    return found


def partial_reply_error(call: Call) -> ProviderUnavailable:
    return ProviderUnavailable(
        f"{call.service} answered {call.operation} only in part, because some locations were unreachable."
        " The read will be retried."
    )


def rejecting_partial(call: Call, parse: Callable[[Json], V]) -> Callable[[Json], Awaitable[V]]:
    """Wraps a page parser so that it raises if Google marks the page as partial."""

    async def checked(page: Json) -> V:
        warning = fields.text(fields.child(page, "warning"), "code")
        missing = page.get("unreachable") or page.get("unreachables") or page.get("executionErrors")
        if missing or warning in ("UNREACHABLE", "PARTIAL_SUCCESS"):
            raise partial_reply_error(call)
        return parse(page)

    return checked


async def read_page(
    reply: Reply, parse: Callable[[Json], Awaitable[V]], subject: str | None = None
) -> tuple[V, str | None]:
    """Returns what the page parses to, and the token for the next. `subject` begins any parse error."""
    with fields.parsing(subject or f"The answer of {reply.request.service} to {reply.request.operation}"):
        page = json_of(reply)
        token = fields.text(page, "nextPageToken")
        if token is not None and not token.isprintable():
            raise fields.Malformed("nextPageToken")
        return await parse(page), token


def page_loop_error(call: Call) -> InvalidResponse:
    return InvalidResponse(f"{call.service} answered {call.operation} with pages that go in a circle.")


@dataclass(frozen=True, kw_only=True)
class Client:
    http: Http
    endpoint: str
    credential: Credential
    project: str
    location: str

    @property
    def parent(self) -> str:
        return f"projects/{self.project}/locations/{self.location}"

    async def send(self, call: Call, path: str) -> Reply:
        async with self.exchange(call, path) as reply:
            return reply

    @asynccontextmanager
    async def exchange(
        self,
        call: Call,
        path: str,
        params: Params = (),
        json_body: Json | None = None,
        *,
        read_timeout: float | None = None,
    ) -> AsyncIterator[Reply]:
        """Like `Http.exchange`, but raises unless the reply is a success.

        If Google rejects the access token, the request is sent once more with a new one.
        """
        host = f"{self.location}-aiplatform" if call.service == "aiplatform" else call.service
        headers = None
        for may_retry in (True, False):
            headers = await self.credential.headers(rejected=headers)
            request = Request(
                service=call.service,
                operation=call.operation,
                budget=(self.credential.digest, self.project, self.location),
                url=f"{base_url(self.endpoint, host)}/{path}",
                params=params,
                headers=headers,
                json_body=json_body,
                read_timeout=read_timeout,
            )
            async with self.http.exchange(request) as reply:
                if reply.status == 200:
                    yield reply
                    return
                if reply.status != 401 or not may_retry:
                    raise errors.error_for(
                        reply.status, reply.body, call=call, project=self.project, location=self.location
                    )
            del reply

    async def pages(
        self,
        call: Call,
        path: str,
        parse: Callable[[Json], Awaitable[V]],
        *,
        params: Params = (),
        memo: Pages[V] | None = None,
        limit: int = MAX_PAGES,
        subject: str | None = None,
    ) -> AsyncIterator[V]:
        """Yields what each page parses to. With a memo, a page that has not changed is not even decoded."""
        size = ListSize()

        async def page(number: int, params: Params) -> tuple[V, str | None]:
            async with self.exchange(call, path, params) as reply:
                size.add(reply)
                read = partial(read_page, reply, parse, subject)
                return await (memo.aget(number, reply.body, read) if memo else read())

        seen: set[str] = set()
        position: dict[str, str] = {}
        for number in range(limit):
            value, token = await page(number, [*params, *position.items()])
            yield value
            await asyncio.sleep(0)
            if token is None:
                if memo:
                    memo.retain(range(number + 1))
                return
            if token in seen:
                raise page_loop_error(call)
            seen.add(token)
            position = {"pageToken": token}
        raise InvalidResponse(
            f"{call.service} answered {call.operation} with more than {limit} pages, which is the limit."
        )
