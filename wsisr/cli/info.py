"""`wsisr info`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import click

import wsisr
from wsisr.cli import options, terminal
from wsisr.errors import OutputError
from wsisr.records import Degradation


@click.command()
@click.argument("source", type=options.PATH, metavar="INPUT")
@options.scan
@options.as_json
def info(source: Path, scan: int | None, as_json: bool) -> None:
    """Describe a slide as wsisr reads it, and an output by how it was made."""
    from wsisr.writing.finished import read_provenance

    with wsisr.open_slide(source, scan=scan) as slide:
        found = slide.info
    made, loss = {}, found.degradation
    with suppress(OutputError):
        made = asdict(read_provenance(source))
    if as_json:
        facts = {**asdict(found), **found.size._asdict(), "icc": found.icc is not None}
        facts["tile"] = facts.pop("source_chunk")
        terminal.result_json({"input": str(source), **facts, "provenance": made or None})
        return
    coding = {"rgb": "RGB", "ycbcr": "full chroma", "subsampled": "subsampled chroma"}[loss.coding]
    terminal.table(
        [
            ("format", found.format),
            ("size", f"{found.size} pixels"),
            ("pixel size", found.mpp or "unknown"),
            ("objective", f"{found.objective_power:g}×" if found.objective_power else "unknown"),
            ("tiles", found.source_chunk),
            (
                "compression",
                "lossless" if loss == Degradation() else f"like JPEG quality {loss.quality:g}, {coding}",
            ),
            ("bounds offset", "{},{}".format(*found.offset)),
            ("ICC profile", f"{len(found.icc):,} bytes" if found.icc else "none"),
            ("fingerprint", found.fingerprint),
            *((f"made with: {name}", value) for name, value in made.items() if value is not None),
        ]
    )
    for notice in found.notices:
        terminal.say(f"Note: {notice}")
