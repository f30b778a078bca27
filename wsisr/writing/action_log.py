"""The action log: a header line, then one line of JSON for every tile."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from wsisr.errors import OutputError
from wsisr.geometry import Size
from wsisr.provenance import Provenance
from wsisr.records import ACTIONS, STRENGTHS, TileRecord, place_of

FORMAT = 1
KIND = "wsisr action log"
NAME = "actions.jsonl"
_LONGEST_HEADER = 1 << 16

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def header(provenance: Provenance, size: Size, tile: int) -> bytes:
    shape = {"size": size, "tile": tile, "actions": ACTIONS, "strengths": STRENGTHS}
    return (
        f"{_encode({'kind': KIND, 'format': FORMAT, **shape, 'provenance': asdict(provenance)})}\n".encode()
    )


def lines(records: Iterable[TileRecord]) -> bytes:
    return "".join(f"{_encode(record)}\n" for record in records).encode()


def read_header(log: Path) -> Provenance:
    try:
        with log.open("rb") as file:
            first = json.loads(file.readline(_LONGEST_HEADER))
        if first["kind"] == KIND and first["format"] > FORMAT:
            raise OutputError(
                f"{log}: log format {first['format']} is newer than this wsisr reads; upgrade wsisr"
            )
        return Provenance.parse(first["provenance"])
    except OSError as error:
        raise OutputError(f"{log}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise OutputError(f"{log} is not an action log of wsisr") from error


def read_lines(log: Path) -> Iterator[bytes]:
    """The tiles' lines, unparsed."""
    read_header(log)
    with log.open("rb") as file:
        next(file)
        yield from file


def parse_line(log: Path, line: bytes) -> TileRecord:
    try:
        record: TileRecord = json.loads(line)
        place_of(record), record["stop"]
    except (ValueError, KeyError, TypeError) as error:
        raise OutputError(f"{log} is damaged: one of its lines is not a tile's record") from error
    return record
