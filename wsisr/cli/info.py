"""`wsisr info`."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import click

import wsisr
from wsisr.cli import options, terminal
from wsisr.errors import OutputError


@click.command()
@click.argument("source", type=options.PATH, metavar="INPUT")
@click.option("--measure", is_flag=True, help="Also measure noise, compression, sharpening and softness.")
@options.scan
@options.plane
@options.as_json
def info(source: Path, measure: bool, scan: int | None, plane: int | None, as_json: bool) -> None:
    """Describe a slide as wsisr reads it, and an output by how it was made."""
    from wsisr.measuring.words import compression, described
    from wsisr.writing.finished import read_provenance

    with wsisr.open_slide(source, scan=scan, plane=plane) as slide:
        found, measures = slide.info, wsisr.measure(slide) if measure else None
    made = None
    with suppress(OutputError):
        made = read_provenance(source)
    if as_json:
        facts = {**asdict(found), **found.size._asdict(), "icc": found.icc is not None}
        facts["tile"] = facts.pop("source_chunk")
        facts |= {"measures": asdict(measures)} if measures else {}
        terminal.result_json({"input": str(source), **facts, "provenance": made and asdict(made)})
        return
    settings = {**vars(made), "measures": None} if made else {}
    used = described(made.measures) if made and made.measures else []
    terminal.table(
        [
            ("format", found.format),
            ("size", f"{found.size} pixels"),
            ("pixel size", found.mpp or "unknown"),
            ("objective", f"{found.objective_power:g}×" if found.objective_power else "unknown"),
            ("tiles", found.source_chunk),
            ("compression", compression(found.degradation)),
            ("bounds offset", "{},{}".format(*found.offset)),
            ("ICC profile", f"{len(found.icc):,} bytes" if found.icc else "none"),
            ("fingerprint", found.fingerprint),
            *((f"made with: {name}", value) for name, value in settings.items() if value is not None),
            *((f"its scan's {each.name}", each.value) for each in used),
            *((f"measured {each.name}", each.value) for each in (described(measures) if measures else ())),
        ]
    )
    for notice in found.notices:
        terminal.say(f"Note: {notice}")
