"""The accelerator nodes of any Kubernetes cluster."""

from typing import Annotated

from pydantic import Field

from trainingclusters.model.facts import Detail
from trainingclusters.model.providers.info import DirectFlag, OwnField, ProviderInfo

AHEAD, UNDER_WAY = "PENDING", "ONGOING"
"""The words for the status of maintenance. Each platform says it in another way, so these are Google's."""

DesiredNodes = Annotated[dict[str, Annotated[int, Field(ge=1, le=100_000)]], Field(max_length=256)]

KUBERNETES = ProviderInfo(
    module="trainingclusters.providers.kubernetes.reader",
    vendor="Kubernetes",
    needs_project=False,
    has_local_endpoint=True,
    selects_nodes=True,
    own_field=OwnField(
        "desired_nodes",
        DesiredNodes,
        "For the provider Kubernetes: how many nodes each pool should have, by the pool's name."
        " For a pool that is not named here, that is unknown, and a node that leaves is no incident.",
    ),
    direct_flag=DirectFlag(
        "kubernetes", "CONTEXT", "Read the accelerator nodes of this kubeconfig context, as you; repeatable."
    ),
    details=(Detail.WORKLOADS,),
    included_details=(Detail.INSTANCES, Detail.HEALTH),
    maintenance_under_way=(UNDER_WAY,),
    secret_keys="token, and optionally ca.crt",
    key_file="a token",
    not_offered={
        Detail.USAGE: "A Node does not say how busy its GPUs are. Remove Usage from spec.details.",
        Detail.AUDIT: "Kubernetes has no audit log in its API. Remove Audit from spec.details.",
    },
)
