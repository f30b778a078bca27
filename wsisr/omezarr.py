"""OME-Zarr's metadata: 0.4 on Zarr 2, 0.5 on Zarr 3. Discovery reads it, so that is done as plain JSON."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

from wsisr.geometry import Size
from wsisr.records import SIGNATURE, PixelSize

Version = Literal["0.4", "0.5"]
VERSIONS: tuple[Version, ...] = get_args(Version)

FORMATS: dict[Version, int] = {"0.4": 1, "0.5": 2}
"""The "format" in wsisr's own attributes. The second has shards."""
SHARD = 8
"""Chunks along each side of one."""

_CHANNELS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}
ZSTD_LEVEL = 1
METADATA = ("zarr.json", ".zgroup", ".zarray", ".zattrs")
_CHUNK_NAME = re.compile(r"(c\.)?[\d.]+")


def create_image(
    root: Path,
    levels: list[Size],
    chunk: int,
    mpp: PixelSize | None,
    version: Version,
    attributes: dict[str, Any],
) -> list[Any]:
    """Describes an RGB image whose levels each halve the last, and returns their Zarr arrays.

    A chunk is the zstd frame of a C-ordered uint8 array of (3, chunk, chunk), padded at the image's edge.
    Chunks that are there already stay.
    """
    import zarr

    for name in METADATA:
        for stale in (root / name, *root.glob(f"*/{name}")):
            stale.unlink(missing_ok=True)
    image = _image(len(levels), mpp)
    layout: dict[str, Any]
    if version == "0.4":
        image["multiscales"][0]["version"] = version
        layout = {"compressors": {"id": "zstd", "level": ZSTD_LEVEL}}
        layout["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
    else:
        image = {"ome": {"version": version, **image}}
        layout = {
            "compressors": {"name": "zstd", "configuration": {"level": ZSTD_LEVEL}},
            "dimension_names": list("cyx"),
            "shards": (3, SHARD * chunk, SHARD * chunk),
        }
    group = zarr.create_group(
        zarr.storage.LocalStore(root),
        zarr_format=2 if version == "0.4" else 3,
        attributes={**image, SIGNATURE: attributes},
    )
    layout |= {
        "chunks": (3, chunk, chunk),
        "dtype": "uint8",
        "fill_value": 255,
        "attributes": {SIGNATURE: "level"},
    }
    return [
        group.create_array(str(level), shape=(3, size.height, size.width), **layout)
        for level, size in enumerate(levels)
    ]


def read_attributes(root: Path) -> dict[str, Any] | None:
    """What wsisr recorded in an image, or None for anything that wsisr did not write."""
    try:
        attributes = group_attributes(root).get(SIGNATURE)
    except OSError, ValueError, AttributeError, TypeError:
        return None
    return attributes if isinstance(attributes, dict) else None


def has_own_level(root: Path) -> bool:
    """Whether wsisr wrote the first array. That is known even where the root's metadata is lost."""
    with suppress(OSError, ValueError, AttributeError, TypeError):
        return group_attributes(root / "0").get(SIGNATURE) == "level"
    return False


def is_described(root: Path) -> bool:
    """Whether the OME metadata of an image that wsisr wrote still names its levels and pixel size."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        found = group_attributes(root)
        (written,) = _image(len(level_folders(root)), found[SIGNATURE]["mpp"])["multiscales"]
        return all(found["multiscales"][0][key] == written[key] for key in ("axes", "datasets"))
    return False


def add_attributes(root: Path, more: dict[str, Any]) -> Path:
    """To wsisr's own. Returns the file that holds them."""
    import zarr

    zarr.open_group(zarr.storage.LocalStore(root)).attrs[SIGNATURE] = (read_attributes(root) or {}) | more
    return attributes_path(root)


def array_files(root: Path, arrays: Iterable[Path]) -> dict[str, Path]:
    """Their metadata and chunks, by the path below `root`. Whatever else lies there is no part of them."""
    return {
        (folder / name).relative_to(root).as_posix(): folder / name
        for array in arrays
        for folder, _, names in array.walk(follow_symlinks=True)
        for name in names
        if name in METADATA or _CHUNK_NAME.fullmatch(name)
    }


def level_folders(root: Path) -> list[Path]:
    """Of an image that wsisr wrote."""
    return [entry for entry in root.iterdir() if entry.name.isdecimal() and entry.is_dir()]


def is_node(folder: Path) -> bool:
    """Whether a folder is a Zarr group or array."""
    return any((folder / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def attributes_path(group: Path) -> Path:
    return group / "zarr.json" if (group / "zarr.json").is_file() else group / ".zattrs"


def group_attributes(group: Path) -> dict[str, Any]:
    """With the OME keys at the top, where 0.4 has them."""
    path = attributes_path(group)
    content = json.loads(path.read_bytes()) if path.is_file() else {}
    attributes = content.get("attributes", {}) if path.name == "zarr.json" else content
    return {**attributes, **attributes.get("ome", {})}


def _image(levels: int, mpp: PixelSize | None) -> dict[str, Any]:
    unit = {"unit": "micrometer"} if mpp else {}
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space", **unit} for name in "yx")]
    x, y = mpp or (1.0, 1.0)
    datasets = [
        {"path": str(i), "coordinateTransformations": [{"type": "scale", "scale": [1.0, y * 2**i, x * 2**i]}]}
        for i in range(levels)
    ]
    window = {"min": 0, "max": 255, "start": 0, "end": 255}
    channels = [
        {"label": label, "color": colour, "active": True, "window": window}
        for label, colour in _CHANNELS.items()
    ]
    return {
        "multiscales": [{"name": "image", "axes": axes, "datasets": datasets}],
        "omero": {"channels": channels, "rdefs": {"model": "color"}},
    }
