"""Names outputs."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from wsisr.errors import UsageError
from wsisr.options import local_path
from wsisr.writing.formats.registry import DEFAULT_FORMAT, STORE_FORMAT, all_formats, format_named, format_of

_OTHER_IMAGE = re.compile(
    r"(\.ome)?\.(tiff?|btf|tf[28]|zarr|png|jpe?g|jp2|jxl|webp|bmp|gif|svs|ndpi|mrxs|scn|dcm|czi|dzi)$",
    re.IGNORECASE,
)
_LONGEST_STEM = 200
_TAG = r"(?<=\.)[\da-f]{8}(?=(\.scan\d+)?(\.plane\d+)?$)"


def is_single_output(output: Path) -> bool:
    """Whether `output` names one image rather than a folder."""
    if format_of(output).ending_of(output):
        return True
    if (ending := _OTHER_IMAGE.search(output.name)) is not None:
        right = format_named(STORE_FORMAT if ending[2].lower() == "zarr" else DEFAULT_FORMAT).endings[0]
        titles = " or ".join(each.title for each in all_formats())
        raise UsageError(
            f"wsisr writes {titles}, not {ending[0]}; try {output.name[: ending.start()]}{right}"
        )
    return False


def check_single_output(output: Path) -> Path:
    if not is_single_output(output):
        *others, last = (ending for each in all_formats() for ending in each.endings)
        raise UsageError(f"{output} must end in {', '.join(others)} or {last}")
    return output


def check_store(store: Path) -> Path:
    wanted, other = format_named(STORE_FORMAT), _OTHER_IMAGE.search(store.name)
    ending = other[0] if other else format_of(store).ending_of(store)
    if ending and not ending.lower().endswith(".zarr"):
        better = store.name[: -len(ending)] + wanted.endings[0]
        raise UsageError(f"a store is {wanted.title}, not {ending}; try {better}")
    return store


def as_paths(inputs: str | Path | Iterable[str | Path]) -> list[Path]:
    """A lone string is one path, not one for each of its letters."""
    return [local_path(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


def name_in_folder(source: Path, relative: Path, scan: int | None, plane: int | None) -> Path:
    """Without its ending. The tag, made from the source's whole path, keeps `A/1.svs` and `B/1.svs` apart."""
    tag = _tag(source.absolute().parent.resolve() / source.name)
    stem = relative.name or source.resolve().name
    while len(os.fsencode(stem)) > _LONGEST_STEM:
        stem = stem[:-1]
    return relative.parent / (
        f"{stem}.{tag}" + (f".scan{scan}" if scan else "") + (f".plane{plane}" if plane else "")
    )


def is_tagged(stem: str) -> bool:
    """Whether `name_in_folder` could have made it."""
    return bool(re.search(_TAG, stem))


def names_from(named: Path) -> Iterator[Path]:
    """Without end: for the outputs of the slides that lie at one path, one after another."""
    while True:
        yield named
        stem = format_of(named).stem_of(named)
        named = named.with_name(re.sub(_TAG, _tag(stem), stem) + named.name.removeprefix(stem))


def _tag(name: str | Path) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:8]


def in_shard(relative: Path, index: int, count: int) -> bool:
    """Depends on the slide's name alone, so shards stay as they are while a folder grows."""
    return int.from_bytes(hashlib.sha256(os.fsencode(relative)).digest()[:8]) % count == index % count
