"""`python -m tests.faults.replica PLANT ARGS...`: the operator with shorter timers, and perhaps a bug."""

import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

# A few times shorter, as staleAfter and pruneAfter are, so that a minute holds several takeovers.
TIMERS = {
    "kube.leaderelection.LEASE_SECONDS": 5,
    "kube.leaderelection.RENEW_DEADLINE": 3.3,
    "kube.leaderelection.RENEW_EVERY": 0.7,
    "kube.leaderelection.RETRY_SECONDS": 0.3,
    "kube.leaderelection.REQUEST_SECONDS": 1.3,
    "polling.state.LONGEST_BACKOFF": 3,
    "kube.resync.RETRY_SECONDS": 2,
    "controllers.workload.reconciler.MAX_BACKOFF": 5,
    "controllers.workload.claims.AFTER_PODS": timedelta(seconds=2),
    "controllers.records.storage.CHECK_SECONDS": 8,
    "providers.http.READ_TIMEOUT": 5,
}


def _prune_without_get():
    """Takes a cluster that is not listed for one that is gone."""
    from trainingclusters.polling.poller import Poller
    from trainingclusters.polling.state import ReadEnded

    honest = Poller._read

    async def read(self, cluster_id):
        if self.list_state.lists(cluster_id):
            await honest(self, cluster_id)
        elif cluster_id in self.states and self.list_state.needs_read(cluster_id):
            self._advance(cluster_id, ReadEnded(None, self.list_state, 0))

    return {"polling.poller.Poller._read": read}


def _ready_for_ever():
    """Facts never turn stale."""
    from trainingclusters.controllers.common.freshness import assess

    def patient(*args, **facts):
        return assess(*args, **facts | {"stale_after": timedelta(days=1)})

    return {"controllers.common.freshness.assess": patient}


def _unordered():
    """Every replica writes, and none asks whether the stored status is newer than its own observation."""
    return {
        "kube.leaderelection.LeaderElector.leading": lambda _: True,
        "controllers.common.freshness.drop_outdated": lambda observation, *_, **__: observation,
    }


def _no_retry():
    """A listing that has failed is not tried again."""
    return {"polling.poller.backoff": lambda interval, failures, _: 86_400 if failures else interval}


def _ignores_slurm():
    """Whatever Slurm says of a node, a job could run there."""
    from trainingclusters.model.observation import SlurmState

    return {
        "providers.slurm_states.parse": lambda *_: SlurmState(),
        # Or a wrong incident might end the run before a wrong Ready does.
        "controllers.incident.recorder.Recorder.start": lambda _: None,
    }


def _ignores_partitions():
    """Every partition is up. Only the real Slurm has one that is not."""
    return {"model.facts.Partition.is_up": True}


def _forgets():
    """A node is ready as soon as what was said against it cannot be read."""
    return {"controllers.cluster.status.unready.signals_of": lambda _: set()}


def _doubles():
    """A node that is down gets a new record, though it has an open one."""
    from trainingclusters.controllers.incident.decide.outages import decide_outages

    def forgetful(_, diffs):
        for record in decide_outages({}, diffs):
            yield record.replace(start_time=datetime.now(UTC).replace(microsecond=0))

    return {"controllers.incident.tracking.decide_outages": forgetful}


def _bridges_gaps():
    """A stretch goes on however long nothing is read."""
    return {"controllers.availability.decide.stretches._LONGEST_GAP_IN_PERIODS": 1000}


def _counts_present():
    """An accelerator counts as delivered as soon as its node exists."""
    from trainingclusters.controllers.availability.decide.counts import count_accelerators

    def generous(*read):
        counts = count_accelerators(*read)
        return counts and tuple(
            each.replace(ready=min(each.present or 0, each.desired or 0)) for each in counts
        )

    return {"controllers.availability.decide.counts.count_accelerators": generous}


