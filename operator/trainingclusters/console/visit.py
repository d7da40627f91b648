"""One request for a page: what it has read so far, and the frame that every page is drawn in."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import typer
from aiohttp import web

from trainingclusters import clock
from trainingclusters.cli.loading.clusters import LoadedClusters, RemoteCluster
from trainingclusters.console.data.loaders import DirectLoader, Loader, NoRecords
from trainingclusters.console.data.readings import OVERDUE, Loading, Reading
from trainingclusters.console.links import Links
from trainingclusters.console.pages.fleet import readiness
from trainingclusters.console.pages.lists import BadQuery
from trainingclusters.console.rendering import render
from trainingclusters.errors import Fatal, KubeError

T = TypeVar("T")

MAX_CHOICES = 1000


class NotFound(Exception):
    """The URL names something that does not exist. `choices` has the name and URL of each that does."""

    def __init__(self, message: str, choices: Iterable[tuple[str, str]]) -> None:
        super().__init__(message)
        self.choices = list(choices)


class Visit:
    def __init__(self, request: web.Request, root: str, loader: Loader, *, section: str) -> None:
        self.loader = loader
        self.query: Mapping[str, str] = dict(request.query)
        self.links = Links(root, request.rel_url.raw_path.removeprefix(root), self.query)
        named = request.match_info
        self.key = (named["namespace"], named["name"]) if "name" in named else None
        """The namespace and name in the URL's path, if it has them."""
        self.wants_file = False
        """A file cannot be marked as stale as a page can, so it is made only from an up-to-date read."""
        self._section = section
        self._remote: RemoteCluster | None = None
        self._outdated: Reading[Any] | None = None

    async def answer(self, page: Callable[["Visit"], Awaitable[web.Response]]) -> web.Response:
        """Every failure is a page too, which refreshes itself and so recovers without a reload."""
        try:
            return await page(self)
        except Loading:
            return self._notice(202, "Loading", "The first read is under way. This page fills in by itself.")
        except NotFound as error:
            return self._notice(404, "Not found", str(error), error.choices)
        except (BadQuery, typer.BadParameter) as error:
            flag = getattr(error, "param_hint", None)
            message = f"{flag.lstrip('-')}: {error}" if flag else str(error)
            return self._notice(400, "Bad URL", message, [("Start again", self.links.page(self.links.path))])
        except NoRecords as error:
            return self._notice(404 if self.wants_file else 200, "No outages are recorded", str(error))
        except (Fatal, KubeError) as error:
            return self._notice(503, "Cannot be read", str(error))

    async def read(self, reading: Awaitable[Reading[T]]) -> T:
        """Returns the value. If it may be out of date, the whole page is marked as stale."""
        done = await reading
        if done.problem and self.wants_file:
            raise Loading if done.problem == OVERDUE else Fatal(done.problem)
        self._outdated = self._outdated or (done if done.problem else None)
        return done.value

    async def read_if_possible(self, value: Awaitable[T]) -> T | None:
        """For a part that the page can do without."""
        try:
            return await value
        except (Loading, Fatal, KubeError):
            return None

    async def cluster(self) -> tuple[LoadedClusters, RemoteCluster]:
        """Returns all the clusters, and the one that the URL names, with that object as its first."""
        loaded = await self.read(self.loader.clusters())
        for remote in loaded.remotes:
            if any(each.meta.key == self.key for each in remote.objects):
                objects = sorted(remote.objects, key=lambda each: each.meta.key != self.key)
                self._remote = replace(remote, objects=objects)
                return loaded, self._remote
        keys = (each.meta.key for remote in loaded.remotes for each in remote.objects)
        raise NotFound(
            " ".join(
                [
                    f"There is no cluster {'/'.join(self.key or ())} {loaded.scope}.",
                    *(each.message for each in loaded.warnings),
                ]
            ),
            (("/".join(key), self.links.cluster(key)) for key in keys),
        )

    def page(self, template: str, *, status: int = 200, **values: object) -> web.Response:
        cluster = self._remote and self._remote.cluster
        html = render(
            template,
            links=self.links,
            query=self.query,
            now=clock.now(),
            origin=self.loader.origin,
            direct=isinstance(self.loader, DirectLoader),
            namespaces=self.loader.selection.all_namespaces,
            section=self._section,
            outdated=self._outdated,
            cluster=cluster,
            readiness=readiness,
            status_code=status,
            **values,
        )
        return web.Response(
            status=status, body=html.encode(errors="replace"), content_type="text/html", charset="utf-8"
        )

    def _notice(
        self, status: int, title: str, message: str, choices: list[tuple[str, str]] | None = None
    ) -> web.Response:
        choices = choices or []
        return self.page(
            "notice.html",
            status=status,
            title=title,
            message=message,
            choices=choices[:MAX_CHOICES],
            more=len(choices[MAX_CHOICES:]),
        )
