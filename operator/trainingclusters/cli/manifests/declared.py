"""A source as a user's files declare it. It is apart from their reader, whose validator is slow to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trainingclusters.api.source import SourceSpec


@dataclass(frozen=True, kw_only=True)
class Declared:
    name: str
    namespace: str | None
    spec: SourceSpec
    secret: Mapping[str, bytes] | None = field(repr=False)
    """The data of the Secret that it names, if that is in the files."""
    direct: bool = False
    """It stands for a flag, whose value is its endpoint. It is named after its cluster once that is read."""

    @property
    def title(self) -> str:
        """For messages."""
        return (
            f"{self.spec.provider} through `{self.spec.endpoint}`" if self.direct else f"source {self.name}"
        )
