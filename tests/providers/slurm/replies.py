"""Documents in the shape that Slurm 24.11 gives, with only the fields that a test cares about."""

import json

from tests.controllers.rig import START
from trainingclusters.providers.slurm import cluster, reservations, wire
from trainingclusters.providers.slurm.hostlists import Expander

META = {"slurm": {"release": "24.11.5", "cluster": "lab"}}
SPEC = {"provider": "Slurm", "project": None, "locations": None, "endpoint": "https://slurm.example.com"}


def number(value):
    return {"set": True, "infinite": False, "number": value}


def node(name, state="IDLE", gres="gpu:h100:8", partitions=("train",), **fields):
    room = {"alloc_idle_cpus": 8, "real_memory": 1024}
    return {"name": name, "state": state.split("+"), "gres": gres, "partitions": partitions} | room | fields


def partition(name, state="UP"):
    return {"name": name, "partition": {"state": [state]}}


def reservation(nodes, *flags, start=0, end=3600):
    """The times are in seconds from START."""
    start, end = (number(int(START.timestamp()) + each) for each in (start, end))
    return {"node_list": nodes, "flags": flags, "start_time": start, "end_time": end}


def document(resource, items, **fields):
    return {"meta": META, "errors": [], resource: items} | fields


def decoded(kind, items):
    return wire.decode(kind, json.dumps(document(kind.resource, items)).encode())


def snapshot(*nodes, partitions=("train",), down=(), reserved=()):
    listed = [*map(partition, partitions), *(partition(each, "DOWN") for each in down)]
    nodes = decoded(wire.Nodes, nodes)
    by_node = reservations.by_node(decoded(wire.Reservations, reserved).items, nodes, Expander(), START)
    return cluster.snapshot(nodes, decoded(wire.Partitions, listed).items, by_node, {})
