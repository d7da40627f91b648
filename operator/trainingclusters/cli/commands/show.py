"""`trainingclusters show`: all that the status says about one cluster."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from trainingclusters.api.cluster import (
    AcceleratorCounts,
    ClusterSpec,
    ClusterStatus,
    MaintenanceWindow,
    Summary,
)
from trainingclusters.api.conditions import Condition
from trainingclusters.api.kinds import CLUSTER
from trainingclusters.api.pod import Pod
from trainingclusters.cli.documents import ClusterDocument
from trainingclusters.cli.flags import DirectReadFlags, OutputFlags, SelectionFlags
from trainingclusters.cli.loading.clusters import ClusterObject
from trainingclusters.cli.output.printing import print_document
from trainingclusters.cli.output.text import (
    StyledText,
    format_amount,
    format_count,
    format_duration,
    format_relative,
    format_time,
    join_present,
    line,
    object_name,
    styled_state,
)
from trainingclusters.cli.output.views import (
    MAX_SECTION_ROWS,
    Block,
    Screen,
    Sections,
    heading,
    shell_command,
)
from trainingclusters.cli.sorting import natural_key
from trainingclusters.controllers.workload.decide.groups import held_groups
from trainingclusters.model.base import Model, Time, stamp
from trainingclusters.model.facts import (
    BATCH_JOB,
    Billing,
    Detail,
    Node,
    NodeCounts,
    Pool,
    Remote,
    Usage,
    Workload,
)
from trainingclusters.model.providers import PROVIDERS
from trainingclusters.wording import count


def show(selection: SelectionFlags, direct: DirectReadFlags, output: OutputFlags) -> None:
    """Show a cluster's overview, and how to log in."""
    from trainingclusters.cli.loading.load import load_clusters

    loaded = load_clusters(selection, direct, single=True, details=list(Detail), with_pods=True)
    remote = loaded.only()
    print_document(
        loaded.add_warnings_to(build_overview(remote.cluster, remote.pods)), render, output, names=names
    )


# The document, which `wait` and `refresh` print too.


class Login(Model):
    name: str
    ssh: tuple[str, ...] | None
    """The words of the command that logs in, if the provider has one."""


class HeldJob(Model):
    """A group of held pods."""

    kind: str
    name: str
    created: Time
    pods: int
    accelerators: int | None
    clusters: tuple[str, ...]
    """All the clusters that it may go to, in order of preference."""


class Overview(ClusterDocument):
    kind: str = "Overview"
    logins: tuple[Login, ...]
    held_jobs: tuple[HeldJob, ...] | None = None
    """The held work that may go to this object, the oldest first. It is absent if pods were not listed."""
    spec: ClusterSpec
    status: ClusterStatus


def build_overview(cluster: ClusterObject, pods: Iterable[Pod] | None = None) -> Overview:
    status = cluster.status
    return Overview(
        cluster=cluster.summary(),
        time=cluster.now,
        warnings=cluster.warnings(),
        logins=tuple(
            Login(name=node.name, ssh=ssh_command(node, status))
            for node in status.nodes_status or ()
            if not node.computes
        ),
        held_jobs=None if pods is None else _held_jobs(pods, cluster.meta.name),
        spec=cluster.spec,
        status=status,
    )


def _held_jobs(pods: Iterable[Pod], name: str) -> tuple[HeldJob, ...]:
    return tuple(
        HeldJob(
            kind=(first := group.held[0]).group_name[0],
            name=first.group_name[1],
            created=first.meta.created,
            pods=len(group.held),
            accelerators=first.request.accelerators,
            clusters=group.clusters,
        )
        for group in held_groups(pods)
        if name in group.clusters
    )


def ssh_command(node: Node, status: ClusterStatus) -> tuple[str, ...] | None:
    info = PROVIDERS.get(status.provider or "")
    zone = next((pool.zone for pool in status.pools if pool.id == node.pool), None)
    return info.ssh(node, status.project or "", zone) if info else None


# The view.


_GOOD_WHEN_TRUE = ("Ready", "Synced", "HealthObserved")
_STYLE_WHEN_TRUE = {"Stalled": "bad", "Reconciling": "accent"}
_USAGE_FIGURES = (
    ("CPU", "cpu_percent", "%"),
    ("memory", "memory_percent", "%"),
    ("GPU", "gpu_percent", "%"),
    ("GPU memory", "gpu_memory_percent", "%"),
    ("TPU", "tpu_percent", "%"),
    ("power", "power_watts", "W"),
)


def names(document: ClusterDocument) -> list[str]:
    return [object_name(CLUSTER, document.cluster.name)]


