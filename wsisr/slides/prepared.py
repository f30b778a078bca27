"""A slide's pixels as the model is to see them."""

from __future__ import annotations

from wsisr.geometry import Region
from wsisr.records import Pixels, Provenance
from wsisr.slides import Slide


class Source:
    def __init__(self, slide: Slide, provenance: Provenance | None) -> None:
        self.slide = slide
        self.filled: list[Region] = []
        """The corrupt tiles met so far."""
        self._fill = bool(provenance and provenance.fill_corrupt)
        self._convert = None
        if provenance and provenance.srgb and slide.info.icc:
            from wsisr.slides.colour import to_srgb

            self._convert = to_srgb(slide.info.icc)

    def read(self, region: Region) -> Pixels:
        pixels, corrupt = self.slide.read_filling(region) if self._fill else (self.slide.read(region), [])
        self.filled += corrupt
        return self._convert(pixels) if self._convert else pixels
