"""`TrainingClusterSource`: where to look."""

import re
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, create_model, model_validator
from pydantic.alias_generators import to_camel

from trainingclusters.api.conditions import CommonStatus
from trainingclusters.api.names import LABEL_KEY, LABEL_VALUE, MAX_LABEL_PREFIX, UNNAMED, LocalRef
from trainingclusters.api.readiness import Readiness
from trainingclusters.model.base import (
    SET,
    Count,
    Duration,
    Model,
    Rule,
    duration,
    duration_between,
    immutable,
    matches,
)
from trainingclusters.model.endpoints import LOCAL, URL, URL_MESSAGE
from trainingclusters.model.facts import MAX_LABELS, Detail
from trainingclusters.model.identity import Identity, RemoteName, identify
from trainingclusters.model.providers import PROVIDERS, by_vendor
from trainingclusters.model.providers.info import Locations, OwnField, ProviderInfo

_LABEL_KEYS = "keys must be label keys, such as team or example.com/team"
# Not format.qualifiedName(), which Kubernetes 1.31 cannot compile in a new CRD.
_LABEL_KEYS_RULE = f"self.all(key, key.matches(r'^({LABEL_KEY})$') && key.indexOf('/') <= {MAX_LABEL_PREFIX})"


def _label_keys(labels: dict[str, str]) -> dict[str, str]:
    if not all(re.fullmatch(LABEL_KEY, key) and key.find("/") <= MAX_LABEL_PREFIX for key in labels):
        raise ValueError(_LABEL_KEYS)
    return labels


def _is_label(label: tuple[str, str]) -> bool:
    key, value = label
    return (
        bool(re.fullmatch(LABEL_KEY, key) and re.fullmatch(LABEL_VALUE, value))
        and len(key) <= 253
        and len(value) <= 63
    )


class Template(Model):
    labels: (
        Annotated[
            dict[str, Annotated[str, Field(max_length=63), matches(LABEL_VALUE, "must be a label value")]],
            Field(max_length=MAX_LABELS),
            Rule(rule=_LABEL_KEYS_RULE, message=_LABEL_KEYS),
            AfterValidator(_label_keys),
        ]
        | None
    ) = None
    """Labels for each new TrainingCluster."""
    readiness: Readiness | None = None
    """The spec.readiness of each new TrainingCluster."""


class Discovery(Model):
    enabled: bool = True
    """Create a TrainingCluster for each remote cluster. Turning this off deletes nothing."""
    prune_after: Duration = "10m"
    """How long a remote cluster must be confirmed gone before its discovered object is deleted."""
    template: Template | None = None
    """What new objects start with. Existing objects are never rewritten."""


def _known_provider(provider: str) -> str:
    if provider not in PROVIDERS:
        raise ValueError(f"must be one of {', '.join(PROVIDERS)}")
    return provider


DEFAULT_DETAILS = (Detail.INSTANCES, Detail.HEALTH)

_STALE_AFTER = "staleAfter must be at least twice the interval"
_OWN_FIELDS = {name: info.own_field for name, info in PROVIDERS.items() if info.own_field}
_WITH_LOCAL = [name for name, info in PROVIDERS.items() if info.has_local_endpoint]
_LOCAL = f"endpoint: {LOCAL} is only for the provider {' or '.join(_WITH_LOCAL)}, and takes no secretRef"
_NODE_LABELS = "matchLabels must hold the keys and values of Kubernetes labels"


def _locations_message(name: str, locations: Locations) -> str:
    return f"locations for {name} must be {locations.message}"


def _scope_message(name: str, field: str, required: bool) -> str:
    return f"{field} is {'required' if required else 'not used'} for {name}"


def _own_field_message(name: str, field: OwnField) -> str:
    return f"{to_camel(field.name)} applies only to the provider {name}"


def _spec_rules() -> list[Any]:
    """The CEL rules with which the API server checks a source's spec. `SourceSpec._check` repeats them."""
    rules = immutable("provider", "project", "endpoint")
    for name, info in PROVIDERS.items():
        other = f"self.provider != '{name}'"
        if info.locations:
            valid = f"self.locations.all(l, l.matches('^({info.locations.pattern})$'))"
            message = _locations_message(name, info.locations)
            rules.append({"rule": f"{other} || !has(self.locations) || {valid}", "message": message})
        rules += [
            {
                "rule": f"{other} || {'' if required else '!'}has(self.{field})",
                "message": _scope_message(name, field, required),
            }
            for field, required in info.scope_fields.items()
        ]
    stale_after = (
        "!has(self.staleAfter)"
        " || duration(self.staleAfter) >= duration(self.interval) + duration(self.interval)"
    )
    return [
        *rules,
        {"rule": stale_after, "message": _STALE_AFTER},
        {
            "rule": f"!has(self.endpoint) || self.endpoint != '{LOCAL}'"
            f" || (self.provider in {_WITH_LOCAL} && !has(self.secretRef))",
            "message": _LOCAL,
        },
        *(
            {
                "rule": f"!has(self.{to_camel(field.name)}) || self.provider == '{name}'",
                "message": _own_field_message(name, field),
            }
            for name, field in _OWN_FIELDS.items()
        ),
    ]


# A base class with one field for each provider that has options of its own.
if TYPE_CHECKING:
    _OwnFields = Model
else:
    _OwnFields = create_model(
        "_OwnFields",
        __base__=Model,
        **{
            each.name: (each.type | None, Field(None, description=each.description))
            for each in _OWN_FIELDS.values()
        },
    )


