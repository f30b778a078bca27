"""What a slide is to be written as."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from wsisr.provenance import Provenance
from wsisr.slides import Slide
from wsisr.writing.formats.base import ImageSpec
from wsisr.writing.formats.registry import format_of
from wsisr.writing.options import WriteOptions


class Output:
    """An upscaled slide becomes an image with a log. A scan becomes a store, which stands for it."""

    def __init__(self, slide: Slide, path: Path, options: WriteOptions, in_folder: bool = False) -> None:
        """`in_folder` says that wsisr named the output, in which case it never replaces another source's."""
        self.slide, self.path, self.options, self.in_folder = slide, path, options, in_folder
        self.format = format_of(path)
        self.storage = self.format.storage(slide.info, options)
        self.log = self.format.log_of(path)

    @property
    def provenance(self) -> Provenance | None:
        made, stored = self.slide.provenance, self.storage._asdict()
        del stored["notices"]
        return made and replace(made, **stored)

    @property
    def identified(self) -> Provenance:
        """As it is written. Unlike `provenance`, this reads the whole source."""
        assert self.provenance
        return replace(self.provenance, **self.slide.source.identity._asdict())

    @property
    def spec(self) -> ImageSpec:
        info, metadata = self.slide.info, asdict(self.identified) if self.provenance else self._as_store()
        return ImageSpec(info.size, info.mpp, info.icc, self.storage, metadata)

    @property
    def notices(self) -> tuple[str, ...]:
        return self.slide.info.notices + (self.storage.notices if self.slide.provenance else ())

    def _as_store(self) -> dict[str, Any]:
        info = self.slide.info
        return {
            "kind": "store",
            "format": self.storage.format,
            **self.slide.identity._asdict(),
            "quality": info.degradation.quality,
            "coding": info.degradation.coding,
            "offset": info.offset,
            "plane": info.plane,
            "orientation": info.orientation,
            "mpp": info.mpp and list(info.mpp),
            "objective_power": info.objective_power,
            "zarr_version": self.options.zarr_version,
        }
