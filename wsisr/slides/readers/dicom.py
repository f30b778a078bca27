"""A DICOM series as a slide. OpenSlide reads the layouts and codings that `Frames` does not."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from wsisr.slides import kinds
from wsisr.slides.base import Slide, SlideInfo
from wsisr.slides.failures import Refusal
from wsisr.slides.files import FileStamps, fingerprint
from wsisr.slides.readers import checks
from wsisr.slides.readers.dicom_frames import Frames
from wsisr.slides.readers.dicom_series import Instance, read_folder, read_instance, scanned_with
from wsisr.slides.readers.grid import Grid, GridSlide
from wsisr.slides.readers.icc import rgb_profile


class DicomSlide(GridSlide):
    def __init__(self, path: Path, series: Sequence[Instance], stack: Sequence[Frames], plane: int) -> None:
        """`stack` has the instances of full resolution: one for each focal plane, or one for them all."""
        files = [each.path for each in series]
        self.path, self.stamps = path, FileStamps(files)
        self.planes = len(stack) * (depth := series[0].planes["Z"])
        self._frames = [full := stack[plane // depth]]
        _ = full.spans  # A file that is cut short is refused now.
        for reduced in series[1:] if len(stack) == 1 else ():
            with suppress(Exception):  # Reduced levels only make overviews quicker.
                if reduced.size != series[0].size and reduced.planes["Z"] == depth:
                    self._frames += [each for each in [Frames(reduced.path)] if each.is_regular]
        self.use([Grid(path, each.level, partial(each.decode, plane % depth)) for each in self._frames])
        mpp, notices = checks.pixel_size(*series[0].claimed_mpp)
        optics = (full.header.get("OpticalPathSequence") or [{}])[0]
        self.info = SlideInfo(
            format="DICOM",
            size=full.level.size,
            fingerprint=fingerprint(files),
            source_chunk=full.level.source_chunk,
            mpp=mpp,
            objective_power=checks.objective_power(optics.get("ObjectiveLensPower")),
            degradation=full.degradation,
            icc=rgb_profile(optics.get("ICCProfile")),
            notices=notices,
        )

    def close(self) -> None:
        super().close()
        for each in self._frames:
            each.file.close()


def open_dicom(path: Path, scan: int | None, plane: int) -> Slide:
    """From any file of a series, or from a folder, whose series are its scans."""
    found = _series_at(path)
    series = found[checks.choose_scan([each[0].size for each in found], scan)]
    full = series[0]
    if not full.whole_slide:
        raise Refusal("a DICOM image, but not of the whole-slide microscopy class")
    checks.focal_planes(full.planes)
    stack = _stack([Frames(each.path) for each in series if each.size == full.size])
    if all(each.is_regular for each in stack):
        return DicomSlide(path, series, stack, plane)
    from wsisr.slides.readers.vendor import VendorSlide

    checks.check_plane({"Z": full.planes["Z"] * len(stack)})
    if stack[0].is_mistagged:
        raise Refusal("its frames are sparse and name the wrong colour space; convert it to TILED_FULL")
    return VendorSlide(path, None, [each.path for each in series], stack[0].degradation)


def _series_at(path: Path) -> list[list[Instance]]:
    if not path.is_dir():
        if series := scanned_with(named := read_instance(path)):
            return [series]
        raise Refusal(f"a {named.aside}, with no scan of its series beside it")
    if not (found := list(read_folder(path).values())):
        raise Refusal("a folder, but not an OME-Zarr or DICOM slide")
    if others := [file.name for file in path.iterdir() if file.suffix.lower() in kinds.SCANNERS_ENDINGS]:
        raise Refusal(f"a folder of several slides, such as {min(others)}; name one of them")
    return found


def _stack(alike: Sequence[Frames]) -> list[Frames]:
    """One for each height of focus, from the lowest. Copies, and the parts of a concatenation, count once."""
    paths = {
        x.get("OpticalPathIdentifier") for each in alike for x in each.header.get("OpticalPathSequence", ())
    }
    checks.check_plane({"C": len(paths)})
    by_height = {_height(each): each for each in reversed(alike)}
    return [by_height[height] for height in sorted(by_height)]


def _height(frames: Frames) -> float:
    header = frames.header
    tag = "ZOffsetInSlideCoordinateSystem"
    groups = [
        *header.get("TotalPixelMatrixOriginSequence", ()),
        *header.get("SharedFunctionalGroupsSequence", ()),
    ]
    return sum(float(x.value or 0) for group in groups for x in group.iterall() if x.keyword == tag)
