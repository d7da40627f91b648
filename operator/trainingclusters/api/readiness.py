"""`spec.readiness`: what Ready means to the consumer of one `TrainingCluster`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, WithJsonSchema

from trainingclusters.model.base import Duration, Model

DEFAULT_SHARE = "75%"
"""The share of accelerators that must be ready if no minimum is given. A Deployment's default is the same."""

_SHARE = "(100|[1-9][0-9]?)%"
_COUNT_OR_SHARE = "must be a number without quotes, such as 16, or a share from 1% to 100%"


def _count_or_share(value: int | str) -> int | str:
    if value >= 0 if isinstance(value, int) else re.fullmatch(_SHARE, value):
        return value
    raise ValueError(_COUNT_OR_SHARE)


CountOrShare = Annotated[
    int | str,
    AfterValidator(_count_or_share),
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "maxLength": 20,
            "x-kubernetes-validations": [
                {
                    "rule": f"type(self) == int ? self >= 0 : self.matches('^{_SHARE}$')",
                    "message": _COUNT_OR_SHARE,
                }
            ],
        }
    ),
]


class Readiness(Model):
    min_ready_nodes: CountOrShare | None = None
    """A count, or a share of the desired nodes such as 90%, rounded up and at least one.
    Towards a share, each pool counts at most what it desires."""
    min_ready_accelerators: CountOrShare | None = None
    """GPUs or TPU chips on ready nodes: a count, or a share of the desired ones. A share is of the nodes
    where there are no accelerators. With neither minimum given, this is 75%."""
    pool: Annotated[str, Field(min_length=1, max_length=253)] | None = None
    """Count the nodes of this compute pool only."""
    partition: Annotated[str, Field(min_length=1, max_length=253)] | None = None
    """Count the nodes of this Slurm partition only, and only while it is up."""
    accelerator_models: (
        Annotated[
            tuple[Annotated[str, Field(min_length=1, max_length=63)], ...], Field(min_length=1, max_length=16)
        ]
        | None
    ) = None
    """Count only nodes whose pool has one of these as its acceleratorModel, in any letter case.
    A100 also selects A100-80GB."""
    require_healthy: bool | None = None
    """Leave out nodes whose health is Suspect or Unknown."""
    no_maintenance_within: Duration | None = None
    """Leave out nodes with a maintenance window this near. It may need the Instances detail."""
    stable_for: Duration | None = None
    """How long the cluster must have been seen to be ready, without a break, before Ready turns True."""
    allow_updating: bool | None = None
    """Stay Ready during an update while the minimums hold."""
