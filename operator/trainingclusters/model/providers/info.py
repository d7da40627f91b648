"""The descriptor of a provider: all that the rest of the program knows of it without loading its client."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trainingclusters.model.facts import Detail, Node


class Locations(NamedTuple):
    """The locations that a provider has: a pattern for them, and the same in words."""

    pattern: str
    message: str


class Endpoint(NamedTuple):
    """The flag `--NAME-endpoint`. Only whoever runs the program may set it, never a resource or a Secret."""

    name: str
    default: str
    """The URL used without the flag. If it holds `{service}`, so must any value given to the flag."""
    help: str


class DirectFlag(NamedTuple):
    """The flag `--NAME`, with which a view reads one cluster as the user, and needs no file."""

    name: str
    metavar: str
    help: str


class OwnField(NamedTuple):
    """An optional field of a source's spec that only one provider takes, such as `tir`."""

    name: str
    type: Any
    description: str


@dataclass(frozen=True, kw_only=True)
class ProviderInfo:
    module: str
    """The module of the client. Its `create(endpoint, http)` returns a `providers.protocol.Provider`. With a
    `direct_flag` it also has `direct_reader`, and with `has_local_endpoint` it has `local_reader`."""
    vendor: str
    locations: Locations | None = None
    endpoint: Endpoint | None = None
    """This and `locations` are None for a provider whose sources each give the endpoint of one cluster."""
    direct_flag: DirectFlag | None = None
    has_local_endpoint: bool = False
    """Whether `endpoint` may be `local`."""
    selects_nodes: bool = False
    """Whether `matchLabels` selects the nodes of one cluster by their labels, and not clusters."""
    own_field: OwnField | None = None
    needs_project: bool = True
    project_in: Callable[[str], str | None] = lambda remote_name: None
    """Extracts the project from a cluster's remote name, in the provider's own spelling."""
    confirms_absence: bool = True
    """Whether the provider documents its not-found answer. If not, pruning takes more evidence."""
    details: Collection[Detail] = ()
    """The details that the provider can read with requests of their own."""
    included_details: Collection[Detail] = ()
    """The details whose data comes with every read of the cluster, so that asking for them changes nothing.
    """
    maintenance_under_way: Collection[str] = ()
    """The provider's words for the status of maintenance that has begun."""
    ssh: Callable[[Node, str, str | None], tuple[str, ...] | None] = lambda node, project, zone: None
    """Gives the command that logs in to a node, from the node, its project and its zone."""
    sign_in: str | None = None
    """The command that signs a person in without a key. If None, no ambient identity is ever used."""
    secret_keys: str
    """The keys that the provider's Secret holds. This and the fields below are phrases for messages."""
    key_file: str
    """What `--key-file` takes."""
    details_cost: str | None = None
    """What the provider charges for details, if anything."""
    not_offered: Mapping[Detail, str] = field(default_factory=dict)
    """For a detail that the provider lacks, the message that says so."""

    @property
    def scope_fields(self) -> dict[str, bool]:
        """Maps each field that says where a source looks to True if it is required, or False if refused."""
        return {
            "project": self.needs_project,
            "locations": self.locations is not None,
            "endpoint": self.locations is None,
        }