def _drops_waiting():
    """A clean stop does not wait for the records that are yet to be stored."""
    return {"controllers.records.storage.FLUSH_PATIENCE_SECONDS": 0}


def _hasty():
    """A group is released on a stored Ready, whenever that was read."""
    from trainingclusters.controllers.workload.decide.release import Decision, Release, decide_group

    def trusting(group, wait, candidates, now):
        if group.accelerators or not candidates[0].exists or candidates[0].stored_not_ready:
            return decide_group(group, wait, candidates, now)
        return Decision(wait, release=Release(candidates[0].name, None, now))

    return {"controllers.workload.decide.release.decide_group": trusting}


def _misreading_pods(change):
    from trainingclusters.api.pod import Pod

    honest = Pod.from_wire
    return {"api.pod.Pod.from_wire": lambda body: change(honest(body), body)}


def _releases_again():
    """A released pod that needs no room still counts as held."""

    def still_held(pod, body):
        if pod.request.accelerators or not pod.released_to:
            return pod
        gates = tuple(each["name"] for each in body["spec"].get("schedulingGates", ()))
        return replace(pod, other_gates=gates, released_to=None)

    return _misreading_pods(still_held)


def _believes_forgery():
    """The annotation `released-to` counts, though the pod has its gate."""

    def credulous(pod, body):
        annotations = body["metadata"].get("annotations", {})
        return replace(pod, released_to=annotations.get("trainingclusters.dev/released-to"))

    return _misreading_pods(credulous)


def _drops_gates():
    """A release removes every gate."""
    return _misreading_pods(lambda pod, _: replace(pod, other_gates=pod.other_gates and ()))


def _overlooks_typo():
    """A name in `wait-for` that matches no object is passed over, as that of a fallback is."""

    def lenient(pod, _):
        known = tuple(each for each in pod.request.clusters if each.startswith("declared-"))
        return replace(pod, request=pod.request._replace(clusters=known))

    return _misreading_pods(lenient)


def _splits():
    """Each pod is a group of its own."""
    return _misreading_pods(lambda pod, _: replace(pod, group=(pod.group[0], pod.meta.name)))


def _releases_unclaimed():
    """The gate goes as soon as the claim is made, and before it is stored."""
    from trainingclusters.controllers.workload.decide.release import _claim_or_release

    def impatient(group, wait, chosen, release, now):
        return replace(_claim_or_release(group, wait, chosen, release, now), release=release)

    return {"controllers.workload.decide.release._claim_or_release": impatient}


def _forgets_claims():
    """A new leader does not take in the stored claims."""
    return {"controllers.workload.claims.Claims.cluster_changed": lambda *_: None}


def _ignores_claims():
    """Claims are stored, but count against nobody."""
    return {"controllers.workload.claims.Claims.against": lambda *_: ()}


PLANTS = {
    "none": dict,
    "prune-without-get": _prune_without_get,
    "ready-for-ever": _ready_for_ever,
    "unordered": _unordered,
    "no-retry": _no_retry,
    "ignores-slurm": _ignores_slurm,
    "ignores-partitions": _ignores_partitions,
    "forgets": _forgets,
    "doubles": _doubles,
    "bridges-gaps": _bridges_gaps,
    "counts-present": _counts_present,
    "drops-waiting": _drops_waiting,
    "hasty": _hasty,
    "releases-again": _releases_again,
    "believes-forgery": _believes_forgery,
    "drops-gates": _drops_gates,
    "overlooks-typo": _overlooks_typo,
    "splits": _splits,
    "releases-unclaimed": _releases_unclaimed,
    "forgets-claims": _forgets_claims,
    "ignores-claims": _ignores_claims,
}

if __name__ == "__main__":
    from trainingclusters.cli.main import main

    # The plant goes first, or the modules that the timers load would import the honest function by name.
    for target, replacement in (PLANTS[sys.argv.pop(1)]() | TIMERS).items():
        patch(f"trainingclusters.{target}", replacement).start()  # Fails if the target has been renamed.
    main()
