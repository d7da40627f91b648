"""Refuses every request that may not be the user's own, and sets the headers that confine a page.

Anyone on the machine can reach a loopback port, so each URL begins with a random token. It is in the path and
not in a cookie, because a browser sends a cookie to every port of a host. A web site can reach the port too,
by pointing its own name at 127.0.0.1, and is then known by the `Host` header.
"""

import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

# Any port will do, so that a tunnel may end at another one.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self) -> None:
        self.root = f"/{secrets.token_hex(16)}"
        """The path that every page's URL begins with."""
        self._ticket: str | None = None

    def install(self, app: web.Application) -> None:
        app.middlewares.append(self._check)
        app.on_response_prepare.append(_add_headers)

    def ticket(self) -> str:
        """Returns a path that redirects to `root` once. Others can read the command line of a browser."""
        self._ticket = f"/{secrets.token_hex(16)}"
        return self._ticket

    @web.middleware
    async def _check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _LOOPBACK_HOST.fullmatch(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="The console answers only as 127.0.0.1 or localhost.\n")
        if request.method != "GET":
            raise web.HTTPMethodNotAllowed(request.method, ["GET"], text="The console only answers GET.\n")
        first = "/".join(request.rel_url.raw_path.split("/")[:2])
        if self._ticket and _same(first, self._ticket):
            self._ticket = None
            raise web.HTTPFound(f"{self.root}/")
        if not _same(first, self.root):
            raise web.HTTPForbidden(
                text="This URL lacks the console's token, which changes at each start."
                " Open the URL that `trainingclusters ui` printed.\n"
            )
        return await handler(request)


def _same(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
