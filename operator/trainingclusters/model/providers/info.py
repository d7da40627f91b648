"""The descriptor of a provider: all that the rest of the program knows of it without loading its client."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from trainingclusters.model.base import Model
from trainingclusters.model.facts import Detail, Node


class Locations(NamedTuple):
    pattern: str
    message: str


class Endpoint(NamedTuple):
    """The flag `--NAME-endpoint`. Only whoever runs the program may set it, never a resource or a Secret."""

    name: str
    default: str
    """If it holds `{service}`, so must any other value."""
    help: str


class DirectFlag(NamedTuple):
    """The flag `--NAME`, with which a view reads one cluster as the user, and needs no file."""

    name: str
    metavar: str
    help: str


@dataclass(frozen=True, kw_only=True)
class ProviderInfo:
    module: str
    """It has a function `create(endpoint, http)` that returns a `providers.protocol.Provider`.
    With a `direct_flag` it also has `direct_reader(value)`, which returns a `providers.protocol.Reader`."""
    vendor: str
    locations: Locations | None = None
    endpoint: Endpoint | None = None
    """Both are None where each source has an endpoint of its own, and is one cluster."""
    direct_flag: DirectFlag | None = None
    spec_block: tuple[str, type[Model]] | None = None
    """A field of a source's spec that only this provider takes, and its model. It is None when omitted."""
    needs_project: bool = True
    project_in: Callable[[str], str | None] = lambda remote_name: None
    """The project as the provider itself spells it in a cluster's name."""
    confirms_absence: bool = True
    """Whether its not-found answer is documented. If not, deleting anything takes more evidence."""
    details: Collection[Detail] = ()
    included_details: Collection[Detail] = ()
    """What these would add comes with every read of the cluster, so to ask for them changes nothing."""
    maintenance_under_way: Collection[str] = ()
    """Its words for maintenance that has begun."""
    ssh: Callable[[Node, str, str | None], tuple[str, ...] | None] = lambda node, project, zone: None
    """The words of the command that logs in to a node."""
    sign_in: str | None = None
    """The command that signs a person in without a key. If None, no ambient identity is ever used."""
    secret_keys: str
    """For messages, as are the fields below: the keys that its Secret holds."""
    key_file: str
    """What `--key-file` takes."""
    details_cost: str | None = None
    not_offered: Mapping[Detail, str] = field(default_factory=dict)
    """Why a detail is not among `details`."""

    @property
    def scope_fields(self) -> dict[str, bool]:
        """The fields of a source that say where to look. Each is either required or refused."""
        return {
            "project": self.needs_project,
            "locations": self.locations is not None,
            "endpoint": self.locations is None,
        }
