"""The part of a labelled Job that decides whether it is held, and for which clusters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

from trainingclusters.api import names
from trainingclusters.api.meta import Meta
from trainingclusters.model.base import clip

MAX_FALLBACKS = 16

_POD_COUNTS = ("active", "terminating", "succeeded", "failed")


class Hold(Enum):
    """Whether a Job with the `wait-for` label is held and, if it is not, why."""

    HELD = auto()
    OVER = auto()
    """The Job has been released, or is being deleted."""
    STARTED = auto()
    """The Job is not suspended, or has already run."""
    UNGATED = auto()
    """The Job is in a Kueue queue, without our admission gate."""
    MARKED = auto()
    """The Job is suspended but annotated as released: it is a copy, or was suspended again."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    meta: Meta
    hold: Hold
    clusters: tuple[str, ...]
    """The names in the label and in the fallbacks, in order of preference. They need not be valid names."""
    too_many_fallbacks: bool
    released_to: str | None
    queued: bool
    """Whether the Job is in a Kueue queue, in which case Kueue owns its `spec.suspend`."""
    other_gates: str | None
    """The value of Kueue's annotation of admission gates with ours removed, or None if ours is not in it."""
    finished: bool

    @classmethod
    def from_wire(cls, body: Mapping[str, Any]) -> Self:
        metadata, status = body["metadata"], body.get("status", {})
        labels, annotations = metadata.get("labels", {}), metadata.get("annotations", {})
        conditions = {(each["type"], each["status"]) for each in status.get("conditions") or ()}
        finished = not conditions.isdisjoint({("Complete", "True"), ("Failed", "True")})
        has_run = (
            finished
            or ("Suspended", "False") in conditions
            or any(map(status.get, ("startTime", *_POD_COUNTS)))
        )
        waits = body["spec"].get("suspend", False) and not has_run
        queued, gates = (
            names.KUEUE_QUEUE_LABEL in labels,
            _split_list(annotations.get(names.KUEUE_GATES_ANNOTATION, "")),
        )
        gated = names.READY_GATE in gates
        ungated = queued and not gated
        meta = Meta.from_wire({**metadata, "labels": {}})  # Labels would only take up memory.
        if meta.deleting:
            hold = Hold.OVER
        elif names.RELEASED_TO_ANNOTATION in annotations:
            hold = Hold.MARKED if waits and not ungated else Hold.OVER
        else:
            hold = Hold.UNGATED if ungated else Hold.HELD if waits else Hold.STARTED
        # An object's name is in lower case, so no other spelling can mean another object.
        wanted = _split_list(labels.get(names.WAIT_FOR_LABEL, "").lower())
        fallbacks = _split_list(annotations.get(names.FALLBACKS_ANNOTATION, "").lower())
        clusters = dict.fromkeys(clip(each, 253) for each in (*wanted, *fallbacks[:MAX_FALLBACKS]))
        return cls(
            meta=meta,
            hold=hold,
            clusters=tuple(clusters),
            too_many_fallbacks=len(fallbacks) > MAX_FALLBACKS,
            released_to=(released := annotations.get(names.RELEASED_TO_ANNOTATION)) and clip(released, 253),
            queued=queued,
            other_gates=",".join(each for each in gates if each != names.READY_GATE) if gated else None,
            finished=finished,
        )


def _split_list(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r"[^\s,]+", text)))
