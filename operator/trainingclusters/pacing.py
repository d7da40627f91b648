"""Keeps long computations from filling the event loop."""

import asyncio

from trainingclusters import clock

SLOW_SECONDS = 0.01
LONGEST_REST = 0.05


async def yield_to_loop(since: float) -> None:
    """Lets other tasks run, after a step that began at `since` on the monotonic clock.

    One request takes the loop dozens of rounds. With a slow step in each, it would take seconds, and that
    goes for the Lease's too. So after a slow step, the others get the loop for a quarter as long.
    """
    took = clock.monotonic() - since
    await asyncio.sleep(min(took / 4, LONGEST_REST) if took > SLOW_SECONDS else 0)
