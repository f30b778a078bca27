"""OME-Zarr metadata as plain JSON: 0.4 on Zarr 2, 0.5 on Zarr 3. Importing zarr would be slow."""

import json
from pathlib import Path
from typing import Any, Literal

from wsisr.geometry import Size
from wsisr.records import SIGNATURE, PixelSize

Version = Literal["0.4", "0.5"]

STORE_FORMAT = 1
"""The newest "format" of wsisr's own attributes that can be read."""

_CHANNELS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}
_ZSTD_LEVEL = 1


def write_metadata(
    root: Path,
    levels: list[Size],
    chunk: int,
    mpp: PixelSize | None,
    version: Version,
    attributes: dict[str, Any],
) -> None:
    """Describes an RGB image whose levels each halve the last, and makes the folders of the levels.

    A chunk is the zstd frame of a C-ordered uint8 array of (3, chunk, chunk), padded at the image's edge.
    """
    for level, size in enumerate(levels):
        name = ".zarray" if version == "0.4" else "zarr.json"
        _write(root / str(level) / name, _array(size, chunk, version))
    image = _image(len(levels), mpp)
    if version == "0.4":
        image["multiscales"][0]["version"] = version
        _write(root / ".zgroup", {"zarr_format": 2})
        _write(root / ".zattrs", {**image, SIGNATURE: attributes})
    else:
        content = {"ome": {"version": version, **image}, SIGNATURE: attributes}
        _write(root / "zarr.json", {"zarr_format": 3, "node_type": "group", "attributes": content})


def chunk_path(root: Path, level: int, column: int, row: int, version: Version) -> Path:
    """The writer of a chunk makes its folder."""
    return root / (f"{level}/0/{row}/{column}" if version == "0.4" else f"{level}/c/0/{row}/{column}")


def read_attributes(root: Path) -> dict[str, Any] | None:
    """What wsisr recorded in an image, or None for anything that wsisr did not write."""
    try:
        attributes = group_attributes(root).get(SIGNATURE)
    except (OSError, ValueError, AttributeError, TypeError):
        return None
    return attributes if isinstance(attributes, dict) else None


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


def _array(size: Size, chunk: int, version: Version) -> dict[str, Any]:
    common = {"shape": [3, size.height, size.width], "fill_value": 255}
    chunks = [3, chunk, chunk]
    if version == "0.4":
        return {
            "zarr_format": 2,
            **common,
            "chunks": chunks,
            "dtype": "|u1",
            "compressor": {"id": "zstd", "level": _ZSTD_LEVEL},
            "filters": None,
            "order": "C",
            "dimension_separator": "/",
        }
    return {
        "zarr_format": 3,
        "node_type": "array",
        **common,
        "data_type": "uint8",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "codecs": [
            {"name": "bytes"},
            {"name": "zstd", "configuration": {"level": _ZSTD_LEVEL, "checksum": False}},
        ],
        "dimension_names": ["c", "y", "x"],
    }


def _write(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2), encoding="utf-8")
