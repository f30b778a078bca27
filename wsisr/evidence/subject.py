"""A finished output beside the scan that it was made from."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wsisr.data.images import resized
from wsisr.errors import OutputError, SlideError
from wsisr.geometry import Region
from wsisr.provenance import Provenance
from wsisr.records import BICUBIC_REACH, Pixels
from wsisr.slides import Slide, open_slide
from wsisr.slides.prepared import PreparedSlide
from wsisr.writing.action_log import read_header
from wsisr.writing.finished import is_store, log_of, read_provenance


class Subject:
    def __init__(self, provenance: Provenance, output: Slide, scan: Slide) -> None:
        self.provenance, self.output, self.scan = provenance, output, scan
        self.source = PreparedSlide(scan, srgb=provenance.srgb, fill_corrupt=provenance.fill_corrupt)
        """As the model saw it."""
        self.log, self.scale = log_of(output.path), provenance.scale
        self.window = Region(*provenance.region)

    def bicubic(self, region: Region) -> Pixels:
        """A region of the slide, plainly enlarged."""
        context = region.grown(BICUBIC_REACH)
        enlarged = resized(self.source.read_mirrored(context), self.scale)
        return enlarged[region.scaled(self.scale).within(context.scaled(self.scale))]

    def damaged_log(self) -> OutputError:
        return OutputError(f"{self.log} is damaged: it does not hold one sound line for every tile")


@contextmanager
def open_subject(output: Path, source: Path, scan: int | None) -> Iterator[Subject]:
    """Refuses a log or a source that is not the output's own. `scan` defaults to the recorded one."""
    provenance = read_provenance(output)
    if read_header(log_of(output)).provenance != provenance:
        raise OutputError(f"{log_of(output)} is the log of another output, not of {output}")
    if scan is None and not is_store(source):  # A store holds only the scan that it was made of.
        scan = provenance.scan
    with open_slide(source, scan=scan, plane=provenance.plane) as slide:
        if not slide.identity.agrees(provenance.fingerprint, provenance.digest):
            raise SlideError(f"{source} is not the slide that {output} was made from, or has changed since")
        with open_slide(output) as image:
            yield Subject(provenance, image, slide if provenance.orientation else slide.as_stored)


def storage(provenance: Provenance) -> str:
    if provenance.steps:
        return f"JPEG in steps of about {provenance.steps[0]:g} levels"
    return f"JPEG of quality {provenance.quality}" if provenance.quality else "lossless"
