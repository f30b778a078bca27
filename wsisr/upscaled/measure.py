"""`wsisr.measure`."""

import os

from wsisr.measuring.sample import measure_slide
from wsisr.models.checkpoint import read_checkpoint
from wsisr.records import Measures
from wsisr.slides import Slide, open_slide


def measure(
    slide: Slide | str | os.PathLike[str], *, scan: int | None = None, plane: int | None = None
) -> Measures:
    """The measures of an open slide or a file, as the shipped models take them."""
    if not isinstance(slide, Slide):
        with open_slide(slide, scan=scan, plane=plane) as opened:
            return measure(opened)
    meter = read_checkpoint("linear").meter
    assert meter
    return measure_slide(slide, meter)
