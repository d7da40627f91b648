"""The document of `pick`."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from trainingclusters.cli.documents.base import Caveat
from trainingclusters.cli.documents.fleet import Accelerators, Pick
from trainingclusters.cli.reports import supply
from trainingclusters.cli.reports.remotes import Found, Remote
from trainingclusters.cli.reports.stored import StoredCluster
from trainingclusters.cli.sorting import natural
from trainingclusters.errors import Fatal
from trainingclusters.model.facts import State, is_model
from trainingclusters.wording import join_truncated, sentences


class _Offer(NamedTuple):
    cluster: StoredCluster
    models: tuple[str, ...]
    accelerators: Accelerators
    usable: int | None


def pick_report(found: Found, *, accelerators: int, models: Collection[str], idle: bool) -> Pick:
    found.require_any()
    caveats = tuple(_unknown_models(found, models))
    offers = [offer for remote in found.remotes for offer in _offers(remote, models, idle=idle)]
    offers.sort(
        key=lambda each: (
            not each.cluster.current,
            each.cluster.meta.namespace,
            natural(each.cluster.meta.name),
        )
    )
    for cluster, names, counts, usable in offers:
        if cluster.holds("Ready") and (usable or 0) >= accelerators:
            warnings = (*found.caveats, *caveats, *cluster.caveats(), *cluster.blind_spots())
            return Pick(
                cluster=cluster.subject(),
                time=found.now,
                warnings=warnings,
                models=names,
                accelerators=counts,
            )
    what = f"{accelerators} {'idle' if idle else 'ready'} {' or '.join(models) or 'accelerators'}"
    offers.sort(key=lambda each: (not each.cluster.holds("Ready"), -(each.usable or 0)))
    nearest = join_truncated(
        [f"{each.cluster.meta.name} {_lacks(each)}" for each in offers], most=5, separator="; "
    )
    raise Fatal(
        sentences(
            f"No Ready cluster {found.scope} has {what}.",
            nearest and f"{nearest}.",
            *(each.message for each in (*found.caveats, *caveats)),
        )
    )


def _unknown_models(found: Found, models: Collection[str]) -> Iterator[Caveat]:
    """It is no error while another of the models is there: a script may name all that would do."""
    pools = (pool for remote in found.remotes for each in remote.mirrors for pool in each.status.pools)
    known = {model for pool in pools for part in pool.by_model() if (model := part.accelerator_model)}
    if unknown := [each for each in models if not any(is_model(model, [each]) for model in known)]:
        others = join_truncated(sorted(known, key=natural), most=30) or "none that is known"
        message = f"No cluster {found.scope} has the model {' or '.join(unknown)}. They have: {others}."
        if len(unknown) == len(models):
            raise Fatal(message)
        yield Caveat(reason="UnknownModel", message=message)


def _offers(remote: Remote, wanted: Collection[str], *, idle: bool) -> Iterator[_Offer]:
    """One for each object, as each has its own contract. None counts more than a current sibling sees."""
    offers = []
    for cluster in remote.mirrors:
        parts = supply.by_model(cluster.status)
        if parts := {model: each for model, each in parts.items() if not wanted or is_model(model, wanted)}:
            counts = supply.total(parts.values())
            offers.append(
                _Offer(cluster, tuple(filter(None, parts)), counts, counts.idle if idle else counts.ready)
            )
    seen = [each.accelerators for each in offers if each.cluster.current]
    limits = [n for each in seen for n in (each.ready, each.idle if idle else None) if n is not None]
    states = {each.status.state for each in remote.mirrors if each.current} - {State.RUNNING}
    for offer in offers:
        if states - {offer.cluster.status.state}:  # A sibling has seen it go, fail or begin to change.
            yield offer._replace(usable=0)
        else:
            yield offer if offer.usable is None else offer._replace(usable=min([offer.usable, *limits]))


def _lacks(offer: _Offer) -> str:
    cluster, ready = offer.cluster, offer.cluster.status.condition("Ready")
    if cluster.holds("Ready"):
        return "does not show how many" if offer.usable is None else f"has {offer.usable}"
    stale = next((each.reason for each in cluster.stale_reasons() if each.reason != "NotSynced"), None)
    return f"is not Ready ({stale or (ready.reason if ready else 'NotObserved')})"
