"""One tenant against the rest. Each case is an input in one namespace, and says what became of it."""

import gzip
import itertools
import threading
import time
import zlib
from collections.abc import Callable
from functools import partial

from benchmarks import sources
from benchmarks.stage import Stage, new_stage, wait_for
from benchmarks.trial import GRACE_SECONDS, MOST_SECONDS, NOISY, Result, Trial
from tests.support.webhook import Webhook, hang
from trainingclusters.api.kinds import CLUSTER, SOURCE
from trainingclusters.model.base import GROUP
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.simulator import vertex
from trainingclusters.sandbox.simulator.wire import encode, listing

MIB = 2**20
PAGE_BYTES = 32 * MIB
PAGE_CLUSTERS = 100


def run(name: str) -> Result:
    with new_stage() as stage:
        trial = Trial(stage)
        return trial.result(CASES[name](trial))


def _locations(trial: Trial, count: int = 100, locations: int = 64) -> str:
    stage = trial.stage
    wide = sources.prepare_wide(stage, NOISY, count, locations)
    began = time.monotonic()
    sources.create(stage, wide)
    trial.wait(lambda: len(trial.noisy.first_ready) == count)
    first_sync = _ready(trial, count, since=began)

    trial.stop_operator()
    reads_before = _secret_reads(stage)
    trial.start_operator()
    restarted = time.monotonic()
    listed: dict[str, float] = {}
    projects, looked = set(sources.projects(wide)), time.monotonic()

    def all_listed() -> bool:
        # The statuses are Ready already, so only the provider can tell how far the new operator has got.
        nonlocal looked
        if len(listed) < count * locations and time.monotonic() > looked + 1:
            looked = time.monotonic()
            for each in stage.sim.traffic.requests(action="list"):
                if each.time > restarted and each.status == 200 and each.project in projects:
                    listed.setdefault(each.path, each.time)
        return len(listed) == count * locations

    with trial.timing(until=all_listed):
        pass
    took = max(listed.values(), default=restarted) - restarted
    return (
        f"{first_sync}; after the restart, {len(listed):,} of {count * locations:,} locations listed in"
        f" {took:.0f} s, {_secret_reads(stage) - reads_before:,.0f} Secret GETs in"
        f" {time.monotonic() - restarted:.0f} s, {trial.noisy.summary('Synced')}"
    )


def _secret_reads(stage: Stage) -> float:
    return stage.requests(lambda labels: (labels["verb"], labels["resource"]) == ("GET", "secrets"))


def _pages(trial: Trial, count: int = 4, declared: int = 3, interval: int = 5) -> str:
    stage = trial.stage
    large = sources.prepare(stage, NOISY, count, interval=f"{interval}s", discovery={"enabled": False})
    faults = []
    for project in sources.projects(large):
        bodies = _large_pages(stage, project)
        polls = (MOST_SECONDS + GRACE_SECONDS) // interval * 2  # A new object brings a poll forward.
        faults += [
            stage.sim.fail("delay", action="list", project=project, body=body, times=1)
            for body in itertools.islice(itertools.cycle(bodies), polls)
        ]
        faults.append(stage.sim.fail("delay", action="list", project=project, body=bodies[0]))
        stage.plane.apply(
            *(
                manifests.cluster(f"{project}-{index}", project, _page_cluster(index), namespace=NOISY)
                for index in range(declared)
            )
        )
    mirrored = _mirrored(stage)
    with trial.timing(until=lambda: len(mirrored) == count * declared):
        sources.create(stage, large)
    return (
        f"{sum(each.hits for each in faults)} pages of {len(bodies[0]) / MIB:.1f} MiB served;"
        f" {len(mirrored)} of {count * declared} clusters mirrored; {trial.noisy.summary('Synced')}"
    )


def _page_cluster(index: int) -> str:
    return f"large{index:03}"


def _large_pages(stage: Stage, project: str) -> list[bytes]:
    """Two list pages of just under `PAGE_BYTES`, between which one node of every cluster fails."""
    name, nodes = _page_cluster(0), 1000
    while True:
        cluster = stage.sim.add_cluster("Vertex", name, project=project, nodes=nodes)
        healthy = encode(vertex.cluster_document(cluster))
        cluster.fail_node(0)
        failed = encode(vertex.cluster_document(cluster))
        stage.sim.remove_cluster(cluster)
        if (share := PAGE_BYTES / PAGE_CLUSTERS / len(failed)) > 1:
            break
        nodes = int(nodes * share) - 1
    ids = [_page_cluster(index).encode() for index in range(PAGE_CLUSTERS)]
    return [
        listing("modelDevelopmentClusters", [each.replace(name.encode(), id_) for id_ in ids], "")
        for each in (healthy, failed)
    ]


