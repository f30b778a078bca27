"""A scan's measures in words, with what a model does about each."""

from bisect import bisect
from typing import NamedTuple

from wsisr.records import LOSSLESS, Degradation, Measures

WEAK_EVIDENCE = 0.44
"""Below this, a model has learned to stay nearer to bicubic."""


class Described(NamedTuple):
    name: str
    value: str
    response: str


def compression(loss: Degradation) -> str:
    coding = {"rgb": "RGB", "ycbcr": "full chroma", "subsampled": "subsampled chroma"}[loss.coding]
    lossless = loss.quality == LOSSLESS and loss.coding == "rgb"
    return "lossless" if lossless else f"like JPEG quality {loss.quality:g}, {coding}"


def described(measures: Measures) -> list[Described]:
    lossy, sharpened = measures.quality < LOSSLESS, measures.sharpening >= 0.2
    weak = measures.evidence < WEAK_EVIDENCE
    strength = _word(measures.sharpening, (0.2, 0.5, 1), "none or slight", "mild", "moderate", "strong")
    focus = _word(measures.softness, (1, 1.6, 2.5), "crisp", "ordinary", "soft", "very soft")
    return [
        _noise("noise", measures.noise),
        _noise("colour noise", measures.colour_noise),
        Described(
            "compression",
            compression(measures) if lossy else "none found",
            "Its blocks and ripples are smoothed, and less is sharpened." if lossy else "Nothing is needed.",
        ),
        Described(
            "sharpening",
            f"{strength}, like an unsharp mask of amount {measures.sharpening:.2f}",
            "Not allowed for, since the blur was given."
            if measures.blur_given
            else "It is taken off what the model would add."
            if sharpened
            else "Little or nothing is taken off.",
        ),
        Described(
            "softness",
            f"{focus}, σ {measures.softness:.2f} pixels",
            "It sets which frequencies still hold detail worth raising.",
        ),
        Described(
            "blur",
            f"σ {measures.blur:.2f} pixels, "
            + ("as given" if measures.blur_given else "that a finer scan would not have"),
            "It is undone, as far as noise and compression allow.",
        ),
        Described(
            "evidence",
            f"{'weak' if weak else 'enough'}, {measures.evidence:.0%} of the tissue for a full measurement",
            "The model stays nearer to bicubic."
            if weak and not measures.blur_given
            else "The measures are acted on in full.",
        ),
    ]


def _noise(name: str, sigma: float) -> Described:
    amount = _word(sigma, (0.5, 1.5, 3), "none or slight", "low", "moderate", "high")
    response = "It is smoothed, and less is sharpened." if sigma >= 0.5 else "Nothing is needed."
    return Described(name, f"{amount}, σ {sigma:.2f} grey levels", response)


def _word(value: float, limits: tuple[float, ...], *words: str) -> str:
    return words[bisect(limits, value)]
