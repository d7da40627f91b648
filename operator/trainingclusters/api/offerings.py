"""The providers that a source may name. One entry here registers a folder under `providers/`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Locations:
    pattern: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Offering:
    module: str
    """Under `trainingclusters.providers`; it has a function `create(settings, http) -> Provider`."""
    locations: Locations
    needs_project: bool = True
    confirms_absence: bool = True
    """Whether its not-found answer is documented. If not, deleting anything takes more evidence."""


_REGIONS = Locations(
    pattern="[a-z]+(-[a-z]+)+[0-9]+",
    message="regions in lower case, such as us-central1; a zone such as us-central1-a is not a region",
)
_CITIES = Locations(pattern="Delhi|Chennai", message="Delhi or Chennai, spelled exactly so")

OFFERINGS = {
    "Vertex": Offering(module="google.vertex", locations=_REGIONS),
    "ClusterDirector": Offering(module="google.director", locations=_REGIONS),
    "TIR": Offering(module="tir.reader", locations=_CITIES, needs_project=False, confirms_absence=False),
}

ANY_LOCATION = Locations(
    pattern="|".join(dict.fromkeys(each.locations.pattern for each in OFFERINGS.values())),
    message=". Or: ".join(dict.fromkeys(each.locations.message for each in OFFERINGS.values())),
)
