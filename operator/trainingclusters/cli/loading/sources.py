"""A source that a command reads directly. It is apart from `validation`, which only -f needs to import."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from trainingclusters.api.source import SourceSpec
from trainingclusters.model.base import duration
from trainingclusters.model.endpoints import LOCAL


@dataclass(frozen=True, kw_only=True)
class LocalSource:
    name: str
    namespace: str | None
    spec: SourceSpec
    secret: Mapping[str, bytes] | None = field(repr=False)
    """The data of the Secret that the source names, if that Secret is in the files."""
    from_flag: bool = False
    """Whether it comes from a flag such as --slurm, and not from a manifest.

    The flag's value is then its endpoint, and it is named after its cluster once that has been read.
    """

    @property
    def reads_as_the_user(self) -> bool:
        """Whether it is read through the user's own command or kubeconfig, and so needs no key."""
        return self.from_flag or self.spec.endpoint == LOCAL

    @property
    def title(self) -> str:
        """The words by which a message refers to the source."""
        return (
            f"{self.spec.provider} through `{self.spec.endpoint}`"
            if self.from_flag
            else f"source {self.name}"
        )


def longest_interval(sources: Iterable[LocalSource]) -> timedelta:
    """The pause between direct reads at which no provider is read more often than its source says."""
    return max(duration(each.spec.interval) for each in sources)
