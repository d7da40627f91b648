"""Generated names, labels and annotations. All of them are public interface."""

import hashlib
import re
from datetime import datetime
from typing import Annotated

from pydantic import Field

from trainingclusters.model.base import GROUP, Model, matches
from trainingclusters.model.identity import Identity

SOURCE_LABEL = f"{GROUP}/source"
PROVIDER_LABEL = f"{GROUP}/provider"
LOCATION_LABEL = f"{GROUP}/location"
CLUSTER_LABEL = f"{GROUP}/cluster"
POOL_LABEL = f"{GROUP}/pool"
NODE_ANNOTATION = f"{GROUP}/node"
THINNED_ANNOTATION = f"{GROUP}/thinned"
WAIT_FOR_LABEL = f"{GROUP}/wait-for"
FALLBACKS_ANNOTATION = f"{GROUP}/fallbacks"
GROUP_LABEL = f"{GROUP}/group"
ACCELERATORS_ANNOTATION = f"{GROUP}/accelerators"
MODEL_ANNOTATION = f"{GROUP}/accelerator-model"
RELEASED_TO_ANNOTATION = f"{GROUP}/released-to"
PROJECT_ANNOTATION = f"{GROUP}/project"
ENDPOINT_ANNOTATION = f"{GROUP}/endpoint"
READY_GATE = f"{GROUP}/ready"
REFRESH_ANNOTATION = "reconcile.fluxcd.io/requestedAt"

UNNAMED = ""
"""The location and the cluster ID of a source with an endpoint, which is polled as if it had one of each."""

DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
OBJECT_NAME = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
LABEL_KEY = rf"({OBJECT_NAME}/)?[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?"
MAX_LABEL_PREFIX = 253
LABEL_VALUE = r"([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?"
CLUSTER_ID = r"[A-Za-z0-9][-A-Za-z0-9_.]{0,62}"

ClusterId = Annotated[
    str,
    Field(max_length=253),
    matches(CLUSTER_ID, "must be the cluster's own ID, such as llm, and not its full resource name"),
]


class LocalRef(Model):
    name: Annotated[
        str,
        Field(max_length=253),
        matches(OBJECT_NAME, "must be the name of an object in the same namespace, in lower case"),
    ]
    """The name of an object in the same namespace."""


def generated_name(source: str, location: str, remote: str) -> str:
    """`SOURCE-LOCATION-ID`, shortened and given a hash only where Kubernetes would refuse it."""
    name = _joined(source, location, remote)
    if len(name) <= 63 and re.fullmatch(OBJECT_NAME, name):
        return name
    return _hashed(name, f"{source}/{location}/{remote}")


def node_names(source: str, location: str, cluster_id: str, node: str) -> tuple[str, str]:
    """The usual name of a node's object, and a unique one for when another node has taken the usual one."""
    unique = _hashed(_joined(source, location, node), f"{source}/{location}/{cluster_id}/{node}")
    return generated_name(source, location, node), unique


def _joined(*parts: str) -> str:
    return "-".join(filter(None, parts)).lower()


def incident_name(identity: Identity, start: datetime) -> str:
    """The name of an incident, made from what it is about and the hour in which it started.

    Two leaders that see one outage thus give it one name, and an incident restored from a backup does not
    take the name of a later one.
    """
    readable = identity.node_name or f"unobserved-{identity.cluster_id or identity.location}"
    return f"{_record_stem(readable, identity)}-{start:%Y%m%d%H}"


def availability_name(cluster: Identity, source: str, start: datetime) -> str:
    """The name of a stretch, made from its cluster, its source and the second in which it started."""
    return f"{_record_stem(cluster.cluster_id or '', cluster, source)}-{start:%Y%m%d%H%M%S}"


def _record_stem(readable: str, identity: Identity, source: str = "") -> str:
    key = "/".join(each or "" for each in identity[:5]) + (identity.fingerprint or "") + source
    return _hashed(readable.lower()[:39], key).lstrip("-")


def label_value(text: str) -> str:
    """The text itself if it is a valid label value, and otherwise a valid one that ends in its hash."""
    if len(text) <= 63 and re.fullmatch(LABEL_VALUE, text):
        return text
    return _hashed(text.lower(), text).lstrip("-")


def _hashed(name: str, identity: str) -> str:
    """The name, made valid and cut short, with a hash of `identity` to keep it unique."""
    # A dot is legal only between two letters or digits.
    legal = re.sub(r"[^a-z0-9.-]|(?<![a-z0-9])\.|\.(?![a-z0-9])", "-", name)
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()
    return f"{legal[:54].rstrip('-.')}-{digest[:8]}"
