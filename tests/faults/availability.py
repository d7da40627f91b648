"""Judges the records of availability, and `report`, by the timeline. It shares no code with the operator.

All is counted in whole seconds, as the records are. A second is named by the time at which it starts.
"""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from tests.faults.checker import (
    ACCELERATORS_PER_NODE,
    DETAILS_INTERVAL,
    INTERVAL,
    STALE_AFTER,
    Violation,
    seconds,
)
from tests.faults.incidents import SOURCES
from tests.faults.timeline import Place

# A stretch goes on across two missed polls, and ends with the third.
LONGEST_BRIDGED = 3.5 * INTERVAL
# This also allows for a poll that is slow.
LONGEST_BLIND = 5 * INTERVAL
# How old the last good read of Health may be, before it is stale.
HEALTH_LIFETIME = DETAILS_INTERVAL + STALE_AFTER
# In a time without faults, a new cluster must be observed after this long, and for this share of the time.
SETTLING_SECONDS, LEAST_OBSERVED = 4, 0.75


class Counts(NamedTuple):
    desired: int
    ready: int


def true_counts(truth, *, ready=None):
    """The accelerators of a version of a cluster. `ready` is a number of nodes, in place of its own."""
    if truth.phase in ("creating", "stopping"):
        return Counts(0, 0)
    ready = 0 if truth.phase == "error" else sum(truth.nodes.values()) if ready is None else ready
    return Counts(truth.desired * ACCELERATORS_PER_NODE, min(ready, truth.desired) * ACCELERATORS_PER_NODE)


def place_of(record):
    """Of a stretch, or a row of the report. The real Slurm has no timeline, and goes by its provider."""
    return Place(SOURCES.get(record["provider"], record["provider"]), record["clusterId"])


def span(spec):
    return range(int(seconds(spec["startTime"])), int(seconds(spec["observedUntil"])))


def recorded_counts(spec):
    """By second, summed over the models."""
    found, latest, steps = {}, {}, list(spec["steps"])
    for second in span(spec):
        while steps and seconds(steps[0]["time"]) <= second:
            step = steps.pop(0)
            latest[step.get("model"), step.get("reservation")] = step
        found[second] = Counts(
            *(sum(each.get(name, 0) for each in latest.values()) for name in Counts._fields)
        )
    return found


