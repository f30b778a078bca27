"""Tells labels and macros, which can show who a patient is, from slides: by their names and neighbours."""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from wsisr.slides.kinds import SCANNERS_ENDINGS

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SIDE_PICTURE = re.compile(
    r"(slide)?(label|macro|thumb|thumbnail|overview|preview|barcode)(image|img)?s?", re.IGNORECASE
)
_RUNS_ALONE = "it runs if it is named alone"


class Look(Enum):
    """What a header shows of an image."""

    PICTURE = auto()
    """PNG, JPEG and the like."""
    SMALL_TIFF = auto()
    """Untiled, and so a photograph more often than a scan."""
    SMALL_SCAN = auto()
    """In a form that scanners write, and not known to be larger than a label."""
    SCAN = auto()


class Candidate(NamedTuple):
    path: Path
    context: Path
    """Its path below the inputs. The folders above those say nothing about it."""
    look: Look
    named: bool
    """Whether the user gave it, or else it was found in a folder."""


def side_pictures(candidates: Sequence[Candidate]) -> dict[Path, str]:
    """Those to pass over, with the reason."""
    by_name = {each.path for each in candidates if _is_named_so(each)}
    scans: dict[Path, set[str]] = defaultdict(set)
    for each in candidates:
        if each.look in (Look.SMALL_SCAN, Look.SCAN) and each.path not in by_name:
            scans[each.path.absolute().parent].add(
                each.path.name.casefold().rpartition(".")[0].removesuffix(".ome")
            )
    reasons = {}
    for each in candidates:
        beside = scans.get(each.path.absolute().parent, set())
        if each.path in by_name and (not each.named or len(by_name) < len(candidates)):
            reasons[each.path] = f"named as a label or overview is; {_RUNS_ALONE}"
        elif each.look is Look.PICTURE and beside and (not each.named or beside & _beginnings(each.path)):
            reasons[each.path] = f"a plain picture beside slides, so perhaps a label; {_RUNS_ALONE}"
    return reasons


def _is_named_so(candidate: Candidate) -> bool:
    if candidate.look is Look.SCAN:
        return False
    is_scanners = candidate.path.suffix.lower() in SCANNERS_ENDINGS
    text = candidate.path.name if is_scanners else str(candidate.context)
    return any(map(_SIDE_PICTURE.fullmatch, _WORDS.findall(text)))


def _beginnings(path: Path) -> set[str]:
    """The names of the slides that a picture could be called after."""
    name = path.name.casefold()
    return {name[: gap.start()] for gap in re.finditer(r"[\W_]", name)}
