"""`wsisr explain`."""

from pathlib import Path
from typing import Any

import click

import wsisr
from wsisr.cli import options, terminal
from wsisr.errors import UsageError


@click.command()
@click.argument("output", type=options.PATH, required=False)
@click.option("--source", type=options.PATH, help="The slide that OUTPUT was made from, or its kept store.")
@click.option("--at", type=options.Numbers("X,Y"), help="A point in the tile, in output pixels.")
@click.option("-o", "--output", "picture", type=options.PATH, required=True, help="The picture, a .png.")
@click.option("--model", metavar="FILE", help="The checkpoint that made OUTPUT, if it is no shipped model.")
@click.option("--actions", type=options.PATH, help="Also save STAR-RL's action at every pixel, as a .npz.")
@click.option("--replay", type=options.PATH, help="Instead, make the tile from saved actions, with no model.")
@options.scan
@options.overwrite
def explain(picture: Path, replay: Path | None, overwrite: bool, **arguments: Any) -> None:
    """Draw how one tile of a finished OUTPUT was made, decision by decision."""
    if replay:
        if any(value is not None for value in arguments.values()):
            raise UsageError("--replay needs only the saved actions and -o")
        height, width, _ = wsisr.replay(replay, picture, overwrite=overwrite).shape
        terminal.result(
            f"{picture}: {width}×{height} pixels, made from the saved actions by the filters alone"
        )
        return
    if any(arguments[name] is None for name in ("output", "source", "at")):
        raise UsageError("give OUTPUT, --source SLIDE and --at X,Y")
    found = wsisr.explain(picture=picture, overwrite=overwrite, **arguments)
    terminal.result(f"{picture}: the tile at {found.place.x},{found.place.y}. {found.outcome}")
    terminal.result(found.agreement)
