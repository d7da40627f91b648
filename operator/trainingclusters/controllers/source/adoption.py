"""Gives an owner back to what discovery made, after a restore from backup or an orphaning delete."""

import logging
from functools import partial
from typing import Any

from trainingclusters.api.meta import Key, Source
from trainingclusters.controllers.common.reconciler import Context, Reconciler
from trainingclusters.controllers.source.children import is_adoptable, owner_reference
from trainingclusters.errors import AdmissionDenied, KubeError, Reported
from trainingclusters.kube.cache import Record, Store
from trainingclusters.kube.workqueue import WorkQueue
from trainingclusters.logs import warn_throttled
from trainingclusters.model.base import clip

logger = logging.getLogger(__name__)

WORKERS = 4
RETRY_SECONDS = 15

Orphan = tuple[Store[Any, Any], Record[Any, Any]]


class Adoption(Reconciler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._refusals: dict[Key, dict[Orphan, str]] = {}
        self._queue = WorkQueue(self._adopt, workers=WORKERS, flow=_source_key, longest_retry=RETRY_SECONDS)
        self.queues = (self._queue,)
        for store in (self._cache.clusters, self._cache.nodes):
            store.on_change.append(partial(self._consider, store))
        self._pollers.on_source_change.append(self._source_changed)

    def _consider(self, store: Store[Any, Any], record: Record[Any, Any]) -> None:
        if self._adopter((store, record)):
            self._queue.add((store, record))

    def _source_changed(self, source: Key) -> None:
        for store in (self._cache.clusters, self._cache.nodes):
            for record in store.of_source(source):
                self._consider(store, record)

    def problems(self, source: Key) -> list[str]:
        return sorted(set(self._refusals.get(source, {}).values()))

    def _adopter(self, orphan: Orphan) -> Source | None:
        store, record = orphan
        if record.meta.orphan_labels is None or record.spec is None or not store.holds(record):
            return None
        source = self._cache.source(_source_key(orphan))
        return source if source and is_adoptable(record.meta, record.spec, source) else None

    async def _adopt(self, orphan: Orphan) -> None:
        (store, record), key = orphan, _source_key(orphan)
        meta = record.meta
        if self._adopter(orphan):
            # An orphaning delete may reach us through the children first. To adopt them again would have
            # the garbage collector delete them.
            await self._writer.refetch(self._cache.sources, key)
        if source := self._adopter(orphan):
            try:
                if not await self._writer.adopt(store, meta, owner_reference(source)):
                    self._queue.add_after(orphan, 0.1)
            except KubeError as error:
                if not error.refused:
                    raise
                self._note_refusal(orphan, error)
                raise Reported from error
        if self._refusals.get(key, {}).pop(orphan, None) and not self._refusals[key]:
            del self._refusals[key]
            self._context.requeue_source(key)

    def _note_refusal(self, orphan: Orphan, error: KubeError) -> None:
        kind, key = orphan[0].kind, _source_key(orphan)
        fix = f"Grant the operator patch on {kind.plural}, as the chart of this release does"
        lacks_right = "cannot patch resource" in str(error) and not isinstance(error, AdmissionDenied)
        why = fix if lacks_right else clip(str(error), 200)
        problem = f"A {kind.name} that has lost its owner cannot be adopted. {why}"
        warn_throttled(logger, f"In source {'/'.join(key)}: {problem}.", kind.name)
        if orphan not in (refusals := self._refusals.setdefault(key, {})):
            refusals[orphan] = problem
            self._context.requeue_source(key)


def _source_key(orphan: Orphan) -> Key:
    record = orphan[1]
    return record.meta.namespace, record.spec.source_ref.name if record.spec else ""
