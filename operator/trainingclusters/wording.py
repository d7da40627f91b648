"""Phrases for messages."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    """The number with its noun, such as "1 node" or "2 nodes"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def join_truncated(names: Sequence[str], *, most: int = 10, separator: str = ", ") -> str:
    """Joins the first `most` names, and ends in "and N more" if there are others."""
    rest = len(names) - most
    return separator.join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def sentences(*parts: str | None) -> str:
    """Joins the parts that are not empty with spaces."""
    return " ".join(part for part in parts if part)


def cluster_path(location: str, cluster_id: str) -> str:
    """Names one of a source's clusters in a message. One behind an endpoint has no location or ID."""
    return f"{location}/{cluster_id}" if location else "The cluster"
