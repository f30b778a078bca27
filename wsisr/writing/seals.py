"""A finished output records the digests of its own files, so that damage to them is found."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from wsisr.geometry import Region
from wsisr.slides.digests import digest_of
from wsisr.writing import action_log
from wsisr.writing.action_log import Header, Seal
from wsisr.writing.formats.base import OutputFormat
from wsisr.writing.output import Output
from wsisr.writing.workspace import sync


def seal(output: Output, image: Path, tiles: Path, log: Path, filled: Sequence[Region]) -> str:
    """Returns the image's digest. A store has it among its attributes, and any other image in its `log`."""
    digest, info = digest_of(output.format.files_of(image)), output.slide.info
    if not output.provenance:
        output.format.add_metadata(image, {"seal": digest})
        return digest
    sealed = Seal(digest, digest_of({"": tiles}))
    with log.open("wb") as file, tiles.open("rb") as lines:
        file.write(action_log.header(output.identified, info.size, info.source_chunk.width, sealed, filled))
        shutil.copyfileobj(lines, file)
    sync(log)
    return digest


def damaged_part(path: Path, format: OutputFormat, header: Header) -> Path | None:
    """The image or its log, if it is not as it was written. Of 0.1.0's, only what is missing can be found."""
    log = format.log_of(path)
    if header.seal:
        is_whole = digest_of(format.files_of(path)) == header.seal.image
        is_logged = digest_of({"": log}, skip=header.length) == header.seal.tiles
    else:
        is_whole, is_logged = format.is_complete(path), action_log.reaches_last_tile(log, header.size)
    return path if not (is_whole and format.is_described(path)) else None if is_logged else log


def is_sound_store(path: Path, format: OutputFormat) -> bool:
    sealed = (format.metadata(path) or {}).get("seal")
    is_whole = digest_of(format.files_of(path)) == sealed if sealed else format.is_complete(path)
    return is_whole and format.is_described(path)
