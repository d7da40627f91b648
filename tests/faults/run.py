"""One fault run: converge, change things under faults, stop, and converge again, checking throughout."""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from random import Random

from tests.faults import availability, incidents, launcher, outages, pods, scheduler, user
from tests.faults.checker import CHECKS, LAST_CHECKS, Checker, Violation
from tests.faults.convergence import differences
from tests.faults.deployment import DISRUPTIONS, RESTART, TAKEOVERS, Deployment
from tests.faults.history import History
from tests.faults.remote import SOURCE_OF, Remote
from tests.faults.timeline import Timeline
from tests.proxy import Proxy
from tests.support.controlplane import ControlPlane
from trainingclusters.api import crds

FAULTS = (*outages.OUTAGES, outages.TOKEN_EXPIRY, *outages.BLINDINGS, *DISRUPTIONS, *scheduler.FAULTS)
ALL_CHECKS = (*CHECKS, *LAST_CHECKS, *scheduler.CHECKS)
CONVERGENCE_SECONDS = 60
# A run goes on for up to this long to reach every fault and every check.
OVERTIME_SECONDS = 150
CALM_SECONDS = 20
# So many records take long enough to store that most are still waiting when the first one shows.
BURST = 300
UNSEEN = "node unready while unseen"
# These need a change to outlast several good reads, which is rare under faults on a busy machine.
SLOW_CHECKS = {"cluster deleted", "failure that needs a record", UNSEEN}


@dataclass(frozen=True)
class Report:
    faults: Counter  # those that hit and ran their course
    checks: Counter
    violations: list
    converged_in: float | None


class _Over(Exception):
    pass


class Pace:
    """Waits that end a thread's work once the faults are over."""

    def __init__(self):
        self.over = threading.Event()

    def sleep(self, seconds):
        if self.over.wait(seconds):
            raise _Over

    def until(self, probe):
        while not (result := probe()):
            self.sleep(0.1)
        return result


def run(directory, *, seed, seconds, plant="none", faults=FAULTS, say=lambda _: None):
    """Stops at the first violation. A real Slurm takes part if any of its faults is among `faults`."""
    timeline, pace = Timeline(), Pace()
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(directory, controllers=False))
        plane.install_crds(crds.definitions())
        sim, client = stack.enter_context(Remote(timeline)), stack.enter_context(plane.client())
        proxy = stack.enter_context(Proxy(plane))
        slurm = stack.enter_context(scheduler.Scheduler()) if {*faults} & {*scheduler.FAULTS} else None
        flags = [f"--allow-endpoint={scheduler.NAMESPACE}={slurm.url}"] if slurm else []
        deployment = stack.enter_context(
            Deployment(
                plane=plane,
                client=client,
                proxy=proxy,
                sim=sim,
                timeline=timeline,
                pace=pace,
                plant=plant,
                flags=flags,
            )
        )
        watch = _Watch(History(plane), timeline, deployment, slurm)
        checker = watch.checker
        plane.apply(launcher.ACCOUNT, *user.initial_objects(sim), *(slurm.initial_objects() if slurm else ()))
        watch.converge()
        (work := launcher.Launcher(client, watch.pods)).open()
        watch.until(lambda: checker.checked["pod released in spite of a forgery"])

        chaos = _Chaos(seed=seed, faults=faults, pace=pace, say=say)
        excused = SLOW_CHECKS if {*faults} & {*TAKEOVERS} else {*SLOW_CHECKS, "claim kept across a takeover"}
        end = time.monotonic() + seconds
        with ThreadPoolExecutor(max_workers=11) as pool:
            try:
                users = {"user": partial(user.meddle, client=client, checker=checker), "pods": work.act}
                lanes = chaos.start(pool, sim, slurm, deployment, users)
                while watch.step() and not any(lane.done() for lane in lanes):
                    covered = all(chaos.done[f] for f in faults) and watch.unchecked() <= excused
                    if time.monotonic() > end + (0 if covered else OVERTIME_SECONDS):
                        break
            finally:
                pace.over.set()
        for lane in lanes:
            lane.result()
        say("The faults and the changes have stopped.")
        converged_in = watch.converge()
        if converged_in is not None:
            if watch.unchecked() & SLOW_CHECKS:
                _reach_slow_checks(sim, watch)
            _fail_a_last_listing(sim, watch)
            _change_without_faults(sim, watch, timeline, Random(f"{seed} calm"))
            _stop_in_a_burst(sim, watch, deployment)
        if not checker.violations:
            watch.incidents.finish()
            watch.availability.finish(deployment.report())
        checker.violations += [Violation("crash", *each) for each in deployment.logged_bugs()]
        checker.violations += [Violation("mutation", each.path, "was sent") for each in sim.traffic.mutations]
        timeline.save(directory / "reads.txt")
        return Report(chaos.done, checker.checked, checker.violations, converged_in)


