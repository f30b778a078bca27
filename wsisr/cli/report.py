"""`wsisr report`."""

from pathlib import Path
from typing import Any

import click

import wsisr
from wsisr.cli import options, terminal


@click.command()
@click.argument("output", type=options.PATH)
@click.option(
    "--source",
    type=options.PATH,
    required=True,
    help="The slide that OUTPUT was made from, or its kept store.",
)
@click.option("-o", "--output", "page", type=options.PATH, required=True, help="The page, a .html.")
@click.option("--geojson", type=options.PATH, help="Also write the most-changed tiles for QuPath.")
@click.option("--title", help="The page's title. Without it, nothing in the page names the slide.")
@options.scan
@options.overwrite
def report(page: Path, **arguments: Any) -> None:
    """Write one offline page on a finished OUTPUT: where the model worked, and what it changed."""
    found = wsisr.report(page=page, **arguments)
    signs = [f"{sign.name.lower()} {sign.output:.2f} (bicubic: {sign.bicubic:.2f})" for sign in found.signs]
    terminal.result(f"{page}: {'; '.join(signs) or 'too little to judge by'}")
