"""`trainingclusters check`: tries a source's calls from this machine, and says what would fail."""

from typing import Annotated

import typer

from trainingclusters.cli.commands.check import view
from trainingclusters.cli.flags import EndpointFlags, KeyFile, OutputFlags
from trainingclusters.cli.options import DirectReadOptions
from trainingclusters.cli.output.printing import print_document


def check(
    endpoints: EndpointFlags,
    output: OutputFlags,
    filenames: Annotated[
        list[str],
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="Manifests with sources and perhaps their Secrets, or - for standard input; repeatable.",
        ),
    ],
    key_file: KeyFile = None,
    shapes: Annotated[
        bool, typer.Option("--shapes", help="Print only the keys and types of the replies, for a bug report.")
    ] = False,
) -> None:
    """Try a source's calls before installing anything.

    It needs no Kubernetes cluster. A source uses its Secret if that is in the files, or else --key-file,
    or else your own credentials.
    """
    import asyncio

    from trainingclusters.cli.commands.check.runner import check_sources
    from trainingclusters.cli.commands.check.shapes import ShapeRecorder
    from trainingclusters.cli.loading.manifests import read_manifests
    from trainingclusters.cli.loading.validation import local_sources

    sources = local_sources(read_manifests(filenames))
    options = DirectReadOptions(filenames, key_file, endpoints)
    recorder = ShapeRecorder() if shapes else None
    document = asyncio.run(check_sources(sources, options, shapes=recorder))
    if recorder:
        print_document(recorder.build_document(document), view.render_shapes, output, names=view.call_names)
    else:
        print_document(document, view.render, output, names=view.names)
    if not document.ok:
        raise typer.Exit(1)
