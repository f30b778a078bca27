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
    r"(slide)?(label|lbl|macro|thumb|thumbnail|overview|preview|barcode)(image|img)?s?$", re.IGNORECASE
)
_COUNTER = re.compile(r"\d{1,4}")
"""A name that unrelated files in different folders share."""
_RUNS_ALONE = "it runs if it is named alone, with a file as the output"


class Look(Enum):
    """What a header shows of an image."""

    PICTURE = auto()
    """PNG, JPEG and the like."""
    SMALL_TIFF = auto()
    """Untiled, and so a photograph more often than a scan."""
    DOUBTFUL = auto()
    """A slide by its ending only: it is empty, damaged or was not opened."""
    SMALL_SCAN = auto()
    """In a form that scanners write, and not known to be larger than a label."""
    SCAN = auto()


_PHOTOGRAPHS = (Look.PICTURE, Look.SMALL_TIFF)


class Candidate(NamedTuple):
    path: Path
    context: Path
    """Its path below the inputs. The folders above those say nothing about it."""
    look: Look
    named: bool
    """Whether the user gave it, or else it was found in a folder."""

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent


def side_pictures(candidates: Sequence[Candidate]) -> dict[Path, str]:
    """Those to pass over, with the reason."""
    by_name = {each.path for each in candidates if _is_named_so(each)}
    slides = [each for each in candidates if each.look not in _PHOTOGRAPHS and each.path not in by_name]
    with_slides = {each.folder for each in slides if each.look is not Look.DOUBTFUL}
    beside: dict[Path, set[str]] = defaultdict(set)
    for each in slides:
        beside[each.folder] |= {stem_of(each.path), each.path.name.casefold()}
    anywhere = {name for names in beside.values() for name in names}
    reasons = {}
    for each in candidates:
        parts, stem = cuts(each.path), stem_of(each.path)
        if (each.path in by_name and (not each.named or len(by_name) < len(candidates))) or any(
            _has_word(rest) for start, rest in parts.items() if start in anywhere
        ):
            reasons[each.path] = "named as a label or overview is"
        elif each.look in _PHOTOGRAPHS and (
            parts.keys() & beside[each.folder] or (stem in anywhere and not _COUNTER.fullmatch(stem))
        ):
            reasons[each.path] = "a plain picture that is named after a slide, so perhaps its label"
        elif each.look is Look.PICTURE and not each.named and each.folder in with_slides:
            reasons[each.path] = "a plain picture beside slides, so perhaps a label"
    return {path: f"{reason}; {_RUNS_ALONE}" for path, reason in reasons.items()}


def stem_of(path: Path) -> str:
    return path.stem.casefold().removesuffix(".ome")


def cuts(path: Path) -> dict[str, str]:
    """The names of the slides that a file could be called after, each with the rest of its own name."""
    gaps = (gap.start() for gap in re.finditer(r"[\W_]", path.name))
    return {path.name[:gap].casefold(): path.name[gap:] for gap in gaps}


def _is_named_so(candidate: Candidate) -> bool:
    path = candidate.path
    if candidate.look is Look.SCAN:
        return False
    if path.suffix.lower() in SCANNERS_ENDINGS:  # `thumb_biopsy.svs` is a slide, and `a_thumb.svs` is not.
        return any(map(_SIDE_PICTURE.search, _WORDS.findall(path.stem)[-1:]))
    folders = _WORDS.findall(str(candidate.context.parent))
    return _has_word(path.name) or any(map(_SIDE_PICTURE.match, folders))


def _has_word(name: str) -> bool:
    """It may be run together with what comes before it, as in `TCGAlabel`."""
    return any(map(_SIDE_PICTURE.search, _WORDS.findall(name)))