def render_one_line(document: Overview, _: Screen, *, verb: str) -> Iterator[Block]:
    """Draws the line that `wait` and `refresh` end with."""
    status, ready = document.status, document.status.condition("Ready")
    summary = status.summary or Summary()
    facts = join_present(
        status.state,
        f"Ready={ready.status} ({ready.reason})" if ready else None,
        summary.nodes and f"{summary.nodes} nodes",
        summary.accelerators and f"{summary.accelerators} accelerators",
    )
    yield line(f"{document.cluster.name} {verb}: {facts}", verbatim=True)


def render(document: Overview, screen: Screen) -> Iterator[Block]:
    status, now = document.status, document.time
    sections = Sections(screen)
    section, facts = sections.table, sections.facts
    yield heading(document)
    yield from facts("Status", status_facts(document))
    conditions = [_condition_cells(each, now) for each in status.conditions]
    yield from section("Conditions", ("TYPE", "STATUS", "REASON", "AGE", "MESSAGE"), conditions)
    held = [
        (
            f"{each.kind.lower()}/{each.name}",
            str(each.pods),
            str(each.accelerators or "-"),
            format_duration((now - each.created).total_seconds()),
            join_present(*each.clusters),
        )
        for each in document.held_jobs or ()
    ]
    yield from section(
        "Held work", ("NAME", "PODS", "ACCEL", "AGE", "WAITS FOR"), held, most=MAX_SECTION_ROWS
    )
    yield from facts("Identity", identity_facts(document))
    pools = [(p.id, p.node_counts.ratio, p.zone, p.machine_type, pool_details(p)) for p in status.pools]
    yield from section("Pools", ("POOL", "READY", "ZONE", "MACHINE TYPE", "DETAILS"), pools)
    if orchestrator := status.orchestrator:
        default = orchestrator.default_partition
        rows = [
            (
                p.id + " (default)" * (p.id == default),
                join_present(*p.pools),
                (p.state or "", "" if p.is_up else "bad"),
            )
            for p in orchestrator.partitions
        ]
        yield from section("Partitions", ("PARTITION", "POOLS", "STATE"), rows)
    windows = [window_cells(each, now) for each in status.maintenance or ()]
    yield from section("Maintenance", ("START", "LASTS", "NODES", "ACCELERATORS", "KIND"), windows)
    if network := status.network:
        yield from facts("Network", [("Network", network.network), ("Subnetwork", network.subnetwork)])
    yield from section(
        "Storage", ("KIND", "MOUNT", "NAME"), [(s.kind, s.mount, s.name) for s in status.storage]
    )
    yield from _workloads(status.workloads or (), sections)
    unavailable = [(each.detail, each.reason, each.message) for each in status.unavailable]
    yield from section("Not available", ("DETAIL", "REASON", "MESSAGE"), unavailable)
    yield from _logins(document)


def _workloads(workloads: Sequence[Workload], sections: Sections) -> Iterator[Block]:
    others = [
        (w.kind, w.project, w.status, format_count(w.nodes), format_count(w.accelerators), w.name or w.id)
        for w in workloads
        if w.kind != BATCH_JOB
    ]
    yield from sections.table(
        "Workloads", ("KIND", "PROJECT", "STATUS", "NODES", "ACCELERATORS", "NAME"), others
    )
    jobs = [
        (
            w.id,
            w.project,
            w.user,
            w.partition,
            w.status,
            format_count(w.nodes),
            format_count(w.accelerators),
            w.reason,
            w.name,
        )
        for w in sorted(workloads, key=lambda each: (each.reason is not None, natural_key(each.id)))
        if w.kind == BATCH_JOB
    ]
    headers = ("JOB", "PROJECT", "USER", "PARTITION", "STATE", "NODES", "ACCEL", "REASON", "NAME")
    yield from sections.table("Jobs", headers, jobs, most=MAX_SECTION_ROWS)


def _condition_cells(condition: Condition, now: datetime) -> Sequence[StyledText]:
    age = format_duration((now - condition.last_transition_time).total_seconds())
    return condition.type, condition_status(condition), condition.reason, age, condition.message


def window_cells(window: MaintenanceWindow, now: datetime) -> Sequence[StyledText]:
    start, end = window.window_start, window.window_end
    lasts = format_duration((end - start).total_seconds()) if start and end else "?"
    kind = join_present(window.type, window.status, format_relative(start, now) if start else None)
    return stamp(start) if start else "?", lasts, str(window.nodes), format_count(window.accelerators), kind


