"""The wall clock and the monotonic clock, in one place so that tests can replace them.

Code that only makes decisions does not import this module. It is given the time as an argument.
"""

import time
from datetime import UTC, datetime, timedelta

# A smaller step of the wall clock is ignored.
SMALLEST_STEP = timedelta(seconds=1)

monotonic = time.monotonic


def now() -> datetime:
    return datetime.now(UTC)


def seconds_until(moment: datetime) -> float:
    return max(0.0, (moment - now()).total_seconds())


class StepDetector:
    """Notices the wall clock being set back, by comparing it with the monotonic one.

    A step forward counts as time that has passed, which it is after a machine has been suspended.
    """

    def __init__(self) -> None:
        self._origin, _ = _origin()

    def step_back(self) -> timedelta | None:
        """Returns how far the clock has been set back since the last step that was reported, if at all."""
        earliest, latest = _origin()
        if (step := self._origin - latest) >= SMALLEST_STEP:
            self._origin = earliest
            return step
        self._origin = max(self._origin, earliest)
        return None


def _origin() -> tuple[datetime, datetime]:
    """Returns the earliest and the latest wall time at which the monotonic clock can have been zero.

    That time moves only when the wall clock is set. It is a range because the process may be paused between
    reading the two clocks.
    """
    before, wall, after = monotonic(), now(), monotonic()
    return wall - timedelta(seconds=after), wall - timedelta(seconds=before)
