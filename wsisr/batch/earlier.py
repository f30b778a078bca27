"""Finds the output that a source has in a folder already, under whatever name it had then."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wsisr.batch.naming import is_tagged, names_from
from wsisr.errors import OutputError, SlideError
from wsisr.geometry import Region
from wsisr.provenance import Provenance
from wsisr.records import PARTIAL_SUFFIX
from wsisr.slides import Slide, open_slide
from wsisr.slides.tissue import is_tissue
from wsisr.writing import finished, journal
from wsisr.writing.action_log import header_of
from wsisr.writing.formats.base import OutputFormat
from wsisr.writing.formats.registry import format_of

_OVERVIEW = 64
_ALIKE = 6
"""Grey levels by which an output's overview may differ from its source's."""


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
        others: dict[Path, Provenance] = {}
        for free in names_from(named):
            if not free.exists():
                break
            made = _made(free)
            if not made or scan.identity.agrees(made.fingerprint, made.digest):
                return free  # Writing says what is wrong with it, if anything is.
            others[free] = made
        with self._lock:
            if folder not in self._folders:
                self._folders[folder] = _claims(folder, format_of(named))
            claims = self._folders[folder][scan.info.fingerprint]
            earlier = claims.copy()
            claims.append(_Claim(free, lambda: scan.identity.digest))
        own = next((claim.output for claim in earlier if _is_of(claim, scan)), None)
        # An edited source is given its stale output, and so fails.
        return own or next((output for output, made in others.items() if _shows(output, made, scan)), free)


def _made(output: Path) -> Provenance | None:
    """The log is quicker to read, but either may be damaged."""
    if header := header_of(finished.log_of(output)):
        return header.provenance
    with suppress(OutputError):
        return finished.read_provenance(output)
    return None


def _shows(output: Path, made: Provenance, scan: Slide) -> bool:
    """Whether another source's output is of this slide before an edit: most of its tissue is still there."""
    region = Region(*made.region)
    if made.fingerprint == scan.info.fingerprint:
        return True
    if not scan.bounds.contains(region):
        return False
    longest = min(_OVERVIEW, max(region.size))
    with suppress(SlideError), open_slide(output) as old:
        before, now = old.overview(longest), scan.overview(longest, region)
        alike = abs(before.astype(int) - now).max(2)[is_tissue(before)] <= _ALIKE
        return bool(2 * alike.sum() > alike.size)
    return True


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
            with suppress(OSError, ValueError):
                if name.endswith(format.endings[0] + PARTIAL_SUFFIX):
                    begun = journal.read_provenance(output)
                    yield parent / name.removeprefix(".").removesuffix(PARTIAL_SUFFIX), begun
                elif (
                    name.endswith(format.endings[0])
                    and is_tagged(format.stem_of(output))
                    and (made := _made(output))
                ):
                    yield output, made
        folders[:] = sorted(name for name in folders if not name.endswith((".zarr", PARTIAL_SUFFIX)))
