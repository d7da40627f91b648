"""The JSON that slurmrestd and `scontrol --json` return, with only the fields that we read.

These models are the allow-list: a job's script, environment and directories have no field here.
"""

from datetime import UTC, datetime
from typing import Annotated, ClassVar, Generic, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from trainingclusters.model.base import clip
from trainingclusters.providers.errors import (
    InvalidCredentials,
    InvalidResponse,
    PermissionDenied,
    ProviderError,
    ProviderUnavailable,
)

OLDEST_RELEASE = (23, 11)
PRIVATE_DATA = "If slurm.conf sets PrivateData, the user needs AdminLevel=Operator to see it."

_AUTHENTICATION_FAILED, _ACCESS_DENIED, _CONTROLLER_UNREACHABLE = 1007, 2002, range(1800, 1804)
_UNSPECIFIED = -1
_LAST_SECOND = int(datetime(9999, 1, 1, tzinfo=UTC).timestamp())

Amount = Annotated[int, Field(ge=0)]


class Wire(BaseModel):
    model_config = ConfigDict(strict=True, hide_input_in_errors=True, defer_build=True)


class Number(Wire):
    """Slurm's form for a number that may be unset or infinite."""

    set: bool = False
    infinite: bool = False
    number: int = 0

    @property
    def value(self) -> int | None:
        return self.number if self.set and not self.infinite and self.number >= 0 else None

    @property
    def time(self) -> datetime | None:
        """The number as a time, or None for 0, by which Slurm means never."""
        return datetime.fromtimestamp(self.number, UTC) if 0 < (self.value or 0) < _LAST_SECOND else None


class Node(Wire):
    name: Annotated[str, Field(min_length=1)]
    state: tuple[str, ...]
    partitions: tuple[str, ...]
    gres: str
    gres_used: str = ""
    features: tuple[str, ...] = ()
    cpus: Amount | None = None
    alloc_idle_cpus: Amount = 0
    real_memory: Amount = 0
    specialized_memory: Amount = 0
    alloc_memory: Amount = 0
    owner: str = ""
    mcs_label: str = ""
    reason: str = ""
    reason_set_by_user: str = ""
    reason_changed_at: Number | None = None
    address: str = ""
    instance_id: str = ""
    instance_type: str = ""
    topology: str = ""


class PartitionState(Wire):
    state: tuple[str, ...]


class Partition(Wire):
    name: str
    partition: PartitionState
    flags: tuple[str, ...] = ()


class Reservation(Wire):
    node_list: str
    flags: tuple[str, ...]
    start_time: Number
    end_time: Number


class Job(Wire):
    job_id: int
    job_state: tuple[str, ...]
    name: str = ""
    user_name: str = ""
    partition: str = ""
    state_reason: str = ""
    array_task_string: str = ""
    node_count: Number | None = None
    tasks: Number | None = None
    gres_detail: tuple[str, ...] = ()
    tres_per_job: str = ""
    tres_per_node: str = ""
    tres_per_task: str = ""
    tres_per_socket: str = ""


class Release(Wire):
    release: str = ""
    cluster: str = ""


class Meta(Wire):
    # Before Slurm 23.11, this key had a capital letter.
    slurm: Release = Field(validation_alias=AliasChoices("slurm", "Slurm"))


class Error(Wire):
    error_number: int | None = None
    error: str = ""
    description: str = ""


class Envelope(Wire):
    """The fields that every response has."""

    meta: Meta
    errors: tuple[Error, ...] = ()


T = TypeVar("T", bound=Wire)


class Response(Envelope, Generic[T]):
    resource: ClassVar[str]
    """The list's name: the end of its URL, the word after `scontrol show`, and the key of its items."""
    items: list[T]


class Nodes(Response[Node]):
    resource = "nodes"
    items: list[Node] = Field(alias="nodes")


class Partitions(Response[Partition]):
    resource = "partitions"
    items: list[Partition] = Field(alias="partitions")


class Reservations(Response[Reservation]):
    resource = "reservations"
    items: list[Reservation] = Field(alias="reservations")


class Jobs(Response[Job]):
    resource = "jobs"
    items: list[Job] = Field(alias="jobs")


R = TypeVar("R", Nodes, Partitions, Reservations, Jobs)


def decode(kind: type[R], data: bytes) -> R:
    """Decodes a response.

    It raises if that has `errors`, because its list may then be empty or incomplete.
    """
    try:
        response = kind.model_validate_json(_as_utf8(data))
    except ValidationError as error:
        at = ".".join(str(each) for each in error.errors()[0]["loc"] if isinstance(each, str))
    else:
        if failure := error_in(response, kind.resource):
            raise failure
        return response
    if (found := envelope(data)) is None:
        raise InvalidResponse(f"The answer for {kind.resource} is not Slurm's JSON.")
    raise error_in(found, kind.resource) or InvalidResponse(
        f"Slurm {clip(found.meta.slurm.release, 20)} gave its {kind.resource} without a usable {at}."
        " Please report this."
    )


def envelope(data: bytes) -> Envelope | None:
    try:
        return Envelope.model_validate_json(_as_utf8(data))
    except ValidationError:
        return None


def _as_utf8(data: bytes) -> bytes | str:
    """Replaces invalid UTF-8.

    Slurm passes on any bytes that a user put in a job's name or a node's reason.
    """
    return data if data.isascii() else data.decode(errors="replace")


def error_in(reply: Envelope, resource: str) -> ProviderError | None:
    """Returns the error that a response reports, if any. A release that is too old is an error too."""
    major, _, rest = reply.meta.slurm.release.partition(".")
    minor = rest.partition(".")[0]
    if major.isdecimal() and minor.isdecimal() and (int(major[:9]), int(minor[:9])) < OLDEST_RELEASE:
        return too_old_error(reply.meta.slurm.release)
    if not reply.errors:
        return None
    first = reply.errors[0]
    # Do not truncate this yet: a token that was cut short could not be found and redacted.
    message = f"Slurm gave an error for its {resource}: {first.error or first.description}."
    if first.error_number == _AUTHENTICATION_FAILED:
        return InvalidCredentials(message)
    if first.error_number == _ACCESS_DENIED:
        return PermissionDenied(f"{message} {PRIVATE_DATA}")
    if first.error_number in _CONTROLLER_UNREACHABLE:
        return ProviderUnavailable(f"{message} Check that slurmctld is running.")
    # PrivateData=partitions makes the list of nodes fail with "Unspecified error".
    return InvalidResponse(f"{message} {PRIVATE_DATA}" if first.error_number == _UNSPECIFIED else message)


def too_old_error(release: str) -> InvalidResponse:
    oldest = ".".join(map(str, OLDEST_RELEASE))
    return InvalidResponse(f"Slurm {clip(release, 20)} is too old. The oldest that can be read is {oldest}.")
