"""Keeps a series of long computations from starving the other tasks of the event loop."""

import asyncio

from trainingclusters import clock

SLOW_STEP_SECONDS = 0.01
MAX_PAUSE_SECONDS = 0.05


async def yield_to_loop(since: float) -> None:
    """Lets other tasks run, after a step that began at `since` on the monotonic clock.

    One HTTP request needs dozens of iterations of the event loop. If a slow step ran in each of them, a
    request would take seconds, and so would renewing the Lease. After a slow step, this therefore pauses
    for a quarter of the time that the step took.
    """
    took = clock.monotonic() - since
    await asyncio.sleep(min(took / 4, MAX_PAUSE_SECONDS) if took > SLOW_STEP_SECONDS else 0)
