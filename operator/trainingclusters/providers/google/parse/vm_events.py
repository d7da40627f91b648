"""Parses the operations of a Compute Engine zone that say why a VM went down."""

from collections.abc import Iterator
from contextlib import suppress

from trainingclusters.model.base import clip
from trainingclusters.model.vm_events import Cause, VmEvent
from trainingclusters.providers.google.parse import fields
from trainingclusters.providers.google.parse.fields import Json

_CAUSES = {
    "compute.instances.hostError": Cause.HOST_ERROR,
    "compute.instances.preempted": Cause.PREEMPTED,
    "compute.instances.guestTerminate": Cause.GUEST_TERMINATE,
    "compute.instances.reportHostAsFaulty": Cause.REPORT_HOST_AS_FAULTY,
}
FILTER = " OR ".join(f'(operationType="{each}")' for each in _CAUSES)
# Without this field mask, an operation names the person who began it.
MASK = "items(operationType,targetId,targetLink,insertTime,statusMessage),nextPageToken,warning(code)"


def vm_events(page: Json) -> Iterator[VmEvent]:
    for item in fields.children(page, "items"):
        # Skip a malformed operation, because it may be about a VM that is not a node.
        with suppress(fields.Malformed):
            cause = _CAUSES.get(fields.text(item, "operationType") or "")
            if cause and (time := fields.time(item, "insertTime")):
                message = fields.text(item, "statusMessage")
                vm = fields.vm_id(item, "targetId"), fields.basename(item, "targetLink")
                yield VmEvent(time, cause, *vm, message and clip(message, 512))