def status_facts(document: Overview) -> list[tuple[str, StyledText]]:
    status, now = document.status, document.time
    ready, counts, chips = status.condition("Ready"), status.node_counts, status.accelerator_counts
    ready_cell: StyledText = ("Unknown", "warning")
    if document.cluster.ready:
        ready_cell = ("True", "good")
    elif ready and (ready.status == "True" or any(each.reason == "Expired" for each in document.warnings)):
        ready_cell = (f"Unknown (it was {ready.status}, but the status is out of date)", "warning")
    elif ready:
        ready_cell = (f"{ready.status} ({ready.reason})", condition_status(ready)[1])
    state = status.state + (f" ({status.provider_state})" if status.provider_state else "")
    last_read = format_time(status.last_sync_time, now)
    unrecorded = ", or since with no change" if document.cluster.current else ""
    readiness = document.spec.readiness.to_wire() if document.spec.readiness else {}
    windows = count(len(status.maintenance), "window") if status.maintenance else "none announced"
    return [
        ("State", (state, styled_state(status.state)[1])),
        ("Detail", status.detail),
        ("Ready", ready_cell),
        ("Requires", join_present(*(f"{key}={value}" for key, value in readiness.items()))),
        ("Nodes", _format_nodes(counts, status.nodes_status or ()) if counts else "unknown"),
        ("Accelerators", _format_accelerators(chips) if chips else "unknown"),
        ("Maintenance", "unknown" if status.maintenance is None else windows),
        ("Usage", format_usage(status.usage, now, "node average")),
        ("Workloads", None if status.workloads is None else str(len(status.workloads))),
        ("Last read", f"{last_read}{unrecorded}" if last_read else "never"),
        ("Valid until", format_time(status.valid_until, now)),
    ]


def _format_nodes(counts: NodeCounts, listed: Sequence[Node]) -> str:
    unknown = sum(node.computes and node.health == "Unknown" for node in listed)
    return join_present(
        "cannot be seen" if counts.total is None else f"{format_count(counts.ready)} ready of {counts.total}",
        f"{format_count(counts.desired)} desired",
        f"up to {counts.max}" if counts.max not in (None, counts.desired) else None,
        None if counts.idle is None else f"{counts.idle} idle",
        f"{counts.unhealthy} unhealthy" if counts.unhealthy else None,
        f"{counts.suspect} suspect" if counts.suspect else None,
        "some of unknown health" if unknown else None,
    )


def _format_accelerators(counts: AcceleratorCounts) -> str:
    allocated = None if counts.allocated is None else f"{counts.allocated} allocated"
    free = None if counts.free is None else f"{counts.free} free"
    return join_present(f"{counts.ready} ready of {max(counts.total, counts.desired or 0)}", allocated, free)


def format_usage(usage: Usage | None, now: datetime, kind: str | None = None) -> str | None:
    if usage is None:
        return None
    values = ((label, getattr(usage, field), unit) for label, field, unit in _USAGE_FIGURES)
    figures = join_present(
        *(f"{label} {format_amount(value, unit)}" for label, value, unit in values if value is not None)
    )
    sampled = join_present(kind, format_relative(usage.sample_time, now) if usage.sample_time else None)
    return figures and figures + (f" ({sampled})" if sampled else "")


def identity_facts(document: Overview) -> list[tuple[str, StyledText]]:
    cluster, status = document.cluster, document.status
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
        ("Labels", join_present(*(f"{key}={value}" for key, value in (remote.labels or {}).items()))),
        ("Orchestrator", status.orchestrator.type if status.orchestrator else None),
        ("Created", format_time(remote.create_time, document.time)),
        ("Updated", format_time(remote.update_time, document.time)),
    ]


def condition_status(condition: Condition) -> tuple[str, str]:
    if condition.status == "Unknown":
        return condition.status, "warning"
    if condition.type in _GOOD_WHEN_TRUE:
        return condition.status, "good" if condition.status == "True" else "bad"
    return condition.status, _STYLE_WHEN_TRUE.get(
        condition.type, "warning"
    ) if condition.status == "True" else ""


def pool_details(pool: Pool) -> str:
    counts, billing = pool.node_counts, pool.billing or Billing()
    return join_present(
        "login" if pool.role == "Login" else None,
        *(
            f"{format_count(each.accelerator_count)} x {name}"
            for each in pool.by_model()
            if (name := (None if pool.accelerator_mix else each.accelerator_type) or each.accelerator_model)
        ),
        f"{pool.cpus} CPUs" if pool.cpus else None,
        f"{pool.memory_gb} GB" if pool.memory_gb else None,
        pool.consumption,
        pool.reservation and pool.reservation.rpartition("/")[2],
        billing.unit_price and join_present(billing.unit_price, billing.currency, "a node", separator=" "),
        f"up to {counts.max} nodes" if counts.max not in (None, counts.desired) else None,
    )


def _logins(document: Overview) -> Iterator[Block]:
    if not document.logins:
        return
    nodes = {node.name: node for node in document.status.nodes_status or ()}
    yield line()
    yield line(("Login nodes", "bold"))
    for login in document.logins:
        node = nodes[login.name]
        addresses = join_present(node.internal_ip, node.external_ip, separator="  ")
        yield line(
            "  ", node.name, "  ", styled_state(node.state), "  ", styled_state(node.health), "  ", addresses
        )
        if login.ssh:
            yield shell_command(login.ssh, indent=4)
