"""A function for each page. It loads what the matching command loads, and calls that command's builder."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from aiohttp import web

from trainingclusters.api.meta import Key
from trainingclusters.cli.commands import incidents, node
from trainingclusters.cli.commands.nodes import (
    NodeFilter,
    build_fleet_node_list,
    build_node_list,
)
from trainingclusters.cli.commands.report import sheet
from trainingclusters.cli.commands.report.build import build_report, report_window
from trainingclusters.cli.commands.report.document import Report
from trainingclusters.cli.commands.report.intervals import Interval
from trainingclusters.cli.commands.report.prices import Prices
from trainingclusters.cli.commands.topology import By
from trainingclusters.cli.commands.topology.document import build_topology
from trainingclusters.cli.commands.usage import Window
from trainingclusters.cli.loading.clusters import aliases_of
from trainingclusters.cli.loading.nodes import node_inventory
from trainingclusters.cli.loading.records import LoadedIncidents
from trainingclusters.cli.options import parse_window
from trainingclusters.cli.output.printing import to_csv
from trainingclusters.console.data.loaders import Loader
from trainingclusters.console.data.readings import once_loaded
from trainingclusters.console.pages import outages as outages_layout
from trainingclusters.console.pages.cluster import cluster_page
from trainingclusters.console.pages.fleet import fleet_page
from trainingclusters.console.pages.lists import matches, one_of, paginate
from trainingclusters.console.pages.nodes import nodes_page
from trainingclusters.console.pages.topology import topology_page
from trainingclusters.console.pages.usage import line_charts
from trainingclusters.console.rendering import static_file
from trainingclusters.console.report_file import report_file
from trainingclusters.console.visit import NotFound, Visit
from trainingclusters.model.identity import Identity

_CLUSTER = "/clusters/{namespace}/{name}"
_STATIC = {
    "console.css": "text/css",
    "refresh.js": "text/javascript",
    "keys.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}
_TIMELINES_PER_PAGE = 50
_INCIDENTS_SHOWN = 100

PageHandler = Callable[[Visit], Awaitable[web.Response]]


def add_routes(app: web.Application, root: str, loader: Loader, prices: Prices) -> None:
    def add(path: str, section: str, page: PageHandler) -> None:
        async def handle(request: web.Request) -> web.Response:
            return await Visit(request, root, loader, section=section).answer(page)

        app.router.add_get(root + path, handle, allow_head=False)

    add("", "fleet", _fleet)
    add("/", "fleet", _fleet)
    add(_CLUSTER, "overview", _cluster)
    add(f"{_CLUSTER}/topology", "topology", _topology)
    add(f"{_CLUSTER}/node", "nodes", _node)
    add(f"{_CLUSTER}/usage", "usage", _usage)
    for scope in ("", _CLUSTER):
        add(f"{scope}/nodes", "nodes", _nodes)
        add(f"{scope}/outages", "outages", partial(_outages, prices=prices))
        add(f"{scope}/outages/report.html", "outages", _waiting(partial(_report_html, prices=prices)))
        add(f"{scope}/outages/report.csv", "outages", _waiting(partial(_report_csv, prices=prices)))
        add(f"{scope}/outages/incidents.csv", "outages", _waiting(_incidents_csv))
    add("/incidents/{namespace}/{name}", "outages", _incident)
    for name, media_type in _STATIC.items():
        add(f"/static/{name}", "", partial(_static, text=static_file(name), media_type=media_type))
    add("/{rest:.*}", "", _no_such_page)


async def _fleet(visit: Visit) -> web.Response:
    return visit.page("fleet.html", page=fleet_page(await visit.read(visit.loader.clusters()), visit.query))


async def _cluster(visit: Visit) -> web.Response:
    loaded, remote = await visit.cluster()
    held = await visit.read_if_possible(visit.loader.held(remote.cluster.meta.key))
    return visit.page("cluster.html", page=cluster_page(loaded, remote), held=held)


async def _topology(visit: Visit) -> web.Response:
    loaded, remote = await visit.cluster()
    by = one_of("by", visit.query.get("by"), list(By)) or By.HEALTH
    document = build_topology(node_inventory(await visit.loader.with_nodes(remote)), by=by)
    return visit.page(
        "topology.html",
        page=topology_page(loaded.add_warnings_to(document), visit.query),
        as_table=one_of("view", visit.query.get("view"), ["table"]),
    )


async def _nodes(visit: Visit) -> web.Response:
    if visit.key:
        loaded, remote = await visit.cluster()
        one = build_node_list(node_inventory(await visit.loader.with_nodes(remote)), NodeFilter())
        page = nodes_page(loaded.add_warnings_to(one), visit.query)
    else:
        loaded = await visit.read(visit.loader.clusters())
        loaded = replace(loaded, remotes=[await visit.loader.with_nodes(each) for each in loaded.remotes])
        page = nodes_page(loaded.add_warnings_to(build_fleet_node_list(loaded, NodeFilter())), visit.query)
    return visit.page("nodes.html", page=page)


async def _node(visit: Visit) -> web.Response:
    loaded, remote = await visit.cluster()
    remote, name = await visit.loader.with_nodes(remote), visit.query.get("name", "")
    meta = remote.cluster.meta
    if remote.node(name) is None:
        inventory = node_inventory(remote)
        raise NotFound(
            " ".join([f"{meta.name} lists no node {name}.", *(each.message for each in inventory.warnings)]),
            ((each.name, visit.links.node(meta.key, each.name)) for each in inventory.nodes),
        )
    records = await visit.read_if_possible(visit.loader.node_incidents(remote, name))
    document = loaded.add_warnings_to(node.build_node_report(replace(remote, incidents=records), name))
    return visit.page(
        "node.html", document=document, facts=node.status_facts(document), place=node.place_facts(document)
    )


async def _usage(visit: Visit) -> web.Response:
    loaded, remote = await visit.cluster()
    window = Window(one_of("window", visit.query.get("window"), list(Window)) or Window.HOUR)
    document = await visit.read(visit.loader.usage(loaded, remote, window, visit.query.get("node") or None))
    return visit.page(
        "usage.html",
        document=document,
        charts=list(line_charts(document)),
        windows=list(Window),
        warnings=remote.cluster.warnings(),
    )


async def _outages(visit: Visit, *, prices: Prices) -> web.Response:
    records, report = await _report(visit, prices)
    search = visit.query.get("q", "")
    found = [
        each
        for each in sorted(report.clusters, key=lambda each: not each.open)
        if matches(
            search, each.provider, each.project, each.location, each.cluster_id, each.accelerator_model
        )
    ]
    accounts = paginate(found, visit.query.get("page"), size=_TIMELINES_PER_PAGE)
    listed = [
        each
        for each in reversed(_incident_list(visit, records).items)
        if matches(
            search, each.provider, each.project, each.location, each.cluster_id, each.accelerator_model
        )
    ]
    return visit.page(
        "outages.html",
        page=outages_layout.outages_page(report, records, accounts.items),
        accounts=accounts,
        incidents=sorted(listed, key=lambda each: not each.is_open)[:_INCIDENTS_SHOWN],
        incident_count=len(listed),
        windows=outages_layout.windows(records.now),
        default_since=outages_layout.DEFAULT_SINCE,
        objects=await _objects_by_identity(visit),
    )


async def _report_html(visit: Visit, *, prices: Prices) -> web.Response:
    records, report = await _report(visit, prices)
    return _download("report.html", "text/html", report_file(report, records))


async def _report_csv(visit: Visit, *, prices: Prices) -> web.Response:
    _, report = await _report(visit, prices)
    return _download("report.csv", "text/csv", to_csv(sheet.csv_rows(report)))


async def _incidents_csv(visit: Visit) -> web.Response:
    document = _incident_list(visit, await _records(visit))
    return _download("incidents.csv", "text/csv", to_csv(incidents.csv_rows(document)))


async def _incident(visit: Visit) -> web.Response:
    assert visit.key
    loaded = await visit.read(visit.loader.records(None))
    for namespace, name, spec in loaded.records:
        if (namespace, name) == visit.key:
            owner = (await _objects_by_identity(visit)).get(spec.identity.whole_cluster)
            return visit.page(
                "incident.html", incident=spec, key=visit.key, owner=owner, warnings=loaded.warnings
            )
    newest = sorted(loaded.records, key=lambda each: each.spec.start_time, reverse=True)
    raise NotFound(
        f"There is no incident {visit.key[1]} in {loaded.scope}.",
        ((each.name, visit.links.incident((each.namespace, each.name))) for each in newest),
    )


async def _static(_: Visit, *, text: str, media_type: str) -> web.Response:
    return web.Response(text=text, content_type=media_type)


async def _no_such_page(visit: Visit) -> web.Response:
    pages = {"Fleet": "/", "Nodes": "/nodes", "Outages": "/outages"}
    raise NotFound(
        "The console has no such page.", ((name, visit.links.page(at)) for name, at in pages.items())
    )


async def _records(visit: Visit) -> LoadedIncidents:
    if visit.key:
        await visit.cluster()
    return await visit.read(visit.loader.records(visit.key))


def _window(visit: Visit, records: LoadedIncidents) -> Interval:
    return report_window(*parse_window(visit.query.get("since"), visit.query.get("until")), records.now)


async def _report(visit: Visit, prices: Prices) -> tuple[LoadedIncidents, Report]:
    records = await _records(visit)
    since, until = _window(visit, records)
    return records, build_report(records, since=since, until=until, prices=prices)


def _incident_list(visit: Visit, records: LoadedIncidents) -> incidents.IncidentList:
    since, until = _window(visit, records)
    ended = until if until < records.now else None  # Or one that began in this very second would be left out.
    return incidents.build_incident_list(records, since=since, until=ended, nodes=(), hosts=())


async def _objects_by_identity(visit: Visit) -> dict[Identity, Key]:
    """A record names a remote cluster, and a link needs an object that mirrors it."""
    reading = await visit.read_if_possible(visit.loader.clusters())
    clusters = [each.cluster for each in reading.value.remotes] if reading else []
    aliases = aliases_of(clusters)
    return {aliases.resolve(each.identity): each.meta.key for each in clusters}


def _waiting(download: PageHandler) -> PageHandler:
    """A file cannot fill in later as a page does, so its request waits for the read."""

    async def answer(visit: Visit) -> web.Response:
        visit.wants_file = True
        return await once_loaded(lambda: download(visit))

    return answer


def _download(name: str, media_type: str, text: str) -> web.Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(text=text, content_type=media_type, headers=headers)
