"""A finished output beside the scan that it was made from."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wsisr import omezarr
from wsisr.data.simulation.protocols import resized
from wsisr.errors import OutputError, SlideError
from wsisr.geometry import Region
from wsisr.records import BICUBIC_REACH, Pixels, Provenance
from wsisr.slides import Slide, open_slide
from wsisr.slides.base import mirrored
from wsisr.slides.prepared import Source
from wsisr.writing.action_log import log_of, read_header
from wsisr.writing.finished import read_provenance


class Subject:
    def __init__(self, provenance: Provenance, output: Slide, slide: Slide) -> None:
        self.provenance, self.output, self.slide = provenance, output, slide
        self.log, self.scale = log_of(output.path), provenance.scale
        self.window = Region(*provenance.region)
        self._source = Source(slide, provenance)

    def scanned(self, region: Region) -> Pixels:
        """A region of the slide, in its own pixels, as the model saw it."""
        return mirrored(self._source.read, self.slide.bounds, region)

    def in_slide(self, place: Region) -> Region:
        """The slide's pixels that a place in the output was made from."""
        return place.reduced(self.scale).moved(self.window.x, self.window.y)

    def in_output(self, region: Region) -> Region:
        return region.moved(-self.window.x, -self.window.y).scaled(self.scale)

    def bicubic(self, region: Region) -> Pixels:
        """A region of the slide, plainly enlarged."""
        context = region.grown(BICUBIC_REACH)
        enlarged = resized(self.scanned(context), self.scale)
        return enlarged[region.scaled(self.scale).within(context.scaled(self.scale))]

    def damaged_log(self) -> OutputError:
        return OutputError(f"{self.log} is damaged: it does not hold one sound line for every tile")


@contextmanager
def open_subject(output: Path, source: Path, scan: int | None) -> Iterator[Subject]:
    """Refuses a log or a source that is not the output's own. `scan` defaults to the recorded one."""
    provenance = read_provenance(output)
    if read_header(log_of(output)) != provenance:
        raise OutputError(f"{log_of(output)} is the log of another output, not of {output}")
    is_store = source.is_dir() and (omezarr.read_attributes(source) or {}).get("kind") == "store"
    if scan is None and not is_store:  # A store holds only the scan that it was made of.
        scan = provenance.scan
    with open_slide(source, scan=scan) as slide:
        if slide.info.fingerprint != provenance.fingerprint:
            raise SlideError(
                f"{source} is not the slide that {output} was made from: its fingerprint differs"
            )
        with open_slide(output) as image:
            yield Subject(provenance, image, slide)


def storage(provenance: Provenance) -> str:
    return f"JPEG of quality {provenance.quality}" if provenance.quality else "lossless"
