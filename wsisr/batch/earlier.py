"""Finds the output that a source has in a folder already, under whatever name it had then."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wsisr.batch.naming import is_tagged
from wsisr.errors import OutputError, SlideError
from wsisr.provenance import Provenance
from wsisr.records import PARTIAL_SUFFIX
from wsisr.slides import Slide
from wsisr.writing.action_log import read_header
from wsisr.writing.formats.base import OutputFormat
from wsisr.writing.formats.registry import format_of
from wsisr.writing.journal import read_provenance


class _Claim(NamedTuple):
    output: Path
    digest: Callable[[], str | None]
    """Of its source. It is asked for only if the fingerprints agree, which spares a dry run the reading."""


class EarlierOutputs:
    """Each folder is looked through once. What this process sets out to write counts from then on."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[_Claim]]] = {}
        self._lock = threading.Lock()

    def output_for(self, scan: Slide, named: Path, folder: Path) -> Path:
        """`named` is where the scan's own name would put it."""
        if named.exists():
            return named
        with self._lock:
            if folder not in self._folders:
                self._folders[folder] = _claims(folder, format_of(named))
            claims = self._folders[folder][scan.info.fingerprint]
            earlier = claims.copy()
            claims.append(_Claim(named, lambda: scan.identity.digest))
        return next((claim.output for claim in earlier if _is_of(claim, scan)), named)


def _is_of(claim: _Claim, scan: Slide) -> bool:
    try:
        digest = claim.digest()
    except SlideError:  # That source fails by itself.
        return False
    if digest and scan.identity.digest:
        return digest == scan.identity.digest
    # Where 0.1.0 left only a fingerprint, which two slides can share, the name must agree too.
    return claim.output.name.startswith(f"{scan.path.name}.")


def _claims(folder: Path, format: OutputFormat) -> dict[str, list[_Claim]]:
    claims: dict[str, list[_Claim]] = defaultdict(list)
    for output, made in _outputs(folder, format):
        claims[made.fingerprint].append(_Claim(output, partial(getattr, made, "digest")))
    return claims


def _outputs(folder: Path, format: OutputFormat) -> Iterator[tuple[Path, Provenance]]:
    """Finished and unfinished ones, of those that wsisr named."""
    for parent, folders, files in folder.walk():
        for name in sorted((*folders, *files)):
            output = parent / name
            with suppress(OutputError, OSError, ValueError):
                if name.endswith(format.endings[0] + PARTIAL_SUFFIX):
                    made = read_provenance(output)
                    yield parent / name.removeprefix(".").removesuffix(PARTIAL_SUFFIX), made
                elif name.endswith(format.endings[0]) and is_tagged(format.stem_of(output)):
                    yield output, read_header(format.log_of(output)).provenance
        folders[:] = sorted(name for name in folders if not name.endswith((".zarr", PARTIAL_SUFFIX)))
