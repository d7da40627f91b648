"""Makes a source the owner of the objects that it once created, after a restore or an orphaning delete."""

import logging
from typing import Any

from trainingclusters.api.meta import Key, Source
from trainingclusters.controllers.common.reconciler import Context, Reconciler
from trainingclusters.controllers.source.children import is_adoptable, owner_reference
from trainingclusters.errors import KubeError, Reported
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

    def adopt_if_orphaned(self, store: Store[Any, Any], record: Record[Any, Any]) -> None:
        if self._adopter((store, record)):
            self._queue.add((store, record))

    def adopt_orphans_of(self, source: Key) -> None:
        for store in (self._cache.clusters, self._cache.nodes):
            for record in store.of_source(source):
                self.adopt_if_orphaned(store, record)

    def problems(self, source: Key) -> list[str]:
        """Why the API server has refused adoptions, for the source's Degraded condition."""
        return sorted(set(self._refusals.get(source, {}).values()))

    def _adopter(self, orphan: Orphan) -> Source | None:
        """The source that is to adopt the object, if any is."""
        store, record = orphan
        if record.meta.orphan_labels is None or record.spec is None or not store.holds(record):
            return None
        source = self._cache.source(_source_key(orphan))
        return source if source and is_adoptable(record.meta, record.spec, source) else None

    async def _adopt(self, orphan: Orphan) -> None:
        (store, record), key = orphan, _source_key(orphan)
        meta = record.meta
        if self._adopter(orphan):
            # After `kubectl delete --cascade=orphan`, the watch may show the orphans before it shows that the
            # source has gone. If they were adopted then, the garbage collector would delete them.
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
        problem = f"A {kind.name} that has lost its owner cannot be adopted. {clip(str(error), 240)}"
        warn_throttled(logger, f"In source {'/'.join(key)}: {problem}.", kind.name)
        if orphan not in (refusals := self._refusals.setdefault(key, {})):
            refusals[orphan] = problem
            self._context.requeue_source(key)


def _source_key(orphan: Orphan) -> Key:
    record = orphan[1]
    return record.meta.namespace, record.spec.source_ref.name if record.spec else ""
