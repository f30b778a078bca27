"""Zeiss CZI through czifile, for the files that OpenSlide refuses: JPEG XR, and any with a Z or T axis."""

from functools import partial
from pathlib import Path

import numpy as np
from czifile import CziFile, CziImage

from wsisr.caching import PerProcess
from wsisr.geometry import Region, Size
from wsisr.records import WAVELET_QUALITY, Degradation, Pixels
from wsisr.slides import probes
from wsisr.slides.base import SlideInfo
from wsisr.slides.files import FileStamps, fingerprint
from wsisr.slides.levels import Level
from wsisr.slides.readers import checks
from wsisr.slides.readers.grid import Grid, GridSlide
from wsisr.slides.readers.pixel_format import PixelFormat, check_type

_CHUNK = Size(2048, 2048)
"""Subblocks lie on no grid and are decoded whole, so a large chunk wastes less."""


class CziSlide(GridSlide):
    def __init__(self, path: Path, scan: int | None, plane: int) -> None:
        self.path, self.stamps = path, FileStamps([path])
        self._file = PerProcess(partial(_opened, path.absolute()))
        self._image = PerProcess(lambda: _plane(self._file.get().scenes(), plane))
        whole = self._file.get().scenes()
        size = Size(*whole.bbox[2:])
        checks.check_size(size)
        checks.choose_scan([size], scan)
        self.planes = checks.focal_planes({axis: n for axis, n in whole.sizes.items() if axis not in "YXS"})
        check_type(whole.dtype)
        pieces = probes.samples(size, Size(probes.SIDE, probes.SIDE), self._samples)
        bits = 8 if whole.dtype.itemsize == 1 else probes.depth_of(pieces)
        self._pixel_format = PixelFormat("rgb" if "S" in whole.sizes else "grey", bits)
        self.use([Grid(path, Level(size, _CHUNK), self._decoded)])
        mpp, notices = checks.pixel_size(*whole.mpp or (None, None))
        is_lossy = "JPEG" in whole.compression.name
        self.info = SlideInfo(
            format="Zeiss CZI",
            size=size,
            fingerprint=fingerprint([path]),
            source_chunk=_CHUNK,
            mpp=mpp,
            objective_power=checks.objective_power(whole.objective.get("NominalMagnification")),
            degradation=Degradation(quality=WAVELET_QUALITY, coding="ycbcr") if is_lossy else Degradation(),
            notices=notices + self._pixel_format.notices,
        )

    def close(self) -> None:
        super().close()
        self._file.get().close()

    def _decoded(self, chunk: Region) -> Pixels:
        return self._pixel_format.to_rgb(self._samples(chunk))

    def _samples(self, region: Region) -> np.ndarray:
        image = self._image.get()
        part = image(roi=region.moved(*image.bbox[:2]))
        return part.asarray(fillvalue=np.iinfo(image.dtype).max, maxworkers=1).reshape(*region.size[::-1], -1)


def _opened(path: Path) -> CziFile:
    file = CziFile(path)
    file.set_lock(True)
    return file


def _plane(image: CziImage, plane: int) -> CziImage:
    return image(Z=image.start[image.dims.index("Z")] + plane) if "Z" in image.dims else image
