"""Describes the pools of a provider that lists only nodes."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def hardware_name(model: str | None, count: int | None) -> str:
    """A name for nodes with these accelerators, such as `h100x8`."""
    return (model or "gpu").lower() + (f"x{count}" if count else "")


def common(values: Iterable[T]) -> T | None:
    """The value that all of a pool's nodes have, if they agree."""
    distinct = set(values)
    return (distinct.pop() or None) if len(distinct) == 1 else None
