"""Of `usage`."""

from trainingclusters.cli.documents.base import ClusterDocument
from trainingclusters.model.base import Model, Time


class Point(Model):
    time: Time | None
    value: float


class Chart(Model):
    name: str
    unit: str | None
    points: tuple[Point, ...]


class UsageCharts(ClusterDocument):
    kind: str = "Usage"
    identity: str
    window: str
    since: Time
    until: Time
    node: str | None
    series: tuple[Chart, ...]
