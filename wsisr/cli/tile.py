"""`wsisr tile`."""

from pathlib import Path
from typing import Any

import click

import wsisr
from wsisr.cli import options, results, terminal


@click.command()
@click.argument("source", type=options.PATH, metavar="INPUT")
@click.option("-o", "--output", type=options.PATH, required=True, help="The store, such as slide.ome.zarr.")
@options.mpp
@options.scan
@options.plane
@options.zarr_version
@options.overwrite
@options.threads
@options.scratch
@options.as_json
@options.quiet
def tile(source: Path, output: Path, as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Keep a slide's pixels as a lossless OME-Zarr, which every command accepts in its place."""
    with terminal.progress_bar(not quiet) as progress:
        result = wsisr.tile(source, output, watch=results.Bars(progress).advance, **arguments)
    results.show_notices(result, quiet)
    if as_json:
        terminal.result_json(results.as_table(result))
    elif not quiet:
        terminal.result(results.summary(result))
