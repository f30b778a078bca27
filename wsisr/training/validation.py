"""Scores a model during training, on slides or cores that it does not learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from PIL import Image

from wsisr.data.corpus import VALIDATION_CROPS, VALIDATION_SIDE
from wsisr.data.samples import Sample
from wsisr.data.simulation.protocols import STANDARD
from wsisr.errors import DataError
from wsisr.evaluation.cases import Case, Method, cases_of, inner, interpolation, restoration
from wsisr.evaluation.metrics import psnr
from wsisr.models.settings import Effort
from wsisr.upscaled.model import Model


class Validation:
    def __init__(self, samples: Sequence[Sample], shares: Mapping[int, float], device: str) -> None:
        """`shares` weighs the scales."""
        each = max(1, VALIDATION_CROPS // len(samples))
        samples = [
            replace(sample, images=[x[:VALIDATION_SIDE, :VALIDATION_SIDE] for x in sample.images[:each]])
            for sample in samples[:VALIDATION_CROPS]
        ]
        protocols = STANDARD if samples[0].images else {"scans": STANDARD["bicubic"]}
        self.cases: dict[tuple[int, str], list[Case]] = {}
        for scale in shares:
            # The larger scales cost more and count less, so their protocols share the images out.
            step = min(scale // 2, len(samples), len(protocols))
            for index, (name, protocol) in enumerate(protocols.items()):
                some = samples[index % step :: step]
                if cases := [case for sample in some for case in cases_of(sample, scale, protocol)[:each]]:
                    self.cases[scale, name] = cases
        if not self.cases:
            raise DataError("the validation scans have no pair of resolutions at the scales being trained")
        self.device = device
        self.weights = [shares[scale] for scale, _ in self.cases]
        self.bicubic = self._psnr(interpolation(Image.Resampling.BICUBIC))

    def gains(self, model: Model, threshold: float = Effort.threshold) -> dict[str, float]:
        """In dB over bicubic, by scale and protocol, knowing only what `upscale` would know."""
        method = restoration(model, Effort(threshold=threshold), self.device)
        return {name: value - self.bicubic[name] for name, value in self._psnr(method).items()}

    def overall(self, gains: Mapping[str, float]) -> float:
        return fmean(gains.values(), self.weights) if gains else 0.0

    def _psnr(self, method: Method) -> dict[str, float]:
        return {
            f"×{scale} {name}": fmean(psnr(inner(case.truth), inner(method(case))) for case in cases)
            for (scale, name), cases in self.cases.items()
        }
