"""The action log: a header line, then one line of JSON for every tile."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import msgspec

from wsisr.errors import OutputError
from wsisr.geometry import Region, Size
from wsisr.provenance import Provenance
from wsisr.records import ACTIONS, STRENGTHS, TileRecord, place_of

FORMAT = 1
KIND = "wsisr action log"
NAME = "actions.jsonl"
_LONGEST_HEADER = 1 << 24
_LONGEST_TILE = 1 << 18

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Seal(msgspec.Struct):
    """The digests of an image's files, and of the lines after the header."""

    image: str
    tiles: str


class Header(msgspec.Struct):
    size: Size
    provenance: Provenance
    seal: Seal | None = None
    filled: tuple[Region, ...] = ()
    length: int = 0
    """In bytes."""


def header(provenance: Provenance, size: Size, tile: int, seal: Seal, filled: Sequence[Region]) -> bytes:
    shape = {"size": size, "tile": tile, "actions": ACTIONS, "strengths": STRENGTHS}
    made = {"provenance": asdict(provenance), "seal": msgspec.to_builtins(seal), "filled": filled}
    return f"{_encode({'kind': KIND, 'format': FORMAT, **shape, **made})}\n".encode()


def lines(records: Iterable[TileRecord]) -> bytes:
    return msgspec.json.Encoder().encode_lines(records)


def read_header(log: Path) -> Header:
    try:
        with log.open("rb") as file:
            first = json.loads(line := file.readline(_LONGEST_HEADER))
        if first["kind"] == KIND and first["format"] > FORMAT:
            raise OutputError(
                f"{log}: log format {first['format']} is newer than this wsisr reads; upgrade wsisr"
            )
        return msgspec.convert(first | {"length": len(line)}, Header)
    except OSError as error:
        raise OutputError(f"{log}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise OutputError(f"{log} is damaged, or is not an action log of wsisr") from error


def header_of(log: Path) -> Header | None:
    """None for anything but a log that can be read."""
    with suppress(OutputError):
        return read_header(log)
    return None


def read_lines(log: Path) -> Iterator[bytes]:
    """The tiles' lines, unparsed."""
    read_header(log)
    with log.open("rb") as file:
        next(file)
        yield from file


def reaches_last_tile(log: Path, size: Size) -> bool:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LONGEST_TILE))
        last = file.readlines()[-1]
    with suppress(OutputError):
        place = place_of(parse_line(log, last))
        return (place.right, place.bottom) == size
    return False


def parse_line(log: Path, line: bytes) -> TileRecord:
    try:
        record: TileRecord = json.loads(line)
        place_of(record), record["stop"]
    except (ValueError, KeyError, TypeError) as error:
        raise OutputError(f"{log} is damaged: one of its lines is not a tile's record") from error
    return record
