"""E2E TIR private clusters."""

from typing import Annotated

from pydantic import Field

from trainingclusters.model.base import SET, Model
from trainingclusters.model.facts import Detail, Health, NodeState
from trainingclusters.model.providers.info import Endpoint, Locations, OwnField, ProviderInfo


class NodeMeaning(Model):
    state: NodeState
    """The node state that the word stands for."""
    health: Health = Health.UNKNOWN
    """The health that the word stands for."""


class TirOptions(Model):
    active_iam: Annotated[int, Field(ge=0)] | None = None
    """The ID of an account that the key's owner was invited to."""
    node_states: Annotated[dict[str, NodeMeaning], Field(max_length=64)] = {}
    """What the vendor's undocumented node status words mean, in any letter case."""
    service_types: Annotated[
        tuple[Annotated[str, Field(min_length=1, max_length=63)], ...], Field(max_length=16), SET
    ] = ()
    """The kinds of deployed service that the Workloads detail lists, such as notebook."""


TIR = ProviderInfo(
    module="trainingclusters.providers.tir.reader",
    vendor="TIR",
    locations=Locations("Delhi|Chennai", "Delhi or Chennai, spelled exactly so"),
    endpoint=Endpoint("tir", "https://api.e2enetworks.com/myaccount/api/v1/gpu", "Where TIR's API is."),
    own_field=OwnField("tir", TirOptions, "Options for the provider TIR."),
    needs_project=False,
    confirms_absence=False,
    details=(Detail.WORKLOADS,),
    secret_keys="api_key and auth_token",
    key_file="the JSON config of an API token",
    not_offered={
        Detail.INSTANCES: "TIR has no instance details. Remove Instances from spec.details.",
        Detail.HEALTH: "TIR documents no API for node health, beyond the status of each node.",
        Detail.AUDIT: "TIR documents no API for its audit log. See the TIR console.",
        Detail.USAGE: "TIR does not document the reply of its monitoring API."
        " `kubectl trainingclusters usage` charts the numbers in it under TIR's own names.",
    },
)
