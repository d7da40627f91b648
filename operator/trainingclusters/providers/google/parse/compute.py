"""Parses Compute Engine's VMs."""

import math
import re
from typing import NamedTuple

from trainingclusters.model.facts import Maintenance
from trainingclusters.model.observation import NodeData
from trainingclusters.providers.google.parse import clusters, fields, machines
from trainingclusters.providers.google.parse.fields import Json, Malformed

# Without this field mask, a VM comes with its metadata, which holds startup scripts and SSH keys.
MASK = (
    "items(id,name,status,machineType,networkInterfaces(name,networkIP,accessConfigs(natIP)),"
    "resourceStatus(physicalHost,physicalHostTopology,upcomingMaintenance)),nextPageToken,warning(code)"
)


class Vm(NamedTuple):
    name: str
    id: str | None = None
    status: str | None = None
    machine_type: str | None = None
    internal_ip: str | None = None
    external_ip: str | None = None
    block: str | None = None
    subblock: str | None = None
    host: str | None = None
    slice: str | None = None
    maintenance: Json | None = None
    malformed: str | None = None
    """The field that could not be parsed. It is an error only if the VM is a node: a zone has others too."""

    def checked(self) -> "Vm":
        """Returns the VM, or raises if it is malformed. Call this once the VM is known to be a node."""
        if self.malformed:
            raise Malformed(f"VM's {self.malformed}")
        return self


def vms(page: Json) -> list[Vm]:
    found = []
    for item in fields.children(page, "items"):
        name = fields.name(item, "name")
        try:
            found.append(_vm(name, item))
        except ValueError as error:
            found.append(Vm(name, malformed=fields.bad_field(error)))
    return found


def node_data(vm: Vm, *, known_slice: str | None) -> NodeData:
    slice_ = known_slice or vm.slice
    return NodeData(
        instance_id=vm.id,
        internal_ip=vm.internal_ip,
        external_ip=vm.external_ip,
        topology=clusters.placement(block=vm.block, subblock=vm.subblock, host=vm.host, slice=slice_),
        maintenance=None if vm.maintenance is None else Maintenance.model_validate(vm.maintenance),
    )


def _vm(name: str, item: Json) -> Vm:
    interfaces = fields.children(item, "networkInterfaces")
    nic = next(
        (each for each in interfaces if each.get("name") == "nic0"), interfaces[0] if interfaces else {}
    )
    external = (fields.text(each, "natIP") for each in fields.children(nic, "accessConfigs"))
    status = fields.child(item, "resourceStatus")
    topology = fields.child(status, "physicalHostTopology")
    path = (fields.text(status, "physicalHost") or "").strip("/").split("/")
    block, subblock, host = path if len(path) == 3 else (None, None, None)
    machine_type = fields.basename(item, "machineType")
    return Vm(
        name=name,
        id=fields.vm_id(item, "id"),
        status=fields.text(item, "status"),
        machine_type=machine_type,
        internal_ip=fields.text(nic, "networkIP"),
        external_ip=next(filter(None, external), None),
        block=fields.text(topology, "block") or block,
        # Google's schema and its guides spell this key differently.
        subblock=fields.text(topology, "subblock") or fields.text(topology, "subBlock") or subblock,
        host=fields.text(topology, "host") or host,
        slice=_slice(fields.child(topology, "additionalAttributes"), machine_type),
        maintenance=_maintenance(fields.child(status, "upcomingMaintenance")),
    )


def _slice(attributes: Json, machine_type: str | None) -> str | None:
    """Returns a TPU VM's slice. No API names one, so this is the ID of the largest topology that it is in."""
    ids: dict[str, str] = fields.mapping(attributes, "acceleratorTopologyIds", str)
    if not ids or not machines.is_tpu(machines.accelerators(machine_type).model):
        return None
    return ids[max(ids, key=lambda shape: (math.prod(map(int, re.findall("[0-9]{1,6}", shape)[:4])), shape))]


def _maintenance(upcoming: Json) -> Json | None:
    if not upcoming:
        return None
    start = fields.time(upcoming, "windowStartTime")
    return Maintenance(
        type=fields.text(upcoming, "type"),
        status=fields.text(upcoming, "maintenanceStatus"),
        window_start=start or fields.time(fields.child(upcoming, "startTimeWindow"), "earliest"),
        window_end=fields.time(upcoming, "windowEndTime"),
        can_reschedule=fields.flag(upcoming, "canReschedule") if "canReschedule" in upcoming else None,
    ).to_wire()
