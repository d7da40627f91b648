"""The program's entry points."""

import gc
import io
import sys
from pathlib import Path


def main() -> None:
    """Runs `trainingclusters`, or `kubectl-trainingclusters`."""
    # Imports and replies make many objects and few cycles. The default would collect 300 times as often.
    gc.set_threshold(200_000)

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file or a pipe gets UTF-8, as from kubectl. On Windows it would get a legacy code page.
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="replace")

    from trainingclusters.cli.app import build_app

    as_plugin = Path(sys.argv[0]).name.startswith("kubectl-")
    try:
        build_app(sys.argv[1:])(prog_name="kubectl trainingclusters" if as_plugin else None)
    finally:
        gc.freeze()  # Or the interpreter would search all that has been imported for cycles, as it exits.


def complete() -> None:
    """Runs `kubectl_complete-trainingclusters`, which kubectl calls to complete the plugin's arguments."""
    import typer

    from trainingclusters.cli import completion
    from trainingclusters.cli.app import build_app

    words = sys.argv[1:]
    group = typer.main.get_command(build_app(words[:-1]))  # The last word is still being typed.
    typer.echo("\n".join(completion.for_kubectl(group, words)))
