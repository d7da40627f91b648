"""`trainingclusters refresh`."""

from functools import partial

from trainingclusters.cli.commands import show
from trainingclusters.cli.flags import OutputFlags, TargetFlags, Timeout
from trainingclusters.cli.options import parse_duration
from trainingclusters.cli.output.printing import print_document


def refresh(target: TargetFlags, output: OutputFlags, timeout: Timeout = "2m") -> None:
    """Have the operator read a cluster now, and wait for it."""
    limit = parse_duration(timeout, "--timeout")

    from trainingclusters.cli.loading.stored import run_with_kube
    from trainingclusters.cli.loading.waiting import request_refresh

    cluster = run_with_kube(target.connection, lambda kube: request_refresh(kube, target, limit=limit))
    view = partial(show.render_one_line, verb="was read")
    print_document(show.build_overview(cluster), view, output, names=show.names)
