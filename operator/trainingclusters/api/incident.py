"""`TrainingIncident`: the lasting record of one outage of one node, or of a gap in observation."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import ConfigDict

from trainingclusters.api.record import RecordSpec
from trainingclusters.model.base import LineText, ShortText, Size, Time, to_second
from trainingclusters.model.identity import Identity

INCIDENTS_DETAIL = "Incidents"
"""The `detail` under which a source's `status.unavailable` says that incidents cannot be recorded."""
MAX_CLOSED = 10_000
"""The most closed incidents that one namespace keeps. Beyond that, the shortest are deleted."""
DRAINED = "Drained"
"""The `cause` of an outage in which Slurm has the node as drained, and nothing shows a fault."""


class IncidentType(StrEnum):
    FAILURE = "Failure"
    PREEMPTION = "Preemption"
    MAINTENANCE = "Maintenance"
    MISSING = "Missing"
    UNOBSERVED = "Unobserved"


class Outcome(StrEnum):
    RECOVERED = "Recovered"
    REPLACED = "Replaced"
    REMOVED = "Removed"
    UNTRACKED = "Untracked"


_RULES: list[Any] = [
    {"rule": "self.state != 'Closed' || has(self.endTime)", "message": "a Closed incident needs an endTime"},
    {"rule": "!has(self.nodeName) || has(self.clusterId)", "message": "nodeName needs a clusterId"},
]


class IncidentSpec(RecordSpec):
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-validations": _RULES})

    type: ShortText
    """Failure, Preemption, Maintenance, Missing or Unobserved."""
    state: Literal["Open", "Closed"]
    """Open or Closed."""
    node_name: ShortText | None = None
    """The node's name at the provider. Absent for Unobserved."""
    pool: ShortText | None = None
    """The node's pool."""
    zone: ShortText | None = None
    """The zone of that pool."""
    instance_id: ShortText | None = None
    """The VM that went down."""
    machine_type: ShortText | None = None
    """The machine type."""
    reservation: LineText | None = None
    """The reservation that the node draws on."""
    block: ShortText | None = None
    """The block."""
    subblock: ShortText | None = None
    """The sub-block."""
    host: ShortText | None = None
    """The physical host, as it was when the node went down."""
    accelerators: Size | None = None
    """GPUs or TPU chips in the node. Absent when that is not known."""
    accelerator_model: ShortText | None = None
    """Their short name, such as H100."""
    accelerator_mix: dict[ShortText, Size] | None = None
    """Where the node has several models: how many of each."""
    start_time: Time
    """The read that first showed the outage. For Unobserved, the last read before it."""
    end_time: Time | None = None
    """The read that showed its end. For the outcome Untracked, the last successful read."""
    detail: LineText | None = None
    """The provider's words or, for Unobserved, why nothing could be read."""
    cause: ShortText | None = None
    """HostError, Preempted, GuestTerminate or ReportHostAsFaulty, once the provider has said so. Or Drained,
    while Slurm has the node as drained and nothing shows a fault."""
    actor: ShortText | None = None
    """Who drained the node, where Slurm says so. Personal data."""
    outcome: ShortText | None = None
    """Recovered, Replaced, Removed, or Untracked when nothing watches it any more."""
    signals: tuple[ShortText, ...] | None = None
    """What last reported the node as down, as in a node's unreadySignals. Only these show its recovery."""
    continued: bool | None = None
    """True if this goes on from the node's last record, which closed as Untracked. They are one outage."""

    @property
    def identity(self) -> Identity:
        """The node, cluster or location that the incident is about."""
        return Identity(
            self.provider, self.project, self.location, self.cluster_id, self.node_name, self.fingerprint
        )

    @property
    def is_open(self) -> bool:
        return self.state == "Open"

    @property
    def is_planned(self) -> bool:
        return self.type == IncidentType.MAINTENANCE

    @property
    def end(self) -> datetime | None:
        """The end time, or None while open. No edit or clock step can put it before the start."""
        return None if self.is_open else max(self.start_time, self.end_time or self.start_time)

    @property
    def last_read(self) -> datetime:
        return self.end or self.start_time

    def closed(self, time: datetime, outcome: Outcome) -> "IncidentSpec":
        return self.replace(state="Closed", end_time=max(self.start_time, to_second(time)), outcome=outcome)
