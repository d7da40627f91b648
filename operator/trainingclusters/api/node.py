"""`TrainingNode`: one remote node, so that a cluster of any size can be listed, selected and watched."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field

from trainingclusters.api.cluster import ClusterRef
from trainingclusters.model.base import ShortText, immutable
from trainingclusters.model.facts import Node

_RULES: list[Any] = immutable("sourceRef", "location", "clusterId", "nodeName")


class NodeSpec(ClusterRef):
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-validations": _RULES})

    node_name: Annotated[str, Field(max_length=253)]
    """The node's name at the provider. Immutable."""


class NodeStatus(Node):
    name: ShortText = ""
    """The node's name at the provider."""
    observed_generation: int = -1
    """The generation of the spec that this status answers; -1 until the first status is written."""
    zone: ShortText | None = None
    """The zone of the node's pool."""
    machine_type: ShortText | None = None
    """The machine type of the node's pool."""
    partitions: tuple[ShortText, ...] = ()
    """The Slurm partitions that hold the node."""