class AvailabilityChecker:
    """Adds its findings and counts to those of `checker`."""

    def __init__(self, timeline, checker):
        self._timeline, self._checker = timeline, checker
        self._stretches = defaultdict(dict)  # by place and name

    def see(self, version):
        name, spec = version.body["metadata"]["name"], version.body["spec"]
        siblings = self._stretches[place_of(spec)]
        found = ["was deleted"] if version.deleted else []
        own = span(spec)
        found += [
            f"overlaps {other}"
            for other, each in siblings.items()
            if other != name and max(own.start, span(each).start) < min(own.stop, span(each).stop)
        ]
        siblings[name] = spec
        self._checker.violations += [Violation("availability", name, why) for why in found]

    def finish(self, report):
        """The last operator has stopped cleanly, and `report` is the plugin's JSON for the whole run."""
        rows = defaultdict(list)
        for row in report["clusters"]:
            rows[place_of(row)].append(row)
        window = int(seconds(report["until"]) - seconds(report["since"]))
        for place in sorted({*self._timeline.now, *self._stretches, *rows}):
            recorded = {}
            for spec in self._stretches[place].values():
                recorded |= recorded_counts(spec)
            found = [
                f"has {name} still open" for name, each in self._stretches[place].items() if each.get("open")
            ]
            found += self._report(rows[place], recorded, window)
            if place in self._timeline.now:
                found += self._seconds(place, recorded)[:1]
                found += [*self._sums(place, recorded), *self._coverage(place, recorded)]
            self._checker.violations += [Violation("availability", str(place), why) for why in found]

    def _report(self, rows, recorded, window):
        """Each second is in the report once: as delivered, as lost to one cause, or as unobserved."""
        for row in rows:
            if (total := row["observedSeconds"] + row["unobservedSeconds"]) != window:
                yield f"has {total} s observed and unobserved in the report, of a window of {window} s"
            if "desiredAcceleratorSeconds" in row:
                lost = row["desiredAcceleratorSeconds"] - row["readyAcceleratorSeconds"]
                causes = [each["acceleratorSeconds"] for each in row.get("causes", ())]
                self._checker.checked["causes that add up"] += len(causes) > 1
                if sum(causes) != lost or min(causes, default=0) < 0:
                    yield f"has lost {lost} accelerator-seconds in the report, but its causes have {causes}"
        # The rows of one cluster share its time. A TIR cluster that is made anew is another cluster.
        observed = {row.get("fingerprint"): row["observedSeconds"] for row in rows}
        reported = [sum(row.get(f"{name}AcceleratorSeconds", 0) for row in rows) for name in Counts._fields]
        stored = [sum(getattr(each, name) for each in recorded.values()) for name in Counts._fields]
        if (found := [sum(observed.values()), *reported]) != (wanted := [len(recorded), *stored]):
            yield f"has {found} as observed, desired and ready in the report, and {wanted} in its records"

    def _seconds(self, place, recorded):
        """Each observed second lies between reads, and has counts that were true about then."""
        reads = self._timeline.reads(place, 0, math.inf)
        times = [-math.inf, *(each.time for each in reads if _shows_counts(each)), math.inf]
        found = [
            f"is observed at {second}, though no reply showed it from {earlier:.1f} to {later:.1f}"
            for earlier, later in pairwise(times)
            if later - earlier > LONGEST_BLIND
            for second in recorded
            if earlier + INTERVAL < second < later - 1 - INTERVAL
        ]
        for second, counts in recorded.items():
            self._checker.checked["second observed"] += 1
            least, most = self._bounds(place, second)
            if not all(low <= each <= high for low, each, high in zip(least, counts, most, strict=True)):
                found.append(f"has {counts} at {second}, when the truth was from {least} to {most}")
        return found

    def _bounds(self, place, second):
        """The least and the most that reads could add up to, as each part may come from another reply."""

        def truths(lag):
            changes = self._timeline.changes(place, second - lag, second + 1 + INTERVAL)
            return [truth for _, truth in changes if truth.exists]

        polled, detailed = truths(LONGEST_BLIND), truths(LONGEST_BLIND + HEALTH_LIFETIME)
        if not polled:
            return Counts(math.inf, math.inf), Counts(0, 0)
        always = set.intersection(
            *({name for name, ready in each.nodes.items() if ready} for each in detailed)
        )
        up = set().union(*(each.up for each in polled))
        # While the nodes list is refused, no reply shows a failure that leaves the VM and Slurm working.
        recent = self._timeline.reads(place, second - LONGEST_BLIND, second)
        if place.source == "director" and not any(read.has_nodes for read in recent):
            up = up.union(*(each.vms & each.accepting for each in polled))
        drained = frozenset.intersection(*(each.drained for each in detailed))
        least = [true_counts(each, ready=len(always)) for each in polled]
        most = [true_counts(each, ready=len(up - drained)) for each in polled]
        return Counts(*map(min, zip(*least, strict=True))), Counts(*map(max, zip(*most, strict=True)))

    def _sums(self, place, recorded):
        """Each change may be off by a poll, or late by a detail's interval if only Health shows it.

        A change can be early too: it is dated to a whole second, and two that are judged together share a
        date. Under faults, the next poll that succeeds may be as far away as a stretch bridges.
        """

        def observed(start, end):
            return sum(max(0, min(end, second + 1) - max(start, second)) for second in recorded)

        true, allowed = Counter(), Counter()
        changes = self._timeline.changes(place, 0, math.inf)
        for (start, truth), (end, after) in pairwise([*changes, (math.inf, None)]):
            covered = observed(start, end)
            true.update({name: covered * value for name, value in true_counts(truth)._asdict().items()})
            if after is None:
                continue
            by_health = place.source == "vertex" and truth.drained != after.drained
            lag = DETAILS_INTERVAL if by_health else INTERVAL
            if end < self._timeline.calm[0]:
                lag += LONGEST_BRIDGED - INTERVAL
            # Time that was not observed excuses nothing.
            off = max(observed(math.floor(end - INTERVAL), end), observed(end, end + lag))
            for name, old, new in zip(Counts._fields, true_counts(truth), true_counts(after), strict=True):
                allowed[name] += abs(new - old) * off
        for name in Counts._fields:
            total = sum(getattr(each, name) for each in recorded.values())
            self._checker.checked["sum of accelerator-seconds"] += bool(total)
            if abs(total - true[name]) > allowed[name] + 0.01:
                yield f"has {total} {name} accelerator-seconds, not {true[name]:.0f} ± {allowed[name]:.0f}"

    def _coverage(self, place, recorded):
        """Records that cover nothing would break no other rule."""
        due = [
            second
            for second in range(*map(int, self._timeline.calm))
            if all(
                # TIR does not say what state a cluster is in while none of its nodes runs.
                truth.exists and (truth.up or place.source != "tir")
                for _, truth in self._timeline.changes(place, second - SETTLING_SECONDS, second + 1)
            )
        ]
        self._checker.checked["second without faults"] += len(due)
        observed = sum(second in recorded for second in due)
        if observed < math.floor(LEAST_OBSERVED * len(due)):
            yield f"was observed for {observed} of {len(due)} s in which nothing was faulty"


def _shows_counts(read):
    """A reply without nodes will do for a cluster in which none is ready."""
    with_nodes = read.has_nodes or read.part == "vms"
    return read.truth.exists and (with_nodes or (read.has_cluster and not true_counts(read.truth).ready))
