"""One self-contained page on a finished output."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from wsisr.evidence.files import Target, encoded
from wsisr.evidence.palette import ACTION_COLOURS, ACTION_NAMES, AMOUNT, SOFTNESS
from wsisr.evidence.slide.findings import MOST_SHOWN, Changed, Findings, examine
from wsisr.evidence.slide.focus import focus_map
from wsisr.evidence.slide.geojson import feature_collection
from wsisr.evidence.slide.survey import Survey, survey
from wsisr.evidence.slide.work_map import work_map
from wsisr.evidence.subject import Subject, open_subject, storage
from wsisr.geometry import Size
from wsisr.measuring.words import compression, described
from wsisr.records import BEYOND_LIGHT, LIGHT_MPP, Degradation, Pixels, PixelSize
from wsisr.writing.finished import log_of
from wsisr.writing.formats.registry import format_of

TITLE = "Super-resolution report"
OVERVIEW = 1100
FILLED_LISTED = 50


def report(
    output: str | Path,
    source: str | Path,
    page: str | Path,
    *,
    geojson: str | Path | None = None,
    title: str | None = None,
    scan: int | None = None,
    overwrite: bool = False,
) -> Findings:
    """Writes the HTML `page`, and the most-changed tiles to `geojson`. Neither names any file."""
    inputs = output, source, log_of(Path(output))
    html = Target(page, (".html", ".htm"), inputs, overwrite)
    regions = Target(geojson, (".geojson", ".json"), inputs, overwrite) if geojson else None
    with open_subject(Path(output), Path(source), scan) as subject:
        tiles = survey(subject)
        findings = examine(subject, tiles)
        text = _render(subject, tiles, findings, title or TITLE)
    if regions:
        regions.write(feature_collection(findings))
    html.write(text.encode(errors="replace"))  # A title from a file name may hold bytes that are no text.
    return findings


def _render(subject: Subject, tiles: Survey, findings: Findings, title: str) -> str:
    made, size = subject.provenance, subject.output.info.size
    overview = subject.output.overview(OVERVIEW)
    worked = work_map(tiles, size, Size(*overview.shape[1::-1]))
    filled = np.flatnonzero(tiles.tiles["filled"])
    templates = Environment(
        loader=PackageLoader("wsisr.evidence.slide", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["inline"] = _inline
    return templates.get_template("page.html").render(
        title=title,
        made=made,
        size=size,
        window=subject.window,
        mpp=made.mpp and PixelSize(*made.mpp),
        beyond_light=BEYOND_LIGHT if made.mpp and min(made.mpp) < LIGHT_MPP else None,
        storage=storage(made),
        format=format_of(subject.output.path).title,
        scan_loss=compression(Degradation(0, made.source_quality, made.source_coding)),
        overview=overview,
        measures=described(made.measures) if made.measures else None,
        focus=focus_map(subject, Size(*overview.shape[1::-1])),
        soft_ramp=SOFTNESS,
        map=worked,
        ramp=AMOUNT,
        tiles=len(tiles.tiles),
        findings=findings,
        most=[_pair(subject, str(n), each) for n, each in enumerate(findings.most_changed[:MOST_SHOWN], 1)],
        typical=[_pair(subject, chr(n), each) for n, each in enumerate(findings.typical, ord("A"))],
        actions=list(zip(ACTION_NAMES, ACTION_COLOURS, tiles.actions, strict=True)),
        taken=tiles.actions,
        filled=[tiles.place(index) for index in filled[:FILLED_LISTED]],
        filled_count=len(filled),
    )


def _pair(subject: Subject, label: str, tile: Changed) -> dict[str, Any]:
    before, after = subject.bicubic(subject.provenance.in_source(tile.place)), subject.output.read(tile.place)
    return {"label": label, "before": before, "after": after, **tile._asdict()}


def _inline(pixels: Pixels, kind: str = "png", **options: Any) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(encoded(pixels, kind, **options)).decode()}"
