"""Phrases for messages."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def join_truncated(names: Sequence[str], *, most: int = 10, separator: str = ", ") -> str:
    rest = len(names) - most
    return separator.join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def sentences(*parts: str | None) -> str:
    return " ".join(part for part in parts if part)


def cluster_path(location: str, cluster_id: str) -> str:
    """One of a source's clusters. That of a source with an endpoint has neither part."""
    return f"{location}/{cluster_id}" if location else "The cluster"
