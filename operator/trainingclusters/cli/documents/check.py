"""Of `check`."""

from typing import Literal

from trainingclusters.cli.documents.base import (
    Document,
)
from trainingclusters.model.base import Model

Result = Literal["OK", "Failed", "NotTried", "NotOffered"]


class Step(Model):
    name: str
    location: str | None = None
    result: Result
    reason: str | None = None
    message: str | None = None
    calls: tuple[str, ...] = ()


class Found(Model):
    name: str
    """Of the TrainingCluster that discovery would create."""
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
    """Where they came from."""
    identity: str | None
    ok: bool
    steps: tuple[Step, ...]
    clusters: tuple[Found, ...]
    notes: tuple[str, ...]


class Check(Document):
    kind: str = "Check"
    ok: bool
    sources: tuple[SourceCheck, ...]


class Shape(Model):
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
