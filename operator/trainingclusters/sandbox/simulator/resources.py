"""Names of the Google resources around a cluster, on which several services must agree."""

from trainingclusters.sandbox.simulator.cluster import Cluster
from trainingclusters.sandbox.simulator.model import Node, Pool

# The `REGION-aiplatform` host of any other region answers with a web page, unless it has a simulated cluster.
REGIONS = frozenset(
    f"{area}{number}"
    for area, numbers in {
        "africa-south": [1],
        "asia-east": [1, 2],
        "asia-northeast": [1, 2, 3],
        "asia-south": [1, 2],
        "asia-southeast": [1, 2],
        "australia-southeast": [1, 2],
        "europe-north": [1],
        "europe-west": [1, 2, 3, 4, 6, 8, 9],
        "me-west": [1],
        "northamerica-northeast": [1, 2],
        "southamerica-east": [1],
        "us-central": [1],
        "us-east": [1, 4, 5],
        "us-south": [1],
        "us-west": [1, 2, 3, 4],
    }.items()
    for number in numbers
)


def network(cluster: Cluster) -> dict[str, str]:
    project = f"projects/{cluster.project}"
    return {
        "network": f"{project}/global/networks/{cluster.id}-net",
        "subnetwork": f"{project}/regions/{cluster.location}/subnetworks/{cluster.id}-subnet",
    }


def filestore(cluster: Cluster) -> str:
    return f"projects/{cluster.project}/locations/{cluster.location}-a/instances/{cluster.id}-home"


def lustre(cluster: Cluster) -> str:
    return f"projects/{cluster.project}/locations/{cluster.location}-a/instances/{cluster.id}-scratch"


def zone(cluster: Cluster, pool: Pool) -> str:
    return f"projects/{cluster.project}/zones/{pool.zone}"


def reservation(cluster: Cluster, pool: Pool) -> str:
    return f"{zone(cluster, pool)}/reservations/{cluster.id}-{pool.id}"


def reserved(cluster: Cluster, pool: Pool) -> str:
    """The reservation, or the block or sub-block of it that the pool is confined to."""
    path = reservation(cluster, pool)
    if pool.reserved_by != "reservation":
        path += "/reservationBlocks/block-1"
    if pool.reserved_by == "reservationSubBlock":
        path += "/reservationSubBlocks/subblock-1"
    return path


def instance_group(cluster: Cluster, pool: Pool, name: str = "") -> str:
    return f"{zone(cluster, pool)}/instanceGroupManagers/{name or f'{cluster.id}-{pool.id}-group'}"


def instance(cluster: Cluster, node: Node) -> str:
    return f"{zone(cluster, node.pool)}/instances/{node.name}"


def physical_cluster(node: Node) -> str:
    return f"{node.pool.zone}-cluster-1"
