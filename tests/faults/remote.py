"""The simulator, changed at random, with each change and each honest reply noted on a timeline."""

import itertools
import re
import time

from tests.faults.timeline import Place, Truth
from tests.slurm import MEASURED
from tests.support.simulator import Simulator
from trainingclusters.sandbox.simulator.compute import vm_status
from trainingclusters.sandbox.simulator.model import SlurmState
from trainingclusters.sandbox.simulator.server import SERVICES

PROVIDERS = {"vertex": "Vertex", "director": "ClusterDirector", "tir": "TIR"}
# Google's two share a project, where VM names must differ. TIR's IDs are numbers.
_PREFIXES = {"vertex": "v", "director": "d", "tir": ""}
PLACES = [Place(source, f"{prefix}{n}") for source, prefix in _PREFIXES.items() for n in range(4)]
SOURCE_OF = {SERVICES[provider]: source for source, provider in PROVIDERS.items()}

_KEPT = Place("tir", "0")  # TIR prunes only while a cluster known earlier is listed.
_DRAINED = Place("director", "d0")
_GROWN = Place("vertex", "v0")
_CHANGES = {"node": 7, "slurm": 7, "phase": 5, "resize": 2, "replace": 2, "remove": 2, "recreate": 1}
_ROWS = {SlurmState(word, row.flags): row for row in MEASURED for word in (row.short, row.long)}
_DRAINING = next(state for state, row in _ROWS.items() if row.short == "drng")
# So that each list of clusters, operations or nodes takes several pages.
PAGE_SIZE = 2