def _reach_slow_checks(sim, watch):
    sim.change_for_good()
    watch.converge(checks=SLOW_CHECKS - {UNSEEN})
    _, permission = outages.REFUSALS["nodes list refused"]
    sim.access.deny(permission)
    watch.until(lambda: UNSEEN not in watch.unchecked())
    sim.access.allow(permission)


def _fail_a_last_listing(sim, watch):
    """Only the operator's own retry can follow this one, and no new pod or leader."""
    fault = sim.fail(503, service="aiplatform", action="list", times=1)
    watch.until(lambda: fault.hits)
    sim.revise_all()
    watch.converge()


def _change_without_faults(sim, watch, timeline, random):
    began = time.time()
    while time.time() < began + CALM_SECONDS and watch.step():
        if random.random() < 0.25:
            sim.change(random)
    timeline.calm = began, time.time()


def _stop_in_a_burst(sim, watch, deployment):
    """One read shows all the failures, so once one has its record the leader has decided on the others."""
    deployment.stop_standby()
    place, nodes = sim.fail_many(BURST)
    unrecorded = partial(watch.incidents.unrecorded, place, nodes)
    watch.until(lambda: unrecorded() != nodes)
    watch.checker.checked["record waiting at a clean stop"] += len(unrecorded())
    deployment.stop_all()
    watch.catch_up()
    if lost := unrecorded():
        why = f"has no record of {len(lost)} of {BURST} failures after a clean stop"
        watch.checker.violations.append(Violation("incident", str(place), why))


class _Watch:
    def __init__(self, history, timeline, deployment, slurm):
        self.checker = Checker(timeline)
        self.real_jobs = slurm and scheduler.SchedulerChecker(slurm.epochs, self.checker)
        self.incidents = incidents.IncidentChecker(timeline, self.checker)
        self.availability = availability.AvailabilityChecker(timeline, self.checker)
        self.pods = pods.PodChecker(timeline, self.checker)
        self._history, self._timeline, self._deployment = history, timeline, deployment
        self._last_news = 0

    def step(self):
        """Whether all is well so far."""
        time.sleep(0.1)
        for version in self._history.news():
            self._last_news = time.monotonic()
            if version.body["kind"] == "TrainingAvailability":
                self.availability.see(version)
                continue
            if version.body["metadata"]["namespace"] == scheduler.NAMESPACE:
                self.real_jobs.see(version)
                continue
            if version.body["kind"] == "TrainingIncident":
                self.incidents.see(version)
                continue
            if version.body["kind"] == "Pod":
                self.pods.see(version)
                continue
            self.checker.see(version)
            if version.body["kind"] == "TrainingCluster":
                self.incidents.see_status(version.body)
                self.pods.see_cluster(version)
        self.checker.violations += [Violation("crash", *each) for each in self._deployment.crashes()]
        self.checker.violations += [
            Violation("expiry", name, "is Ready with no operator") for name in self._deployment.left_ready
        ]
        return not self.checker.violations

    def until(self, probe):
        deadline = time.monotonic() + CONVERGENCE_SECONDS
        while not probe() and self.step() and time.monotonic() < deadline:
            pass

    def catch_up(self):
        """Takes in the last versions, once nobody writes any more."""
        self._last_news = time.monotonic()
        while time.monotonic() < self._last_news + 1:
            self.step()

    def unchecked(self):
        return {name for name in CHECKS if not self.checker.checked[name]}

    def converge(self, checks=frozenset()):
        """The seconds that it took, if it happened."""
        began = time.monotonic()
        while not self.checker.violations and self.step():
            left = list(differences(self.checker.objects.values(), self._timeline.now, time.time()))
            left += self.incidents.differences(self._timeline.now)
            left += self.pods.differences()
            left += self.real_jobs.differences() if self.real_jobs else ()
            left += [f"nothing has led to the check {name!r}" for name in self.unchecked() & checks]
            if not left:
                return time.monotonic() - began
            if time.monotonic() > began + CONVERGENCE_SECONDS:
                why = f"still differ after {CONVERGENCE_SECONDS} s:\n  " + "\n  ".join(left[:20])
                self.checker.violations.append(Violation("convergence", "The objects", why))
        return None


