"""Any Slurm cluster."""

from trainingclusters.model.facts import Detail
from trainingclusters.model.providers.info import DirectFlag, ProviderInfo

SLURM = ProviderInfo(
    module="trainingclusters.providers.slurm.reader",
    vendor="Slurm",
    needs_project=False,
    direct_flag=DirectFlag(
        "slurm",
        "COMMAND",
        'Read a Slurm cluster by running this scontrol, such as "ssh login scontrol"; repeatable.',
    ),
    details=(Detail.WORKLOADS,),
    included_details=(Detail.INSTANCES, Detail.HEALTH),
    secret_keys="token, and optionally user and ca.crt",
    key_file="a token",
    not_offered={
        Detail.USAGE: "Slurm does not measure how busy GPUs are. Remove Usage from spec.details.",
        Detail.AUDIT: "Slurm has no audit log in its API. Remove Audit from spec.details.",
    },
)
