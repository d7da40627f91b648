"""`show`, and the line that `wait` and `refresh` end with."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.console import RenderableType

from trainingclusters.api.cluster import AcceleratorCounts, MaintenanceWindow, Summary
from trainingclusters.api.conditions import Condition
from trainingclusters.api.kinds import CLUSTER
from trainingclusters.cli.documents.base import ClusterDocument
from trainingclusters.cli.documents.overview import Overview
from trainingclusters.cli.sorting import natural
from trainingclusters.cli.views.sections import MOST_ROWS, Sections, command
from trainingclusters.cli.views.terminal import Screen
from trainingclusters.cli.views.text import (
    Part,
    amount,
    heading,
    joined,
    line,
    moment,
    number,
    object_name,
    relative,
    span,
    toned,
)
from trainingclusters.model.base import stamp
from trainingclusters.model.facts import BATCH_JOB, Billing, Node, NodeCounts, Pool, Remote, Usage, Workload
from trainingclusters.wording import count

_GOOD_WHEN_TRUE = ("Ready", "Synced", "HealthObserved")
_WHEN_TRUE = {"Stalled": "bad", "Reconciling": "busy"}
_USAGE = (
    ("CPU", "cpu_percent", "%"),
    ("memory", "memory_percent", "%"),
    ("GPU", "gpu_percent", "%"),
    ("GPU memory", "gpu_memory_percent", "%"),
    ("TPU", "tpu_percent", "%"),
    ("power", "power_watts", "W"),
)


def names(report: ClusterDocument) -> list[str]:
    return [object_name(CLUSTER, report.cluster.name)]


def brief(report: Overview, _: Screen, *, verb: str) -> Iterator[RenderableType]:
    status, ready = report.status, report.status.condition("Ready")
    summary = status.summary or Summary()
    facts = joined(
        status.state,
        f"Ready={ready.status} ({ready.reason})" if ready else None,
        summary.nodes and f"{summary.nodes} nodes",
        summary.accelerators and f"{summary.accelerators} accelerators",
    )
    yield line(f"{report.cluster.name} {verb}: {facts}", verbatim=True)


def render(report: Overview, screen: Screen) -> Iterator[RenderableType]:
    status, now = report.status, report.time
    sections = Sections(screen)
    section, facts = sections.table, sections.facts
    yield heading(report)
    yield from facts("Status", _status(report))
    conditions = [_condition(each, now) for each in status.conditions]
    yield from section("Conditions", ("TYPE", "STATUS", "REASON", "AGE", "MESSAGE"), conditions)
    jobs = [
        (j.name, span((now - j.created).total_seconds()), joined(*j.clusters)) for j in report.held_jobs or ()
    ]
    yield from section("Held Jobs", ("JOB", "AGE", "WAITS FOR"), jobs, most=MOST_ROWS)
    yield from facts("Identity", _identity(report))
    pools = [(p.id, p.node_counts.ratio, p.zone, p.machine_type, _pool(p)) for p in status.pools]
    yield from section("Pools", ("POOL", "READY", "ZONE", "MACHINE TYPE", "DETAILS"), pools)
    if orchestrator := status.orchestrator:
        default = orchestrator.default_partition
        rows = [
            (
                p.id + " (default)" * (p.id == default),
                joined(*p.pools),
                (p.state or "", "" if p.is_up else "bad"),
            )
            for p in orchestrator.partitions
        ]
        yield from section("Partitions", ("PARTITION", "POOLS", "STATE"), rows)
    windows = [_window(each, now) for each in status.maintenance or ()]
    yield from section("Maintenance", ("START", "LASTS", "NODES", "ACCELERATORS", "KIND"), windows)
    if network := status.network:
        yield from facts("Network", [("Network", network.network), ("Subnetwork", network.subnetwork)])
    yield from section(
        "Storage", ("KIND", "MOUNT", "NAME"), [(s.kind, s.mount, s.name) for s in status.storage]
    )
    yield from _workloads(status.workloads or (), sections)
    unavailable = [(each.detail, each.reason, each.message) for each in status.unavailable]
    yield from section("Not available", ("DETAIL", "REASON", "MESSAGE"), unavailable)
    yield from _logins(report)


def _workloads(workloads: Sequence[Workload], sections: Sections) -> Iterator[RenderableType]:
    others = [
        (w.kind, w.project, w.status, number(w.nodes), number(w.accelerators), w.name or w.id)
        for w in workloads
        if w.kind != BATCH_JOB
    ]
    yield from sections.table(
        "Workloads", ("KIND", "PROJECT", "STATUS", "NODES", "ACCELERATORS", "NAME"), others
    )
    jobs = [
        (w.id, w.user, w.partition, w.status, number(w.nodes), number(w.accelerators), w.reason, w.name)
        for w in sorted(workloads, key=lambda each: (each.reason is not None, natural(each.id)))
        if w.kind == BATCH_JOB
    ]
    headers = ("JOB", "USER", "PARTITION", "STATE", "NODES", "ACCEL", "REASON", "NAME")
    yield from sections.table("Jobs", headers, jobs, most=MOST_ROWS)


def _condition(condition: Condition, now: datetime) -> Sequence[Part]:
    age = span((now - condition.last_transition_time).total_seconds())
    return condition.type, _truth(condition), condition.reason, age, condition.message


def _window(window: MaintenanceWindow, now: datetime) -> Sequence[Part]:
    start, end = window.window_start, window.window_end
    lasts = span((end - start).total_seconds()) if start and end else "?"
    kind = joined(window.type, window.status, relative(start, now) if start else None)
    return stamp(start) if start else "?", lasts, str(window.nodes), number(window.accelerators), kind


def _status(report: Overview) -> list[tuple[str, Part]]:
    status, now = report.status, report.time
    ready, counts, chips = status.condition("Ready"), status.node_counts, status.accelerator_counts
    verdict: Part = ("Unknown", "doubt")
    if report.cluster.ready:
        verdict = ("True", "good")
    elif ready and (ready.status == "True" or any(each.reason == "Expired" for each in report.warnings)):
        verdict = (f"Unknown (it was {ready.status}, but the status is out of date)", "doubt")
    elif ready:
        verdict = (f"{ready.status} ({ready.reason})", _truth(ready)[1])
    state = status.state + (f" ({status.provider_state})" if status.provider_state else "")
    last_read = moment(status.last_sync_time, now)
    unrecorded = ", or since with no change" if report.cluster.current else ""
    contract = report.spec.readiness.to_wire() if report.spec.readiness else {}
    windows = count(len(status.maintenance), "window") if status.maintenance else "none announced"
    return [
        ("State", (state, toned(status.state)[1])),
        ("Detail", status.detail),
        ("Ready", verdict),
        ("Requires", joined(*(f"{key}={value}" for key, value in contract.items()))),
        ("Nodes", _nodes(counts, status.nodes_status or ()) if counts else "unknown"),
        ("Accelerators", _accelerators(chips) if chips else "unknown"),
        ("Maintenance", "unknown" if status.maintenance is None else windows),
        ("Usage", usage(status.usage, now, "node average")),
        ("Workloads", None if status.workloads is None else str(len(status.workloads))),
        ("Last read", f"{last_read}{unrecorded}" if last_read else "never"),
        ("Valid until", moment(status.valid_until, now)),
    ]


def _nodes(counts: NodeCounts, listed: Sequence[Node]) -> str:
    unknown = sum(node.computes and node.health == "Unknown" for node in listed)
    return joined(
        "cannot be seen" if counts.total is None else f"{number(counts.ready)} ready of {counts.total}",
        f"{number(counts.desired)} desired",
        f"up to {counts.max}" if counts.max not in (None, counts.desired) else None,
        None if counts.idle is None else f"{counts.idle} idle",
        f"{counts.unhealthy} unhealthy" if counts.unhealthy else None,
        f"{counts.suspect} suspect" if counts.suspect else None,
        "some of unknown health" if unknown else None,
    )


def _accelerators(counts: AcceleratorCounts) -> str:
    allocated = None if counts.allocated is None else f"{counts.allocated} allocated"
    free = None if counts.free is None else f"{counts.free} free"
    return joined(f"{counts.ready} ready of {max(counts.total, counts.desired or 0)}", allocated, free)


def usage(found: Usage | None, now: datetime, kind: str | None = None) -> str | None:
    if found is None:
        return None
    values = ((label, getattr(found, field), unit) for label, field, unit in _USAGE)
    figures = joined(
        *(f"{label} {amount(value, unit)}" for label, value, unit in values if value is not None)
    )
    sampled = joined(kind, relative(found.sample_time, now) if found.sample_time else None)
    return figures and figures + (f" ({sampled})" if sampled else "")


def _identity(report: Overview) -> list[tuple[str, Part]]:
    cluster, status = report.cluster, report.status
    remote = status.remote or Remote(name="")
    return [
        ("Namespace", cluster.namespace),
        ("Source", cluster.source),
        ("Project", cluster.project),
        ("Endpoint", status.endpoint),
        ("Cluster ID", cluster.cluster_id),
        ("Remote name", remote.name),
        ("Display name", remote.display_name),
        ("Description", remote.description),
        ("Labels", joined(*(f"{key}={value}" for key, value in (remote.labels or {}).items()))),
        ("Orchestrator", status.orchestrator.type if status.orchestrator else None),
        ("Created", moment(remote.create_time, report.time)),
        ("Updated", moment(remote.update_time, report.time)),
    ]


def _truth(condition: Condition) -> tuple[str, str]:
    if condition.status == "Unknown":
        return condition.status, "doubt"
    if condition.type in _GOOD_WHEN_TRUE:
        return condition.status, "good" if condition.status == "True" else "bad"
    return condition.status, _WHEN_TRUE.get(condition.type, "doubt") if condition.status == "True" else ""


def _pool(pool: Pool) -> str:
    counts, billing = pool.node_counts, pool.billing or Billing()
    return joined(
        "login" if pool.role == "Login" else None,
        *(
            f"{number(each.accelerator_count)} x {name}"
            for each in pool.by_model()
            if (name := (None if pool.accelerator_mix else each.accelerator_type) or each.accelerator_model)
        ),
        f"{pool.cpus} CPUs" if pool.cpus else None,
        f"{pool.memory_gb} GB" if pool.memory_gb else None,
        pool.consumption,
        pool.reservation and pool.reservation.rpartition("/")[2],
        billing.unit_price and joined(billing.unit_price, billing.currency, "a node", separator=" "),
        f"up to {counts.max} nodes" if counts.max not in (None, counts.desired) else None,
    )


def _logins(report: Overview) -> Iterator[RenderableType]:
    if not report.logins:
        return
    nodes = {node.name: node for node in report.status.nodes_status or ()}
    yield line()
    yield line(("Login nodes", "bold"))
    for login in report.logins:
        node = nodes[login.name]
        addresses = joined(node.internal_ip, node.external_ip, separator="  ")
        yield line("  ", node.name, "  ", toned(node.state), "  ", toned(node.health), "  ", addresses)
        if login.ssh:
            yield command(login.ssh, indent=4)
