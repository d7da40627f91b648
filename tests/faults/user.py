"""What a user applies, and then edits and deletes, so that a gap in a watch hides something."""

from contextlib import suppress

import httpx

from tests.faults.checker import DETAILS_INTERVAL, INTERVAL, PRUNE_AFTER, STALE_AFTER
from tests.faults.remote import PLACES, PROVIDERS
from trainingclusters.api.kinds import CLUSTER
from trainingclusters.sandbox import manifests
from trainingclusters.sandbox.simulator.world import REGION, TIR_LOCATION

CONTRACTS = (
    {"minReadyNodes": "100%"},
    {"minReadyNodes": 2, "allowUpdating": True},
    {"minReadyAccelerators": 24},
    {"minReadyNodes": "60%", "stableFor": "2s"},
)


def initial_objects(sim):
    for source, provider in PROVIDERS.items():
        yield manifests.secret(source, sim.access.tir_key() if source == "tir" else sim.access.google_key())
        yield manifests.source(
            source,
            provider,
            interval=f"{INTERVAL}s",
            staleAfter=f"{STALE_AFTER}s",
            discovery={"pruneAfter": f"{PRUNE_AFTER}s"},
            detailsInterval=f"{DETAILS_INTERVAL}s",
            nodeObjects=True,
        )
    for number, (source, cluster_id) in enumerate(PLACES):
        location = TIR_LOCATION if source == "tir" else REGION
        contract = CONTRACTS[number % len(CONTRACTS)]
        yield manifests.cluster(
            f"declared-{source}-{cluster_id}", source, cluster_id, location=location, **contract
        )


def meddle(random, *, client, checker):
    """Gives a declared object another contract, or deletes a discovered one."""
    (source, cluster_id), contract = random.choice(PLACES), random.choice(CONTRACTS)
    edit = random.random() < 0.75
    with suppress(httpx.TransportError):  # The API server may be down.
        if edit:
            client.patch(
                CLUSTER.path("default", f"declared-{source}-{cluster_id}"),
                headers={"Content-Type": "application/json-patch+json"},
                json=[{"op": "replace", "path": "/spec/readiness", "value": contract}],
            )
            return
        name = f"{source}-{TIR_LOCATION.lower() if source == 'tir' else REGION}-{cluster_id}"
        if body := checker.objects.get((CLUSTER.name, name)):
            checker.deleted_by_user.add(uid := body["metadata"]["uid"])
            client.request("DELETE", CLUSTER.path("default", name), json={"preconditions": {"uid": uid}})
