"""What the user can do to a running demo: fail, drain or mend a node, and stop or start the operator."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial

from trainingclusters.sandbox.demo import own_nodes
from trainingclusters.sandbox.demo.environment import Environment
from trainingclusters.sandbox.processes import SandboxError
from trainingclusters.sandbox.simulator.cluster import Cluster
from trainingclusters.sandbox.slurm.cluster import Slurm
from trainingclusters.wording import join_truncated

_REASONS = {"fail": "GPU Xid 79: fallen off the bus", "drain": "ECC errors on GPU 3"}
_DONE = {"fail": "has failed", "drain": "is drained", "mend": "is mended"}


def act(environment: Environment, action: str, node: str | None) -> str:
    """Returns a sentence that says what has been done, or raises `SandboxError`."""
    if action == "stop-operator":
        environment.stop_operator()
        return (
            "The operator has stopped. Its statuses will expire, and the time until it starts is unobserved."
        )
    if action == "start-operator":
        environment.start_operator()
        return "The operator is running."
    nodes = dict(_nodes(environment))
    if node is None or node not in nodes:
        raise SandboxError(f"The demo has no node {node}. It has: {join_truncated(list(nodes), most=100)}.")
    nodes[node](action)
    return f"{node} {_DONE[action]}."


def _nodes(environment: Environment) -> Iterator[tuple[str, Callable[[str], None]]]:
    """Yields the name of each node, with the function that does an action to it."""
    if slurm := environment.slurm:
        for name in dict.fromkeys(slurm.run("sinfo --Node --noheader --format=%N").split()):
            yield name, partial(_on_slurm, slurm, name)
    for name in own_nodes.NAMES:
        yield name, partial(own_nodes.change, environment.plane, name)
    for cluster in environment.sim.clusters():
        for node in cluster.nodes:
            yield node.name, partial(_on_simulator, cluster, node.name)


def _on_slurm(slurm: Slurm, name: str, action: str) -> None:
    if action != "mend":
        state = "down" if action == "fail" else "drain"
        slurm.run(f"scontrol update nodename={name} state={state} reason={shlex.quote(_REASONS[action])}")
    elif "Reason=" in slurm.run(f"scontrol show node {name}"):  # Slurm refuses to resume a sound node.
        slurm.run(f"scontrol update nodename={name} state=resume")


def _on_simulator(cluster: Cluster, name: str, action: str) -> None:
    if action == "mend":
        cluster.recover_node(name)
    elif action == "fail":
        cluster.fail_node(name, _REASONS[action])
    elif cluster.provider == "TIR":
        raise SandboxError(f"TIR does not show drains. Try: trainingclusters demo fail {name}")
    else:
        cluster.set_node(name, drain_reason=_REASONS[action], slurm=None)