class SourceSpec(_OwnFields):
    model_config = ConfigDict(json_schema_extra={"x-kubernetes-validations": _spec_rules()})

    provider: Annotated[
        str, AfterValidator(_known_provider), Field(json_schema_extra={"enum": list(PROVIDERS)})
    ]
    """Whose clusters to read. Immutable."""
    project: (
        Annotated[
            str,
            Field(max_length=100),
            matches(
                r"([a-z][-a-z0-9.]*:)?[a-z][-a-z0-9]*|[0-9]+",
                "must be a project ID in lower case, such as my-project, or a project number",
            ),
        ]
        | None
    ) = None
    """The cloud project, by ID or number, for a provider that has projects. Immutable."""
    locations: (
        Annotated[tuple[Annotated[str, Field(max_length=63)], ...], Field(min_length=1, max_length=64), SET]
        | None
    ) = Field(
        default=None,
        description=f"{by_vendor(lambda each: each.locations.message if each.locations else None)}"
        " Dropping one deletes nothing.",
    )
    endpoint: Annotated[str, Field(max_length=200), matches(f"{URL}|{LOCAL}", URL_MESSAGE)] | None = None
    """The URL of the one cluster that this source reads, for a provider that has no locations. For
    Kubernetes it may be local, which is the cluster that the operator runs in.
    The operator must allow it with --allow-endpoint. Immutable."""
    secret_ref: LocalRef | None = Field(
        default=None,
        description=f"The Secret with the credentials. {by_vendor(lambda each: each.secret_keys)}"
        " Without it the operator's own identity is used, where --ambient-identity allows.",
    )
    match_labels: Annotated[dict[str, str], Field(max_length=MAX_LABELS)] = {}
    """Remote labels that a cluster must carry, to be discovered or declared. For Kubernetes, labels that a
    Node must carry to be mirrored."""
    interval: Annotated[str, Field(max_length=64), duration_between("1s", "24h")] = "30s"
    """The time between polls."""
    stale_after: Annotated[str, Field(max_length=64), duration_between("2s", "720h")] | None = None
    """How long Ready holds while reads fail. By default the larger of 5m and three intervals."""
    discovery: Discovery = Discovery()
    """How TrainingCluster objects are created and pruned."""
    details: Annotated[tuple[Detail, ...], SET] = Field(
        default=DEFAULT_DETAILS,
        description=f"What to read beside the clusters: {', '.join(Detail)}. The default ones are read as far"
        " as the provider has them. Without Health, a drained node may count as ready."
        " Audit holds personal data."
        f" {by_vendor(lambda each: each.details_cost)}",
    )
    details_interval: Annotated[str, Field(max_length=64), duration_between("1s", "24h")] = "5m"
    """The time between reads of the details."""
    node_objects: bool = False
    """Keep one TrainingNode for each remote node. Turning this off deletes them."""
    suspend: bool = False
    """Stop reading. Nothing is deleted, and Ready turns Unknown after staleAfter."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        # These values end up in host names and paths, so the CRD's rules are not the only guard.
        known = self.info.locations
        if known and not all(re.fullmatch(known.pattern, each) for each in self.locations or ()):
            raise ValueError(_locations_message(self.provider, known))
        for field, required in self.info.scope_fields.items():
            if (getattr(self, field) is not None) != required:
                raise ValueError(_scope_message(self.provider, field, required))
        if self.effective_stale_after < 2 * duration(self.interval):
            raise ValueError(_STALE_AFTER)
        for name, own in _OWN_FIELDS.items():
            if getattr(self, own.name) is not None and self.provider != name:
                raise ValueError(_own_field_message(name, own))
        if self.endpoint == LOCAL and (self.secret_ref or not self.info.has_local_endpoint):
            raise ValueError(_LOCAL)
        if self.info.selects_nodes and not all(map(_is_label, self.match_labels.items())):
            raise ValueError(_NODE_LABELS)
        return self

    @property
    def info(self) -> ProviderInfo:
        return PROVIDERS[self.provider]

    @property
    def polled_locations(self) -> tuple[str, ...]:
        """The locations that get a poller. A source with an endpoint has one, which is `UNNAMED`."""
        return self.locations or (UNNAMED,)

    @property
    def polled_details(self) -> tuple[Detail, ...]:
        """The details that need reads of their own.

        A default detail that the provider lacks is skipped. One that the user asked for stays, so that the
        status can say that it is not offered.
        """
        if self.details == DEFAULT_DETAILS:
            return tuple(each for each in self.details if each in self.info.details)
        return tuple(each for each in self.details if each not in self.info.included_details)

    def identity(
        self, location: str, cluster_id: str | None = None, remote: RemoteName | None = None
    ) -> Identity:
        return identify(
            provider=self.provider,
            project=self.project,
            endpoint=self.endpoint,
            location=location,
            cluster_id=cluster_id,
            remote=remote,
        )

    @property
    def effective_stale_after(self) -> timedelta:
        """`staleAfter`, or its default."""
        if self.stale_after is not None:
            return duration(self.stale_after)
        return max(DEFAULT_STALE_AFTER, 3 * duration(self.interval))

    @property
    def detail_lifetime(self) -> timedelta:
        """How long the last values of a detail stay good enough to decide Ready by."""
        return duration(self.details_interval) + self.effective_stale_after

    def selects(self, labels: dict[str, str] | None) -> bool:
        """Whether a remote cluster with these labels satisfies `matchLabels`."""
        return self.match_labels.items() <= (labels or {}).items()


DEFAULT_STALE_AFTER = timedelta(minutes=5)


class ClusterCounts(Model):
    total: Count
    """Remote clusters that this source's TrainingCluster objects name, each counted once."""
    ready: Count
    """Remote clusters for which at least one object is Ready."""


class SourceStatus(CommonStatus):
    cluster_counts: ClusterCounts | None = None
    """The clusters that are mirrored through this source."""
