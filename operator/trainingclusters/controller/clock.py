"""The wall clock. Only the controller reads it; `reconcile` is handed the time."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)


def seconds_until(time: datetime) -> float:
    return max(0.0, (time - now()).total_seconds())
