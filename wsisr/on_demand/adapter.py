"""`wsisr.open_upscaled`: an upscaled slide, for any program that takes an OpenSlide object."""

import json
import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from types import MappingProxyType

import openslide
from PIL import Image

from wsisr.errors import SlideError, UsageError
from wsisr.geometry import Region
from wsisr.models.checkpoint import read_checkpoint
from wsisr.on_demand.pyramid import Pyramid
from wsisr.options import converted, whole
from wsisr.records import SIGNATURE
from wsisr.slides import open_slide
from wsisr.slides.pyramid import level_sizes
from wsisr.upscaled.options import PixelOptions
from wsisr.upscaled.slide import UpscaledSlide

LARGEST_READ = 1 << 30
"""In pixels."""


class ReadError(SlideError, openslide.OpenSlideError):
    """For programs that catch wsisr's errors, and for those that catch OpenSlide's."""


def open_upscaled(
    path: str | os.PathLike[str],
    model: str | Path = PixelOptions.model,
    scale: int | None = None,
    *,
    target_mpp: float | None = None,
    region: tuple[int, int, int, int] | None = None,
    blur: float | None = None,
    mpp: float | None = None,
    scan: int | None = None,
    plane: int | None = None,
    patches: int | None = None,
    threshold: float = PixelOptions.threshold,
    srgb: bool = False,
    fill_corrupt: bool = False,
    force: bool = False,
    device: str = PixelOptions.device,
    precision: str = PixelOptions.precision,
) -> UpscaledOpenSlide:
    """Opens a slide as `wsisr.upscale` would write it, and computes only the parts that are read."""
    options = PixelOptions.among(locals())
    checkpoint = read_checkpoint(options.model)
    try:
        source = open_slide(path, scan=options.scan, plane=options.plane)
        return UpscaledOpenSlide(UpscaledSlide(source, checkpoint, options))
    except SlideError as error:
        raise ReadError(str(error)) from error


class UpscaledOpenSlide(openslide.AbstractSlide):
    """Any number of threads may read at once. It pickles, and goes on working after a fork."""

    def __init__(self, slide: UpscaledSlide) -> None:
        super().__init__()
        self._slide, self._sizes, self._profile = slide, level_sizes(slide.info.size), slide.info.icc
        self._pyramid: Pyramid | None = Pyramid(slide)
        self._properties = MappingProxyType(self._described())

    def __reduce__(self) -> tuple[type[UpscaledOpenSlide], tuple[UpscaledSlide]]:
        return type(self), (self._slide,)

    def __copy__(self) -> UpscaledOpenSlide:
        return deepcopy(self)

    def __repr__(self) -> str:
        made = self._slide.provenance
        return f"<{self._slide.path} upscaled ×{made.scale} by {made.model}>"

    @classmethod
    def detect_format(cls, filename: openslide.lowlevel.Filename) -> None:
        """No file is of this format."""

    @property
    def level_count(self) -> int:
        return len(self._sizes)

    @property
    def level_dimensions(self) -> tuple[tuple[int, int], ...]:
        return tuple((size.width, size.height) for size in self._sizes)

    @property
    def level_downsamples(self) -> tuple[float, ...]:
        return tuple(2.0**level for level in range(self.level_count))

    @property
    def properties(self) -> Mapping[str, str]:
        return self._properties

    @property
    def associated_images(self) -> Mapping[str, Image.Image]:
        return {}

    @property
    def notices(self) -> tuple[str, ...]:
        """What `wsisr upscale` would say of this slide before any work."""
        return self._slide.info.notices

    def get_best_level_for_downsample(self, downsample: float) -> int:
        return sum(each <= downsample for each in self.level_downsamples[1:])

    def read_region(self, location: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        """RGBA, and transparent outside the slide. `location` is at level 0, and `size` at `level`."""
        try:
            image = self._read(location, level, size)
        except (SlideError, UsageError) as error:
            raise ReadError(str(error)) from error
        if self._profile:
            image.info["icc_profile"] = self._profile
        return image

    def set_cache(self, cache: openslide.OpenSlideCache) -> None:
        """The slide keeps to its own."""

    def close(self) -> None:
        """Reads that are under way still finish."""
        self._pyramid = None

    def _read(self, location: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        path = self._slide.path
        x, y = converted("location", location, _pair, "x and y in whole pixels")
        width, height = converted("size", size, _pair, "a width and a height in whole pixels")
        if (pyramid := self._pyramid) is None:
            raise UsageError(f"{path}: the slide is closed")
        if (level := converted("level", level, whole, "a whole number")) not in range(self.level_count):
            raise UsageError(f"{path}: there is no level {level}; the levels are 0 to {self.level_count - 1}")
        if min(width, height) < 0 or max(width, height, width * height) > LARGEST_READ:
            raise UsageError(f"{path}: cannot read {width}×{height} pixels; a read is 0 to {LARGEST_READ:,}")
        region = Region(x >> level, y >> level, width, height)
        inside = region.clipped(Region.of(self._sizes[level]))
        if not inside.area:
            return Image.new("RGBA", region.size)
        shown = Image.fromarray(pyramid.read(inside, level))
        shown.putalpha(255)
        if inside == region:
            return shown
        image = Image.new("RGBA", region.size)
        image.paste(shown, (inside.x - region.x, inside.y - region.y))
        return image

    def _described(self) -> dict[str, str]:
        info = self._slide.info
        facts: dict[str, object] = {"vendor": SIGNATURE, "level-count": self.level_count}
        for level, size in enumerate(self._sizes):
            of_level = {"width": size.width, "height": size.height, "downsample": 1 << level}
            of_level |= {"tile-width": info.source_chunk.width, "tile-height": info.source_chunk.height}
            facts |= {f"level[{level}].{name}": value for name, value in of_level.items()}
        if info.mpp:
            facts |= {"mpp-x": info.mpp.x, "mpp-y": info.mpp.y}
        if info.objective_power:
            facts["objective-power"] = f"{info.objective_power:g}"
        if info.icc:
            facts["icc-size"] = len(info.icc)
        made = {name: value for name, value in asdict(self._slide.measure()).items() if value is not None}
        return {f"openslide.{name}": str(value) for name, value in facts.items()} | {
            f"{SIGNATURE}.{name}": value if isinstance(value, str) else json.dumps(value)
            for name, value in made.items()
        }


def _pair(values: tuple[int, int]) -> tuple[int, int]:
    first, second = map(whole, values)
    return first, second
