"""Routes each request to the simulated service that answers it, once the caller is authenticated."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, parse_qsl

from trainingclusters.sandbox.simulator import compute, director, errors, monitoring, tir, vertex
from trainingclusters.sandbox.simulator.access import Access
from trainingclusters.sandbox.simulator.audit import Logging
from trainingclusters.sandbox.simulator.resources import REGIONS
from trainingclusters.sandbox.simulator.wire import ApiError, Backend, Call, Reply, Route


class Gateway:
    def __init__(self, backend: Backend, access: Access) -> None:
        self.unavailable: set[str] = set()
        """The services that answer every request with a 503."""
        self._backend = backend
        self._access = access
        routes = [
            *vertex.ROUTES,
            *director.ROUTES,
            *compute.ROUTES,
            *monitoring.ROUTES,
            *tir.ROUTES,
            Logging().route,
            Route("oauth2", "token", "/token", access.exchange, method="POST"),
        ]
        self._routes = {(route.service, route.action): route for route in routes}

    def parse(self, method: str, url_path: str, query: str, headers: Mapping[str, str], body: bytes) -> Call:
        """The first segment of `url_path` stands for the host, as in `/us-east5-aiplatform/v1beta1/...`."""
        host, _, rest = url_path.removeprefix("/").partition("/")
        region, _, service = host.rpartition("-")
        path, route, parts = f"/{rest}", None, {}
        for candidate in self._routes.values():
            if (candidate.service, candidate.method) == (service, method):
                found = candidate.match(path)
                if found is not None:
                    route, parts = candidate, found
                    break
        parameters = parse_qs(query)
        document = (
            dict(parse_qsl(body.decode(errors="replace"))) if service == "oauth2" else _json_object(body)
        )
        if service == "tir":
            project = parameters.get("active_iam", [""])[0]
        else:
            project = self._backend.world.project_id(parts.get("project") or _logging_project(document))
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        return Call(
            method=method,
            service=service,
            region=region,
            path=path,
            query=parameters,
            body=document,
            bearer=token if scheme == "Bearer" else "",
            action=route.action if route else "",
            parts=parts,
            project=project,
        )

    def serve(self, call: Call) -> Reply:
        if call.is_write:
            return errors.error(call, 405, "The simulator serves reads only.")
        if call.service in self.unavailable:
            return errors.error(call, 503, "The service is currently unavailable.")
        route = self._routes.get((call.service, call.action))
        if not route or (call.service == "aiplatform" and not self._region_exists(call.region)):
            return errors.html(404)
        try:
            with self._backend.world.lock:
                self._access.check(call, route.permission)
                return Reply(route.handle(self._backend, call))
        except ApiError as error:
            return error.reply
        except ValueError as problem:
            return errors.error(call, 400, str(problem))

    def _region_exists(self, region: str) -> bool:
        return region in REGIONS or any(c.location == region for c in self._backend.world.clusters())


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        document = json.loads(body or "{}")
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _logging_project(document: Mapping[str, Any]) -> str:
    match document.get("resourceNames"):
        case [str(name)] if name.startswith("projects/"):
            return name.removeprefix("projects/")
    return ""
