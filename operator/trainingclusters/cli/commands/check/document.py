"""The documents of `check` and of `check --shapes`."""

from typing import Literal

from trainingclusters.cli.documents import Document
from trainingclusters.model.base import Model

Result = Literal["OK", "Failed", "NotTried", "NotOffered"]


class Step(Model):
    name: str
    location: str | None = None
    result: Result
    reason: str | None = None
    message: str | None = None
    calls: tuple[str, ...] = ()


class DiscoveredCluster(Model):
    name: str
    """The name of the TrainingCluster that discovery would create."""
    location: str | None
    cluster_id: str
    display_name: str | None = None
    state: str
    nodes: str | None = None
    accelerators: str | None = None


class SourceCheck(Model):
    name: str
    provider: str
    project: str | None
    credentials: str
    """Where the credentials came from."""
    identity: str | None
    ok: bool
    steps: tuple[Step, ...]
    clusters: tuple[DiscoveredCluster, ...]
    notes: tuple[str, ...]


class Check(Document):
    kind: str = "Check"
    ok: bool
    sources: tuple[SourceCheck, ...]


class Shape(Model):
    """The structure of the replies to one call with one HTTP status."""

    call: str
    http_status: int
    fields: dict[str, tuple[str, ...]]
    """The JSON types seen at each path."""


class FailedStep(Model):
    provider: str
    step: str
    reason: str | None


class ShapeList(Document):
    kind: str = "Shapes"
    version: str
    failures: tuple[FailedStep, ...]
    replies: tuple[Shape, ...]
