"""`wsisr upscale`."""

import codecs
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import click

import wsisr
from wsisr.cli import options, results, terminal
from wsisr.errors import UsageError
from wsisr.models.registry import SHIPPED
from wsisr.records import BEYOND_LIGHT, OLDER_WEIGHTS
from wsisr.upscaled.options import PRECISIONS, PixelOptions
from wsisr.writing.formats.registry import DEFAULT_FORMAT, FORMATS
from wsisr.writing.options import COMPRESSIONS, WriteOptions
from wsisr.writing.workspace import NO_LOCKS

_UTF_16_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "-o", "--output", type=options.PATH, required=True, help="NAME.ome.tiff, NAME.ome.zarr or a folder."
)
@click.option("--model", default=PixelOptions.model, help=f"{', '.join(SHIPPED)}, or a checkpoint.")
@click.option("--scale", type=options.SCALE, help="[default: 2]")
@click.option(
    "--target-mpp", type=float, help="Pick the scale that gives this many µm per pixel, within 10%."
)
@click.option("--region", type=options.Numbers("X,Y,W,H"), help="In input pixels, from the slide's bounds.")
@click.option("--blur", type=float, help="The Gaussian σ to undo, in input pixels.  [default: as measured]")
@options.mpp
@options.scan
@options.plane
@options.patches
@options.threshold
@click.option(
    "--compression", type=click.Choice(COMPRESSIONS), default=WriteOptions.compression, help="Of OME-TIFF."
)
@click.option("--quality", type=int, help="Of JPEG.  [default: what the source holds]")
@click.option("--srgb", is_flag=True, help="Apply the ICC profile instead of copying it.")
@click.option("--format", type=click.Choice(FORMATS), default=DEFAULT_FORMAT, help="Of outputs in a folder.")
@options.zarr_version
@click.option(
    "--subifds-only", is_flag=True, help="Leave out the page copies that show OpenSlide the levels."
)
@click.option("--store", type=options.PATH, help="Keep the source's pixels here as OME-Zarr.")
@click.option(
    "--fill-corrupt", is_flag=True, help="Make corrupt tiles white and list them, instead of failing."
)
@options.overwrite
@click.option(
    "--update", is_flag=True, help="Replace only outputs that are damaged, or have other settings or weights."
)
@click.option("--force", is_flag=True, help="Run a model of real pairs at a pixel size that it never saw.")
@click.option("--dry-run", is_flag=True, help="List outputs, sizes and disk needed; write nothing.")
@click.option(
    "--shard", type=options.Numbers("I/N"), help="Run one of N fixed shares, counted from 0 or from 1."
)
@click.option("--scheduler", metavar="ADDRESS", help="Spread the slides over a Dask cluster.")
@options.device
@click.option(
    "--precision", type=click.Choice(PRECISIONS), default=PixelOptions.precision, help="Of convolutions."
)
@options.threads
@options.scratch
@options.as_json
@options.quiet
def upscale(inputs: tuple[str, ...], as_json: bool, quiet: bool, **arguments: Any) -> None:
    """Upscale slides to pyramidal OME-TIFF or OME-Zarr, each with its action log.

    INPUT is a slide, an image, a folder, or - for paths on standard input, one a line or NUL-separated.
    """
    notify = (lambda _: None) if quiet else terminal.say
    counts: Counter[str] = Counter()
    needed, said = 0, set[str]()
    with terminal.progress_bar(not quiet) as progress:
        bars, slides = results.Bars(progress), progress.add_task("Slides", note="", visible=False)
        batch = wsisr.upscale_batch(
            list(_paths(inputs)),
            watch=bars.advance,
            notify=notify,
            passed_over=results.show_passed_over if as_json else lambda *_: None,
            counted=lambda total: progress.update(slides, total=total, visible=total > 1),
            **arguments,
        )
        with closing(batch):
            for result in batch:
                bars.end(result)
                progress.advance(slides)
                counts[result.status] += 1
                needed += result.bytes_needed or 0
                results.show_notices(result, quiet, said)
                said |= {BEYOND_LIGHT, OLDER_WEIGHTS, NO_LOCKS}.intersection(result.notices)
                for region in result.filled:
                    terminal.say(
                        f"Warning: {result.input}: the corrupt tile at {region} was filled with white"
                    )
                if result.error:
                    named = str(result.input) in result.error
                    terminal.say(
                        f"Error: {result.error}" if named else f"Error: {result.input}: {result.error}"
                    )
                if as_json:
                    terminal.result_json(results.as_table(result))
                elif not result.error and (not quiet or result.status == "planned"):
                    terminal.result(results.summary(result))
    if counts.total() > 1:
        disk = f"; about {results.megabytes(needed)} of disk needed" if needed else ""
        notify(", ".join(f"{count} {status}" for status, count in sorted(counts.items())) + disk)
    sys.exit(1 if counts["failed"] else 0)


def _paths(inputs: tuple[str, ...]) -> Iterator[str]:
    for given in inputs:
        yield from _listed(sys.stdin.buffer.read()) if given == "-" else [given]


def _listed(data: bytes) -> list[str]:
    listing = data.decode("utf-16", "replace") if data.startswith(_UTF_16_MARKS) else os.fsdecode(data)
    if re.search("\0.\0.\0", listing):  # Split at each NUL, it would name `.` and `/`.
        raise UsageError("the list on standard input has NULs between its letters; save it as UTF-8")
    names = re.split("\0" if "\0" in listing else "[\r\n]", listing.removeprefix("\ufeff"))
    return [name for name in names if name.strip()]
