"""`trainingclusters wait`."""

from functools import partial

from trainingclusters.cli.commands import show
from trainingclusters.cli.flags import OutputFlags, TargetFlags, Timeout
from trainingclusters.cli.options import parse_duration
from trainingclusters.cli.output.printing import print_document, print_progress


def wait(target: TargetFlags, output: OutputFlags, timeout: Timeout = "30s") -> None:
    """Wait until a cluster is Ready.

    It never passes an expired status, or one for an older spec, and waits for an object that does not
    exist yet. The exit code is 0 when Ready, 3 as soon as the cluster is Stalled, and 1 otherwise.
    """
    limit = parse_duration(timeout, "--timeout")

    from trainingclusters.cli.loading.stored import run_with_kube
    from trainingclusters.cli.loading.waiting import wait_until_ready

    cluster = run_with_kube(
        target.connection, lambda kube: wait_until_ready(kube, target, limit=limit, progress=print_progress)
    )
    view = partial(show.render_one_line, verb="is ready")
    print_document(show.build_overview(cluster), view, output, names=show.names)
