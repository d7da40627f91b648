"""What a provider reports to have happened to a VM. An incident takes its cause from these."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple


class Cause(StrEnum):
    HOST_ERROR = "HostError"
    PREEMPTED = "Preempted"
    GUEST_TERMINATE = "GuestTerminate"
    REPORT_HOST_AS_FAULTY = "ReportHostAsFaulty"


class VmEvent(NamedTuple):
    """One entry of the provider's log of operations on a VM."""

    time: datetime
    cause: Cause
    instance_id: str | None
    vm: str | None
    message: str | None
