"""The metrics of incidents and availability. Like those of clusters, they are computed at each scrape."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from trainingclusters.controllers.incident.recorder import Recorder
from trainingclusters.controllers.telemetry.series import Samples, family, remote_labels
from trainingclusters.model.identity import Aliases, Identity


def exposition(recorder: Recorder, aliases: Aliases) -> Iterator[bytes]:
    """Yields each metric family in Prometheus' text format.

    `aliases` covers all namespaces, so that a cluster has the same labels in each.
    """
    opened: Counter[tuple[str, Identity, str]] = Counter()
    for namespace, store in recorder.storage.stores.items():
        for spec in (each for location in store.locations() for each in store.open_at(location)):
            opened[namespace, aliases.resolve(spec.identity.whole_cluster), spec.type] += 1
    lost: dict[tuple[str, Identity, str], float] = defaultdict(float)
    for (namespace, _), watched in recorder.coverage.locations.items():
        for identity, cluster in watched.clusters.items():
            for type_, seconds in (cluster.lost or {}).items():
                lost[namespace, aliases.resolve(identity), type_] += seconds
    yield family("incidents_open", "Open incidents, by type.", _samples(opened))
    yield family(
        "lost_accelerator_seconds_total",
        "Accelerator time on nodes that were seen to be down, by the type of their incident at the time.",
        _samples(lost),
    )
    meters = [
        (
            remote_labels(aliases.resolve(identity)) | {"resource_namespace": source[0], "source": source[1]},
            meter,
        )
        for watched in recorder.coverage.locations.values()
        for identity, cluster in watched.clusters.items()
        for source, meter in cluster.meters.items()
    ]
    yield family(
        "desired_accelerator_seconds_total",
        "Accelerator time that a cluster desired, while a source observed it.",
        (
            (labels | {"model": model}, n)
            for labels, each in meters
            for model, n in each.desired_seconds.items()
        ),
    )
    yield family(
        "ready_accelerator_seconds_total",
        "The part of that time in which a job could have used the accelerators.",
        (
            (labels | {"model": model}, n)
            for labels, each in meters
            for model, n in each.ready_seconds.items()
        ),
    )
    hosts = [
        ({"resource_namespace": namespace, "remote_host": host}, times)
        for namespace, counts in recorder.failure_counts.items()
        for host, times in counts.repeat_hosts.items()
    ]
    yield family(
        "host_recent_failures",
        "Failures in the last 28 days, of each physical host that has had more than one.",
        ((labels, len(times)) for labels, times in hosts),
    )
    yield family(
        "host_last_failure_timestamp_seconds",
        "When such a host last failed.",
        ((labels, times[-1].timestamp()) for labels, times in hosts),
    )


def _samples(values: Mapping[tuple[str, Identity, str], float]) -> Samples:
    for (namespace, cluster, type_), value in values.items():
        yield remote_labels(cluster) | {"resource_namespace": namespace, "type": type_}, value
