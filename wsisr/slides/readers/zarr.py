"""OME-Zarr 0.4 and 0.5, including the bioformats2raw layout and what wsisr itself writes."""

import base64
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from wsisr import omezarr
from wsisr.geometry import Region
from wsisr.records import Coding, Degradation, Pixels
from wsisr.slides import probes
from wsisr.slides.base import Identity, SlideInfo
from wsisr.slides.digests import Listing, digest_of
from wsisr.slides.failures import Refusal
from wsisr.slides.files import FileStamps, fingerprint
from wsisr.slides.levels import Level
from wsisr.slides.readers import checks, scans
from wsisr.slides.readers.grid import Grid, GridSlide
from wsisr.slides.readers.icc import rgb_profile
from wsisr.slides.readers.pixel_format import PixelFormat, check_type
from wsisr.slides.readers.zarr_array import ZarrArray

_AXIS_TYPES = {"channel": "C", "time": "T"}
_DEEPEST_IMAGE = 3
"""Plate, row, well, field."""


class _Image:
    def __init__(self, group: Path, attributes: dict[str, Any]) -> None:
        self.group, self._multiscale = group, attributes["multiscales"][0]
        self.name = str(self._multiscale.get("name") or "")
        listed = self._multiscale.get("axes", "tczyx")  # Before 0.4, axes were bare names or implied.
        self._axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in listed]
        self._letters = "".join(_AXIS_TYPES.get(a.get("type", ""), a["name"][0].upper()) for a in self._axes)
        self.paths = [group / dataset["path"] for dataset in self._multiscale["datasets"]]
        self.full = self.array(self.paths[0])
        self._channels = attributes.get("omero", {}).get("channels", [])

    def array(self, path: Path) -> ZarrArray:
        return ZarrArray(path, self._letters)

    def layout(self) -> tuple[checks.RgbOrder, int]:
        """The channels to read, and the number of focal planes. Refuses other stacks, and fluorescence."""
        lengths = {axis: length for axis, length in self.full.lengths.items() if axis not in "XY"}
        declared = [
            checks.Channel(c.get("label") or "", c.get("color", "").lstrip("#")) for c in self._channels
        ]
        order = checks.rgb_order(declared, self.full.dtype == "u1") if lengths.get("C") == 3 else None
        return order or checks.RgbOrder([0]), checks.focal_planes({**lengths, "C": 1} if order else lengths)

    @property
    def shape(self) -> scans.Shape:
        mpp, _ = checks.pixel_size(*map(self.claimed_pixel_size, "XY"))
        return scans.Shape(self.full.size, mpp, has_levels=len(self.paths) > 1)

    def claimed_pixel_size(self, letter: str) -> float | None:
        axis, length = self._letters.index(letter), 1.0
        for owner in (self._multiscale["datasets"][0], self._multiscale):
            for step in owner.get("coordinateTransformations") or ():
                length *= step["scale"][axis] if "scale" in step else 1
        return checks.micrometres(length, self._axes[axis].get("unit"))


class ZarrSlide(GridSlide):
    def __init__(self, path: Path, scan: int | None, plane: int) -> None:
        self.path = path
        own = omezarr.read_attributes(path) or {}
        if own.get("format", 1) > max(omezarr.FORMATS.values()):
            raise Refusal(f"written by a newer wsisr (format {own['format']}); upgrade wsisr to read it")
        images = list(_images(path.absolute(), _DEEPEST_IMAGE))
        if not images:
            raise Refusal("holds no OME-Zarr image: its multiscales metadata is missing")
        unnamed = scans.unmarked(images, lambda image: checks.is_side_picture(image.name), scan)
        index, chosen_so = scans.choose([image.shape for image in unnamed], scan)
        image, full = unnamed[index], unnamed[index].full
        (channels, self.assumes_rgb), self.planes = image.layout()
        full.check()
        check_type(full.dtype)
        bits = 1 if full.dtype.kind == "b" else 8 * full.dtype.itemsize
        if bits == 16:
            bits = probes.depth_of(
                probes.samples(full.size, full.source_chunk, partial(full.read, plane, channels))
            )
        pixel_format = PixelFormat("rgb" if len(channels) == 3 else "grey", bits)
        files = [omezarr.attributes_path(image.group), full.metadata, *full.sampled_files()]
        self.stamps = FileStamps(files)
        arrays = [full, *(image.array(level) for level in image.paths[1:] if omezarr.is_node(level))]
        decode = partial(_decoded, channels, pixel_format, plane, bool(own))
        self.use([Grid(path, Level(each.size, each.source_chunk), partial(decode, each)) for each in arrays])
        mpp, notices = checks.pixel_size(*map(image.claimed_pixel_size, "XY"))
        self.info = SlideInfo(
            format="OME-Zarr",
            size=full.size,
            fingerprint=fingerprint(files, index),
            source_chunk=full.source_chunk,
            mpp=mpp,
            icc=rgb_profile(base64.b64decode(own.get("icc") or "")),
            notices=notices + chosen_so + pixel_format.notices,
        )
        self._root, self._image, self._own_fingerprint = path.absolute(), image, self.info.fingerprint
        self._store = own if own.get("kind") == "store" else None
        if self._store:
            self.info = _as_its_source(self.info, own)

    def files(self) -> Listing:
        if self._store:
            return omezarr.array_files(self._root, omezarr.level_folders(self._root))
        group = self._image.group
        return omezarr.array_files(group, self._image.paths[:1]) | {"": omezarr.attributes_path(group)}

    def _identify(self) -> Identity:
        """A store stands for its source for as long as its chunks are those that wsisr wrote."""
        if not self._store:
            return super()._identify()
        if "seal" not in self._store:
            return Identity(self.info.fingerprint, None)
        if (digest := digest_of(self.files())) == self._store["seal"]:
            return Identity(self.info.fingerprint, self._store.get("digest"))
        return Identity(self._own_fingerprint, digest)


def _decoded(
    channels: list[int], pixel_format: PixelFormat, plane: int, own: bool, array: ZarrArray, chunk: Region
) -> Pixels:
    # wsisr writes every chunk, so one that is missing is damage and not background.
    if own and array.has_own_codecs and not array.file_at(chunk.x, chunk.y).is_file():
        raise Refusal("its chunk is missing")
    return pixel_format.to_rgb(array.read(plane, channels, chunk))


def _as_its_source(info: SlideInfo, store: dict[str, Any]) -> SlideInfo:
    if store["coding"] not in get_args(Coding):
        raise Refusal(f"its attributes name an unknown colour coding, {store['coding']!r}")
    x, y = store["offset"]
    return replace(
        info,
        fingerprint=str(store["fingerprint"]),
        degradation=Degradation(quality=float(store["quality"]), coding=store["coding"]),
        offset=(int(x), int(y)),
        plane=store.get("plane"),
        orientation=store.get("orientation"),
        objective_power=checks.objective_power(store.get("objective_power")),
    )


def _images(group: Path, depth: int) -> Iterator[_Image]:
    attributes = omezarr.group_attributes(group)
    if "multiscales" in attributes:
        yield _Image(group, attributes)
    elif depth:
        for child in sorted(group.iterdir(), key=lambda child: (len(child.name), child.name)):  # 2 before 10.
            if omezarr.is_node(child):
                yield from _images(child, depth - 1)
