"""Judges each stored version of each incident by the timeline. It shares no code with the operator."""

from collections import defaultdict
from itertools import pairwise

from tests.faults.checker import LATENCY, STALE_AFTER, Violation, condition, place_of, seconds
from tests.faults.timeline import Place

SOURCES = {"Vertex": "vertex", "ClusterDirector": "director", "TIR": "tir"}
# A failure that statuses have shown for this long must have a record.
NOTICED_SECONDS = 4


def subject(spec):
    return Place(SOURCES[spec["provider"]], spec.get("clusterId")), spec.get("nodeName")


def span(spec):
    return seconds(spec["startTime"]), seconds(spec.get("endTime")) or float("inf")


def _of_two_clusters(*specs):
    """A TIR cluster that is made anew under an old ID has another fingerprint."""
    return len({each["fingerprint"] for each in specs if "fingerprint" in each}) > 1


class IncidentChecker:
    """Adds its findings and counts to those of `checker`."""

    def __init__(self, timeline, checker):
        self._timeline, self._checker = timeline, checker
        self._records = defaultdict(dict)  # by subject and name
        self._stored = []  # when each version was seen
        self._failures = []  # a subject, and the first and last read of each run of failed statuses
        self._showing = defaultdict(dict)  # by an object's UID and a node's name: those runs that go on

    def see(self, version):
        name, spec = version.body["metadata"]["name"], version.body["spec"]
        self._stored.append(version.seen)
        siblings = self._records[subject(spec)]
        before = siblings.pop(name, None)
        found = ["was deleted"] if version.deleted else list(self._faults(spec, before, version.seen))
        start, end = span(spec)
        found += [
            f"overlaps {other}"
            for other, each in siblings.items()
            if start < span(each)[1] and span(each)[0] < end and not _of_two_clusters(spec, each)
        ]
        siblings[name] = spec
        self._checker.violations += [Violation("incident", name, why) for why in found]

    def _faults(self, spec, before, seen):
        (place, node), (start, end), checked = subject(spec), span(spec), self._checker.checked
        if before and (before["startTime"], before.get("endTime", spec.get("endTime"))) != (
            spec["startTime"],
            spec.get("endTime"),
        ):
            yield "has had its times changed"
        if node is None:
            checked["Unobserved"] += not before
            if seen - start < STALE_AFTER:
                yield "was opened less than staleAfter after its last read"
            return
        if not before:
            checked["incident opened"] += 1
            reads = self._timeline.reads(place, start - LATENCY, seen)
            if all(read.truth.nodes.get(node) for read in reads):
                yield "was opened, though every read since its start had the node as ready"
        if spec.get("outcome") in ("Recovered", "Replaced") and not (before and before.get("outcome")):
            checked["incident recovered"] += 1
            reads = self._timeline.reads(place, start - LATENCY, seen)
            truths = [read.truth for read in reads]
            # Slurm shows only in Monitoring or Cluster Director's nodes list, and both may be refused.
            slurm_state_missing = not any(
                read.part == "slurm" or (place.source != "vertex" and read.has_nodes and read.time >= start)
                for read in reads
            )
            latest = [read.truth for read in self._timeline.reads(place, end - LATENCY, seen)]
            runs = any(node in truth.vms or node not in truth.nodes for truth in latest)
            # While the nodes list is refused, only Slurm can show a failure, and so Slurm can also end it.
            cleared_by_slurm = spec.get("signals") == ["Health"] and (
                not any(read.has_nodes and start <= read.time < end for read in reads)
                and any(read.part == "slurm" and node in read.truth.accepting for read in reads)
            )
            # Slurm's state and the provider's can come from different reads.
            if not (
                runs
                and (slurm_state_missing or any(node not in truth.drained for truth in truths))
                and (cleared_by_slurm or any(node not in truth.failed for truth in truths))
            ):
                yield f"is {spec['outcome']}, though no read had the node back"

    def see_status(self, body):
        status = body.get("status", {})
        fresh = condition(status, "Synced").get("status") == "True" and status.get("state") == "Running"
        if not fresh or status.get("nodeSource") == "ComputeEngine" or "total" not in status["nodeCounts"]:
            return
        nodes = status["nodesStatus"]
        read, before = seconds(status.get("lastSyncTime")), self._showing.pop(body["metadata"]["uid"], {})
        for name in (node["name"] for node in nodes if node["state"] == "Error"):
            # A longer gap is a change of leader, and the old one may have died before it wrote the record.
            if name not in before or read - before[name][2] > NOTICED_SECONDS:
                before[name] = [(place_of(body), name), read, read]
                self._failures.append(before[name])
            before[name][2] = read
            self._checker.checked["failure that needs a record"] += read - before[name][1] >= NOTICED_SECONDS
            self._showing[body["metadata"]["uid"]][name] = before[name]

    def unrecorded(self, place, nodes):
        """The nodes without an open record. One that a shrunk cluster gets back may have closed ones."""
        return {
            node
            for node in nodes
            if not any(each["state"] == "Open" for each in self._records.get((place, node), {}).values())
        }

    def finish(self):
        for about, first, last in self._failures:
            spans = map(span, self._records[about].values())
            # A record may wait behind others, and be lost with its leader. A clean stop must lose none.
            upset = any(start <= last + LATENCY and first <= end for start, end in self._timeline.upsets)
            writes = [first, *(each for each in self._stored if upset and first < each < last), last]
            idle = max(later - earlier for earlier, later in pairwise(writes))
            if idle >= NOTICED_SECONDS and not any(start <= last and first <= end for start, end in spans):
                why = f"was failed from {first} to {last}, and has no record"
                self._checker.violations.append(Violation("incident", str(about), why))

    def differences(self, truths):
        opened = {
            about
            for about, records in self._records.items()
            for each in records.values()
            if each["state"] == "Open"
        }
        for place, node in opened:
            truth = truths.get(place)
            if node is None or not truth.exists or truth.nodes.get(node):
                yield f"the incident of {place} {node} is left open"
            elif node not in truth.nodes:
                # A node that is starting may be its successor, and fills the place only once it is ready.
                filled = sum(ready or (place, name) in opened for name, ready in truth.nodes.items())
                if filled >= truth.desired:
                    yield f"the incident of {place} {node} is left open, though the node is no longer desired"
        for place, truth in truths.items():
            for node in truth.failed if truth.phase not in ("creating", "stopping") else ():
                if (place, node) not in opened:
                    yield f"{place} {node} has failed, and has no open incident"
