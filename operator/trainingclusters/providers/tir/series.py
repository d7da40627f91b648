"""Finds the numeric series in a monitoring reply.

TIR does not document the reply, so this walks any JSON. Each number becomes a point of the series that is
named after its path, with the nearest time that can be read. The values are not interpreted.
"""

from collections.abc import Iterator
from datetime import UTC, datetime

from trainingclusters.model.base import clip
from trainingclusters.providers.errors import InvalidResponse
from trainingclusters.providers.protocol import Series
from trainingclusters.providers.tir import values

MAX_DEPTH = 10
MAX_SERIES = 256
MAX_POINTS = 500_000

_TIME_KEYS = {"time", "times", "timestamp", "timestamps", "ts", "date", "datetime"}
_EPOCH_SECONDS = range(10**9, 4 * 10**9)

_Point = tuple[str, datetime | None, float]


def find_series(data: object) -> list[Series]:
    found: dict[str, list[tuple[datetime | None, float]]] = {}
    for count, (path, time, value) in enumerate(_points(data, "", None, MAX_DEPTH), start=1):
        found.setdefault(path.removeprefix(".") or "data", []).append((time, value))
        if len(found) > MAX_SERIES or count > MAX_POINTS:
            raise InvalidResponse(
                f"TIR's monitoring reply for one node holds more than {MAX_SERIES} series or"
                f" {MAX_POINTS:,} points, which are the limits. Try a shorter window."
            )
    return [
        Series(name=name, unit=None, points=sorted(points) if all(time for time, _ in points) else points)
        for name, points in sorted(found.items())
    ]


def _time(value: object) -> datetime | None:
    if (number := values.number(value)) is None:
        return values.time(value)
    seconds = next((each for each in (int(number), int(number) // 1000) if each in _EPOCH_SECONDS), None)
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def _points(value: object, path: str, time: datetime | None, depth: int) -> Iterator[_Point]:
    if (number := values.number(value)) is not None:
        yield path, time, float(number)
    elif isinstance(value, dict) and depth:
        yield from _in_object(value, path, time, depth - 1)
    elif isinstance(value, list) and depth:
        for index, item in enumerate(value):
            if _is_pair(item):
                yield from _points(item[1], path, _time(item[0]), depth - 1)
            else:
                yield from _points(item, f"{path}[{index}]" if _holds_series(item) else path, time, depth - 1)


def _in_object(found: dict[str, object], path: str, time: datetime | None, depth: int) -> Iterator[_Point]:
    times = next((value for key, value in found.items() if key.lower() in _TIME_KEYS), None)
    time = _time(times) or time
    for key, value in found.items():
        if key.lower() in _TIME_KEYS:
            continue
        child_path = f"{path}.{clip(key, 64)}"
        if key_time := _time(key):
            yield from _points(value, path, key_time, depth)
        elif isinstance(times, list) and isinstance(value, list) and len(times) == len(value):
            for item_time, item in zip(times, value, strict=True):
                yield from _points(item, child_path, _time(item_time), depth)
        else:
            yield from _points(value, child_path, time, depth)


def _is_pair(item: object) -> bool:
    """Whether the item is `[time, value]`. The time may be a label that we cannot read."""
    if not isinstance(item, list) or len(item) != 2:
        return False
    return _time(item[0]) is not None or (isinstance(item[0], str) and values.number(item[0]) is None)


def _holds_series(item: object) -> bool:
    """Whether a list's item is a series of its own, such as one for each GPU, rather than one sample."""
    return isinstance(item, list) or any(isinstance(each, list) for each in values.fields(item).values())
