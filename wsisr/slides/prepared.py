"""A scan as the user wants it read: with another pixel size, in sRGB, or with its corrupt tiles filled."""

from dataclasses import replace
from functools import partial

from wsisr.geometry import Region
from wsisr.records import Pixels, PixelSize
from wsisr.slides.base import Identity, Slide
from wsisr.slides.digests import Listing


class PreparedSlide(Slide):
    def __init__(
        self, scan: Slide, *, mpp: float | None = None, srgb: bool = False, fill_corrupt: bool = False
    ) -> None:
        self.path, self.info, self.levels, self.stamps = scan.path, scan.info, scan.levels, scan.stamps
        self.reopen = partial(PreparedSlide, scan, mpp=mpp, srgb=srgb, fill_corrupt=fill_corrupt)
        self._scan, self._fills, self._to_srgb = scan, fill_corrupt, None
        self._filled: set[Region] = set()
        if mpp:
            self.info = replace(self.info, mpp=PixelSize(mpp, mpp))
        if srgb and scan.info.icc:
            from wsisr.slides.colour import to_srgb

            self.info, self._to_srgb = replace(self.info, icc=None), to_srgb(scan.info.icc)

    def filled_in(self, region: Region) -> list[Region]:
        """The corrupt tiles that touch a region which has been read."""
        return sorted(tile for tile in self._filled.copy() if tile.clipped(region).area)

    def files(self) -> Listing:
        return self._scan.files()

    def _identify(self) -> Identity:
        return self._scan.identity

    def close(self) -> None:
        self._scan.close()

    def _read(self, region: Region, level: int) -> Pixels:
        if self._fills:
            pixels, corrupt = self._scan.read_filling(region, level)
            self._filled.update(() if level else corrupt)
        else:
            pixels = self._scan.read(region, level)
        return self._to_srgb(pixels) if self._to_srgb else pixels
