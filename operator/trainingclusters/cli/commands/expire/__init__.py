"""`trainingclusters expire`."""

from typing import Annotated

import typer

from trainingclusters.api.names import DNS_LABEL, OBJECT_NAME
from trainingclusters.cli.flags import KubectlFlags, ServedNamespaces
from trainingclusters.cli.options import parse_list, parse_namespaces
from trainingclusters.errors import Fatal

# This is several times what a pod takes to stop and its Lease to lapse.
LEASE_WAIT_SECONDS = 90


def expire(
    connection: KubectlFlags,
    namespace: ServedNamespaces = None,
    every: Annotated[
        bool, typer.Option("--all", help="Also those that are still valid, as when the operator is removed.")
    ] = False,
    wait_for_lease: Annotated[
        str | None,
        typer.Option(
            "--wait-for-lease",
            metavar="NS/NAME",
            help="First wait until this Lease is released or has lapsed. If it stays held, ignore --all.",
        ),
    ] = None,
) -> None:
    """Set Ready to Unknown on each source and cluster that is past its validUntil.

    The chart runs this from a CronJob, so that a dead operator's last Ready passes no gate.
    """
    namespaces = parse_namespaces(namespace)
    leases = parse_list(
        "--wait-for-lease",
        [wait_for_lease] if wait_for_lease else [],
        f"{DNS_LABEL}/{OBJECT_NAME}",
        "NS/NAME",
    )

    import asyncio

    from trainingclusters.cli.commands.expire.sweep import Sweep
    from trainingclusters.kube.client import Kube
    from trainingclusters.kube.lease import wait_until_free
    from trainingclusters.wording import count, join_truncated

    async def sweep() -> Sweep:
        async with Kube(connection) as kube:
            expiry = Sweep(kube, early=every)
            for lease in leases:
                if not await wait_until_free(kube, *lease.split("/"), seconds=LEASE_WAIT_SECONDS):
                    typer.echo(f"An operator still holds the Lease {lease}, so its statuses stay.", err=True)
                    expiry.early = False
            await expiry.run(namespaces)
            return expiry

    done = asyncio.run(sweep())
    names = f": {join_truncated(sorted(done.expired))}" if done.expired else ""
    typer.echo(f"Expired {count(len(done.expired), 'object')}{names}.")
    if done.failures:
        raise Fatal(join_truncated(done.failures, most=5, separator="; "))