class _Chaos:
    """A thread for each provider, lost sight, the replicas, the API server, and each kind of change."""

    def __init__(self, *, seed, faults, pace, say):
        self.done = Counter()
        self._seed, self._faults, self._pace, self._say = seed, faults, pace, say

    def start(self, pool, sim, slurm, deployment, users):
        # Dealt like cards, so that the first round has every kind and the next two swap the hands.
        deck = [name for name in self._faults if name in (*outages.OUTAGES, outages.TOKEN_EXPIRY)]
        Random(self._seed).shuffle(deck)
        lanes = [
            self._changes("remote", sim.change, 0.5),
            self._changes("CronJob", deployment.expire, 30),
            *(self._changes(*each, 3) for each in users.items()),
        ]
        for number, (service, source) in enumerate(SOURCE_OF.items()):
            hand = [name for shift in range(3) for name in deck[(number + shift) % 3 :: 3]]
            inflict = partial(outages.inflict, sim=sim, service=service, pace=self._pace)
            lanes += [self._faulting(source, hand, inflict, quiet=(0, 8))] if hand else []
        if hand := [name for name in self._faults if name in outages.BLINDINGS]:
            blind = partial(outages.blind, sim=sim, pace=self._pace)
            # Losing the nodes list has the most ways to go wrong, so it comes three times as often.
            hand += [name for name in hand if name == "nodes list refused"] * 2
            lanes.append(self._faulting("signals", hand, blind, quiet=(2, 12)))
        if hand := [name for name in self._faults if name in scheduler.FAULTS]:
            lanes.append(self._faulting("slurm", hand, slurm.inflict, quiet=(0, 6)))
        disrupt = deployment.disrupt
        if hand := [name for name in self._faults if name in DISRUPTIONS and name != RESTART]:
            Random(self._seed).shuffle(hand)
            lanes.append(self._faulting("replicas", hand, disrupt, quiet=(0, 12)))
        if RESTART in self._faults:
            lanes.append(self._faulting("kubernetes", [RESTART], disrupt, quiet=(30, 60)))
        return [pool.submit(self._drive, lane) for lane in lanes]

    def _drive(self, pauses):
        with suppress(_Over):
            for pause in pauses:
                self._pace.sleep(pause)

    def _changes(self, lane, change, longest_pause):
        random = Random(f"{self._seed} {lane}")
        while True:
            yield random.uniform(0, longest_pause)
            change(random)

    def _faulting(self, lane, hand, inflict, *, quiet):
        random = Random(f"{self._seed} {lane}")
        for turn in itertools.count():
            # The first round is hurried, for a short run's sake. Later ones leave more time to recover.
            yield random.uniform(1, 3) if turn < len(hand) else random.uniform(*quiet)
            name = hand[turn] if turn < len(hand) else random.choice(hand)
            self._say(f"{lane}: {name}")
            inflict(name, random=random)
            self.done[name] += 1