class Remote(Simulator):
    def __init__(self, timeline):
        super().__init__()
        self._timeline = timeline
        self._revisions = itertools.count(1)
        self._present = {}
        self._versions = {}  # the place and truth of each revision
        for place in PLACES:
            self._add(place, "running")
            self._note(place)
        # So that every run has a cluster that only a drain keeps from being Ready.
        cluster = self._present[_DRAINED]
        cluster.set_node(cluster.nodes[-1].name, slurm=_DRAINING)
        self._note(_DRAINED)

    def change(self, random):
        place = random.choice(PLACES)
        (what,) = random.choices(list(_CHANGES), list(_CHANGES.values()))
        with self.lock:
            if (cluster := self._present.get(place)) is None:
                # Often enough too soon for pruning, and often enough too late.
                if random.random() < 0.4:
                    self._add(place, random.choice(["creating", "running"]))
            elif what == "node":
                state = random.choice(["running", "running", "failed", "preparing"])
                cluster.set_node(random.choice(cluster.nodes).name, state=state)
            elif what == "slurm":
                states = [state for state, row in _ROWS.items() if row.ready or random.random() < 0.25]
                if place.source != "tir":
                    cluster.set_node(random.choice(cluster.nodes).name, slurm=random.choice(states))
            elif what == "phase":
                cluster.set_phase(
                    random.choice(["running"] * 5 + ["updating", "updating", "stopping", "error"])
                )
            elif what == "resize":
                cluster.resize(random.randint(2, 4))
            elif what == "replace":
                cluster.replace_node(random.choice(cluster.nodes).name)
            elif what == "recreate":
                self._present[place] = self.recreate_cluster(cluster, random.choice(["creating", "running"]))
            elif place != _KEPT:
                self.remove_cluster(self._present.pop(place))
            self._note(place)

    def change_for_good(self):
        """Fails a node, takes another out of Slurm's service, and removes a cluster."""
        with self.lock:
            for place, change in ((_KEPT, {"state": "failed"}), (_DRAINED, {"slurm": _DRAINING})):
                if place not in self._present:
                    self._add(place, "running")
                cluster = self._present[place]
                cluster.set_phase("running")
                cluster.set_node([node.name for node in cluster.nodes], state="running")
                cluster.set_node(cluster.nodes[0].name, **change)
                self._note(place)
            place = next(each for each in self._present if each not in (_KEPT, _DRAINED))
            self.remove_cluster(self._present.pop(place))
            self._note(place)

    def fail_many(self, number):
        """Grows a cluster by so many failed nodes at once. Returns its place and their names."""
        with self.lock:
            if _GROWN not in self._present:
                self._add(_GROWN, "running")
            cluster = self._present[_GROWN]
            cluster.set_phase("running")
            before = {node.name for node in cluster.nodes}
            cluster.resize(len(before) + number, state="failed")
            self._note(_GROWN)
            return _GROWN, {node.name for node in cluster.nodes} - before

    def revise_all(self):
        with self.lock:
            for place in self._present:
                self._note(place)

    def _add(self, place, phase):
        provider = PROVIDERS[place.source]
        self._present[place] = self.add_cluster(
            provider, place.cluster_id, nodes=3, login_nodes=0, phase=phase
        )

    def _note(self, place):
        revision = next(self._revisions)
        if (cluster := self._present.get(place)) is None:
            self._timeline.change(place, time.time(), Truth(revision, exists=False))
            return
        cluster.update(labels={"revision": f"rev-{revision}"}, display_name=f"rev-{revision}")
        # TIR has no phases, and Cluster Director's error ends with its first ready node.
        by_nodes = place.source == "tir" or (place.source == "director" and cluster.phase == "error")
        up = frozenset(node.name for node in cluster.nodes if node.state == "running")
        drained = frozenset(node.name for node in cluster.nodes if node.slurm and not _ROWS[node.slurm].ready)
        truth = Truth(
            revision,
            phase="running" if by_nodes else cluster.phase,
            desired=cluster.pools["gpu"].nodes,
            nodes={node.name: node.name in up - drained for node in cluster.nodes},
            drained=drained,
            up=up,
            failed=frozenset(node.name for node in cluster.nodes if node.state == "failed"),
            accepting=frozenset(node.name for node in cluster.nodes if node.slurm) - drained,
            vms=frozenset(node.name for node in cluster.nodes if vm_status(node) == "RUNNING"),
        )
        self._timeline.change(place, time.time(), truth)
        self._versions[revision] = place, truth

    def answer(self, call):
        with self.lock:
            service, selector = call.service, call.param("filter")
            source = SOURCE_OF.get(service)
            self.options.page_size = PAGE_SIZE if source else None
            reply, fault = super().answer(call)
            honest = fault is None or fault.how == "delay"
            if source and (honest or (fault.how == "empty" and fault.action == "nodes")):
                self._note_reply(source, call.path.rstrip("/"), reply, honest=honest)
            elif honest and reply.status == 200 and service == "compute":
                self._note_part("director", "vms")
            elif honest and reply.status == 200 and "node_state" in selector:
                # The filter names the clusters, and so tells which source asks.
                self._note_part("vertex" if re.search(r'"v\d"', selector) else "director", "slurm")
            return reply, fault

    def _note_part(self, source, part):
        for place in PLACES:
            if place.source == source:
                # A cluster that has just gone has no VM or series, which is no not-found answer.
                truth = now if (now := self._timeline.now[place]).exists else Truth(now.revision)
                self._timeline.read(place, time.time(), truth, has_cluster=False, has_nodes=False, part=part)

    def _note_reply(self, source, path, reply, *, honest):
        nodeless = {"has_nodes": False, "part": "nodeless"}
        # A later page may still hold a cluster that has gone since the first.
        for tag in set(re.findall(rb'"rev-(\d+)"', reply.body)):
            place, truth = self._versions[int(tag)]
            parts = (
                {"has_nodes": False}
                if source != "vertex"
                else {}
                if b"nodesStatus" in reply.body
                else nodeless
            )
            self._timeline.read(place, time.time(), truth, **parts)
        for place in (place for place in PLACES if place.source == source):
            if reply.status == 200 and re.search(f"/{place.cluster_id}/nodes(-info)?$", path):
                if self._timeline.now[place].exists:
                    self._timeline.read(place, time.time(), has_cluster=False, **({} if honest else nodeless))
            elif reply.status == 404 and path.endswith(f"/{place.cluster_id}"):
                self._timeline.read(place, time.time())
