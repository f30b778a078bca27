"""Names outputs."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from wsisr.errors import UsageError

_SINGLE = re.compile(r"\.ome\.(tiff?|zarr)$", re.IGNORECASE)
_OTHER_IMAGE = re.compile(
    r"(\.ome)?\.(tiff?|btf|tf[28]|zarr|png|jpe?g|jp2|jxl|webp|bmp|gif|svs|ndpi|mrxs|scn|dcm|czi|dzi)$",
    re.IGNORECASE,
)
_LONGEST_STEM = 200


def is_single_output(output: Path) -> bool:
    """Whether `output` names one image rather than a folder."""
    if _SINGLE.search(output.name):
        return True
    if (ending := _OTHER_IMAGE.search(output.name)) is not None:
        right = ".ome.zarr" if ending[2].lower() == "zarr" else ".ome.tiff"
        raise UsageError(
            f"wsisr writes OME-TIFF or OME-Zarr, not {ending[0]}; try {output.name[: ending.start()]}{right}"
        )
    return False


def check_single_output(output: Path) -> Path:
    if not is_single_output(output):
        raise UsageError(f"{output} must end in .ome.tiff, .ome.tif or .ome.zarr")
    return output


def check_store(store: Path) -> Path:
    if (ending := _OTHER_IMAGE.search(store.name)) and ending[2].lower() != "zarr":
        raise UsageError(f"a store is OME-Zarr, not {ending[0]}; try {store.name[: ending.start()]}.ome.zarr")
    return store


def as_paths(inputs: str | Path | Iterable[str | Path]) -> list[Path]:
    """A lone string is one path, not one for each of its letters."""
    return [Path(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


def name_in_folder(source: Path, relative: Path, scan: int | None) -> Path:
    """Without its ending. The tag, made from the source's whole path, keeps `A/1.svs` and `B/1.svs` apart."""
    tag = hashlib.sha256(os.fsencode(source.absolute().parent.resolve() / source.name)).hexdigest()[:8]
    stem = relative.name or source.resolve().name
    while len(os.fsencode(stem)) > _LONGEST_STEM:
        stem = stem[:-1]
    return relative.parent / (f"{stem}.{tag}" + (f".scan{scan}" if scan else ""))


def in_shard(relative: Path, index: int, count: int) -> bool:
    """Depends on the slide's name alone, so shards stay as they are while a folder grows."""
    return int.from_bytes(hashlib.sha256(os.fsencode(relative)).digest()[:8]) % count == index % count