def _gzip(trial: Trial, *, layers: int) -> str:
    """An empty list, padded with 1 GiB of white space."""
    deflate, padding = zlib.compressobj(wbits=zlib.MAX_WBITS | 16), b" " * MIB
    body = b"".join(map(deflate.compress, [b"{}", *[padding] * 1024])) + deflate.flush()
    for _ in range(layers - 1):
        body = gzip.compress(body)
    source = sources.prepare(trial.stage, NOISY, 1, interval="2s")
    fault = trial.stage.sim.fail(
        "delay",
        project=sources.projects(source)[0],
        body=body,
        headers={"Content-Encoding": ", ".join(["gzip"] * layers)},
    )
    with trial.timing():
        sources.create(trial.stage, source)
    return f"{fault.hits} replies of {len(body) / 1024:,.0f} KiB served; {trial.noisy.summary('Synced')}"


def _policy(trial: Trial) -> str:
    stage, message = trial.stage, 'unknown field "team": every cluster needs a known one'
    rule = {"apiGroups": [GROUP], "apiVersions": ["*"], "resources": [CLUSTER.plural]}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule | {"operations": ["CREATE"]}]},
            "validations": [{"expression": "false", "message": message}],
        },
        "ValidatingAdmissionPolicyBinding": {
            "policyName": NOISY,
            "validationActions": ["Deny"],
            "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": NOISY}}},
        },
    }
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": NOISY}}
    stage.plane.apply(*(common | {"kind": kind, "spec": spec} for kind, spec in specs.items()))
    probe = manifests.cluster("probe", "probe", "probe", namespace=NOISY)
    dry_run = partial(stage.client.post, CLUSTER.path(NOISY), params={"dryRun": "All"}, json=probe)
    if not wait_for(lambda: "unknown field" in dry_run().text, seconds=30):
        raise RuntimeError("The admission policy did not come into force.")

    source = sources.prepare(stage, NOISY, 1, interval="2s")
    _add_clusters(stage, sources.projects(source), each=3)
    with trial.timing():
        sources.create(stage, source)
    return trial.noisy.summary("Degraded")


def _webhook(trial: Trial, count: int = 4, clusters: int = 50) -> str:
    stage = trial.stage
    held = sources.prepare(stage, NOISY, count)
    _add_clusters(stage, sources.projects(held), each=clusters)
    resources = [f"{kind.plural}/status" for kind in (SOURCE, CLUSTER)]
    with Webhook(stage.plane, NOISY, hang, resources=resources, operations=["UPDATE"]) as webhook:
        with trial.timing():
            sources.create(stage, held)
        return (
            f"{stage.count(CLUSTER.path(NOISY))} of {count * clusters} clusters discovered;"
            f" {len(webhook.requests)} status writes hung in {time.monotonic() - trial.began:.0f} s"
        )


def _flapping(trial: Trial, clusters: int = 50, nodes: int = 10) -> str:
    stage = trial.stage
    source = sources.prepare(stage, NOISY, 1, interval="1s")
    (project,) = sources.projects(source)
    _add_clusters(stage, [project], each=clusters, nodes=nodes)
    mirrored = _mirrored(stage)
    sources.create(stage, source)
    trial.wait(lambda: len(mirrored) == clusters)
    stop, flaps = threading.Event(), 0

    def flap() -> None:
        """After each poll, so that every poll finds every node changed."""
        nonlocal flaps
        polls = 0
        while not stop.wait(0.05):
            if polls < (polls := stage.sim.traffic.count(action="list", project=project)):
                with stage.sim.lock:
                    for cluster in stage.sim.clusters(project):
                        (cluster.recover_node if flaps % 2 else cluster.fail_node)(range(nodes))
                flaps += 1

    events = f"/api/v1/namespaces/{NOISY}/events"
    try:
        with trial.timing():
            threading.Thread(target=flap, daemon=True).start()
    finally:
        stop.set()
    return (
        f"{flaps * clusters * nodes:,} node changes and {stage.count(events):,} events"
        f" in {time.monotonic() - trial.began:.0f} s"
    )


def _keys(trial: Trial, count: int = 250) -> str:
    keyed = sources.prepare(trial.stage, NOISY, count, keys=count)
    with trial.timing(until=lambda: len(trial.noisy.first_ready) == count):
        sources.create(trial.stage, keyed)
    return _ready(trial, count, since=trial.began)


def _add_clusters(stage: Stage, projects: list[str], *, each: int, nodes: int = 4) -> None:
    for project, index in itertools.product(projects, range(each)):
        stage.sim.add_cluster("Vertex", f"c{index}", project=project, nodes=nodes)


def _mirrored(stage: Stage) -> set[str]:
    """The noisy clusters whose status lists nodes. A watch keeps adding to the set."""
    names: set[str] = set()
    stage.watch(CLUSTER.path(NOISY), lambda name, text: names.add(name) if '"health":' in text else None)
    return names


def _ready(trial: Trial, count: int, *, since: float) -> str:
    times = list(trial.noisy.first_ready.values())
    ended = max(times) if len(times) == count else time.monotonic()
    return f"{len(times)} of {count} sources Ready in {ended - since:.0f} s"


CASES: dict[str, Callable[[Trial], str]] = {
    "tenant locations": _locations,
    "tenant pages": _pages,
    "tenant gzip": partial(_gzip, layers=1),
    "tenant gzip twice": partial(_gzip, layers=2),
    "tenant policy": _policy,
    "tenant webhook": _webhook,
    "tenant flapping": _flapping,
    "tenant keys": _keys,
}
