"""The Kubernetes objects that we read, with only the fields that we need.

These models are the allow-list: a pod's command, arguments and environment have no field here.
"""

import re
from decimal import Decimal
from typing import Annotated, ClassVar, Generic, Self, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

_QUANTITY = re.compile(r"\+?([0-9]{1,30}(?:\.[0-9]{0,30})?(?:[eE][-+]?[0-9]{1,2})?)([kKMGTPE]i?|m|)")
_SUFFIXES = {"": Decimal(1), "m": Decimal("0.001")} | {
    suffix: Decimal(base**power)
    for base, suffixes in ((1000, "kMGTPE"), (1024, ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei")))
    for power, suffix in enumerate(suffixes, 1)
}


def quantity(text: str | None) -> int:
    """A Kubernetes quantity such as 8, 1k or 64Gi, rounded down. It is 0 if absent or malformed."""
    found = _QUANTITY.fullmatch(text or "")
    return int(Decimal(found[1]) * _SUFFIXES.get(found[2], 0)) if found else 0


class Wire(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, hide_input_in_errors=True, defer_build=True)


class Owner(Wire):
    kind: str
    name: str
    controller: bool = False


class Metadata(Wire):
    name: Annotated[str, Field(min_length=1)]
    namespace: str = ""
    labels: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()


class Item(Wire):
    """An object of a list."""

    kind: ClassVar[str]
    plural: ClassVar[str]
    api: ClassVar[str] = "api/v1"

    @classmethod
    def page(cls) -> type["Page[Self]"]:
        return Page[cls]  # type: ignore[valid-type]


I = TypeVar("I", bound=Item)  # noqa: E741


class ListMetadata(Wire):
    next_page: str = Field(default="", alias="continue")


class Page(Wire, Generic[I]):
    kind: str
    metadata: ListMetadata
    items: list[I]


class Condition(Wire):
    """It has no message, because some messages change with each heartbeat."""

    type: str
    status: str
    reason: str = ""
    last_transition_time: AwareDatetime | None = None


class Taint(Wire):
    key: str
    value: str = ""
    effect: str
    time_added: AwareDatetime | None = None

    @property
    def repels(self) -> bool:
        return self.effect in ("NoSchedule", "NoExecute")


class NodeMetadata(Metadata):
    annotations: dict[str, str] = {}
    creation_timestamp: AwareDatetime | None = None
    deletion_timestamp: AwareDatetime | None = None


class NodeSpec(Wire):
    provider_id: str = Field(default="", alias="providerID")
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Address(Wire):
    type: str
    address: str


class NodeStatus(Wire):
    capacity: dict[str, str] = {}
    allocatable: dict[str, str] = {}
    conditions: tuple[Condition, ...] = ()
    addresses: tuple[Address, ...] = ()


class Node(Item):
    kind, plural = "Node", "nodes"

    metadata: NodeMetadata
    spec: NodeSpec = Field(default_factory=NodeSpec)
    status: NodeStatus = Field(default_factory=NodeStatus)


class Attribute(Wire):
    string: str | None = None


class Device(Wire):
    name: str
    attributes: dict[str, Attribute] = {}
    taints: tuple[Taint, ...] = ()

    def attribute(self, name: str) -> str | None:
        return self.attributes[name].string if name in self.attributes else None


class DevicePool(Wire):
    name: str
    generation: int


class SliceSpec(Wire):
    driver: str
    node_name: str = ""
    pool: DevicePool
    devices: tuple[Device, ...] | None = None


class ResourceSlice(Item):
    kind, plural, api = "ResourceSlice", "resourceslices", "apis/resource.k8s.io/v1"

    spec: SliceSpec


class AllocatedDevice(Wire):
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None


class AllocatedDevices(Wire):
    results: tuple[AllocatedDevice, ...] = ()


class ClaimAllocation(Wire):
    devices: AllocatedDevices = Field(default_factory=AllocatedDevices)


class Consumer(Wire):
    resource: str
    name: str


class ClaimStatus(Wire):
    allocation: ClaimAllocation = Field(default_factory=ClaimAllocation)
    reserved_for: tuple[Consumer, ...] = ()


class ResourceClaim(Item):
    kind, plural, api = "ResourceClaim", "resourceclaims", ResourceSlice.api

    metadata: Metadata
    status: ClaimStatus = Field(default_factory=ClaimStatus)


class Resources(Wire):
    requests: dict[str, str] = {}


class Container(Wire):
    resources: Resources | None = None
    restart_policy: str = ""


class PodSpec(Wire):
    node_name: str = ""
    node_selector: dict[str, str] = {}
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    overhead: dict[str, str] = {}


class PodStatus(Wire):
    phase: str = "Pending"
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()


class Pod(Item):
    kind, plural = "Pod", "pods"

    metadata: Metadata
    spec: PodSpec
    status: PodStatus = Field(default_factory=PodStatus)
