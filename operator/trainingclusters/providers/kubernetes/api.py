"""Lists objects from an API server, page by page. It sends nothing but GET."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from pydantic import ValidationError

from trainingclusters.providers.errors import (
    InvalidCredentials,
    InvalidResponse,
    NotFound,
    PermissionDenied,
    ProviderError,
    ProviderUnavailable,
    RateLimited,
)
from trainingclusters.providers.http import Http, Reply, Request, throttled_message
from trainingclusters.providers.kubernetes import wire
from trainingclusters.providers.kubernetes.credentials import Access, Credentials
from trainingclusters.providers.limits import MAX_PAGES

T = TypeVar("T")

PAGE_SIZE = 500
ATTEMPTS = 3
"""How often a list that expires between its pages is begun, and a throttled request is sent."""
_SERVICE = "Kubernetes"
_CHECK = "Check that the endpoint is the address of an API server."


class _Expired(Exception):
    """The API server no longer has the version of the list that its first page was from."""


class Api:
    def __init__(self, http: Http, credentials: Credentials) -> None:
        self._http, self._credentials = http, credentials

    async def identity(self) -> str:
        return (await self._credentials.access()).identity

    async def items(
        self,
        kind: type[wire.I],
        keep: Callable[[wire.I], T | None],
        *,
        most: int,
        params: Mapping[str, str] | None = None,
    ) -> list[T]:
        """Returns what `keep` makes of each object of one whole list, which may have `most` objects.

        Only one page is in memory at a time, so `keep` should return little, or None.
        """
        for _ in range(ATTEMPTS):
            try:
                return await self._list(kind, keep, most, {**(params or {}), "limit": str(PAGE_SIZE)})
            except _Expired:
                # The reply has a token to go on with, but that would join pages of different versions.
                continue
            except (InvalidCredentials, ProviderUnavailable):
                self._credentials.forget()
                raise
        raise ProviderUnavailable(
            f"The list of {kind.plural} expired {ATTEMPTS} times before its last page was read."
            " The API server is slow, or --max-requests-per-second is too low."
        )

    async def _list(
        self, kind: type[wire.I], keep: Callable[[wire.I], T | None], most: int, params: dict[str, str]
    ) -> list[T]:
        kept, seen = [], 0
        for _ in range(MAX_PAGES):
            page = await self._page(kind, params)
            if (seen := seen + len(page.items)) > most:
                raise InvalidResponse(f"There are more than {most:,} {kind.plural}, which is the limit.")
            kept += [found for each in page.items if (found := keep(each)) is not None]
            if not page.metadata.next_page:
                return kept
            params["continue"] = page.metadata.next_page
            del page
        raise InvalidResponse(f"The list of {kind.plural} has more than {MAX_PAGES:,} pages, the limit.")

    async def _page(self, kind: type[wire.I], params: Mapping[str, str]) -> wire.Page[wire.I]:
        access = await self._credentials.access()
        request = Request(
            service=_SERVICE,
            operation=f"{kind.plural}.list",
            budget=(access.server, hash(access.headers.get("Authorization"))),
            url=f"{access.server}/{kind.api}/{kind.plural}",
            params=tuple(params.items()),
            headers=access.headers,
            tls=access.tls,
            route=access.route,
            allows_secret_ca=True,
        )
        # A busy API server asks for a pause of a second or so, which `Http` keeps before the next request.
        for _ in range(ATTEMPTS):
            if (reply := await self._http.send(request)).status != 429:
                break
        if reply.status == 410 and "continue" in params:
            raise _Expired
        if reply.status != 200:
            raise _error_for(reply, kind, access)
        try:
            page = kind.page().model_validate_json(reply.body)
        except ValidationError:
            page = None
        if page is None or page.kind != f"{kind.kind}List":
            raise InvalidResponse(f"{request.answered} with something other than a {kind.kind}List. {_CHECK}")
        return page


def _error_for(reply: Reply, kind: type[wire.Item], access: Access) -> ProviderError:
    """The server's own message is left out: whatever stands at the endpoint could put the token into it."""
    status, message = reply.status, f"{reply.request.answered} with HTTP {reply.status}."
    if status == 401:
        return InvalidCredentials(access.if_rejected)
    if status == 403:
        group = kind.api.split("/")[1] if kind.api.startswith("apis/") else None
        resource = f"{kind.plural}.{group}" if group else kind.plural
        return PermissionDenied(
            f"The account may not list {resource} in the whole cluster."
            f" Bind it to a ClusterRole that has the verb list for {resource}."
        )
    if status == 429:
        return RateLimited(throttled_message(_SERVICE))
    if status >= 500:
        return ProviderUnavailable(message)
    if status == 404 and kind is not wire.Node:
        return NotFound(f"The API server does not serve {kind.api}/{kind.plural}.")
    redirect = " Redirects are not followed." if 300 <= status < 400 else ""
    return InvalidResponse(f"{message}{redirect} {_CHECK}")
