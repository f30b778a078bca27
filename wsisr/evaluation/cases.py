"""An input with its true enlargement, and the methods that are scored on such cases."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import imagecodecs
import numpy as np
from PIL import Image

from wsisr.data.images import resized
from wsisr.data.samples import Sample
from wsisr.data.simulation.protocols import Protocol
from wsisr.geometry import Region, Size
from wsisr.measuring.sample import measure_image
from wsisr.models.settings import Effort
from wsisr.records import Degradation, Pixels
from wsisr.slides import SlideInfo
from wsisr.slides.pyramid import OUTPUT_CHUNK, chunks_of
from wsisr.upscaled.model import Model
from wsisr.writing.formats.registry import DEFAULT_FORMAT, format_named
from wsisr.writing.options import WriteOptions

BORDER = 8


@dataclass(frozen=True)
class Case:
    scans: tuple[Pixels, ...]
    """The input, then each intermediate resolution."""
    truth: Pixels
    degradation: Degradation
    """The true blur, and what the input's container says."""
    real: bool = False
    """Real scans have no known blur."""

    @property
    def scale(self) -> int:
        return len(self.truth) // len(self.scans[0])


Method = Callable[[Case], Pixels]


def cases_of(sample: Sample, scale: int, protocol: Protocol) -> list[Case]:
    factors = [factor for factor in (2, 4) if factor < scale]
    cases = [
        Case(
            tuple(ladder.images[f] for f in (1, *factors)),
            ladder.images[scale],
            ladder.degradation,
            real=True,
        )
        for ladder in sample.ladders
        if scale in ladder.images
    ]
    for image in sample.images:
        truth = image[: image.shape[0] // scale * scale, : image.shape[1] // scale * scale]
        low, degradation = protocol(truth, scale)
        cases.append(Case((low, *(resized(truth, factor / scale) for factor in factors)), truth, degradation))
    return cases


def inner(image: Pixels) -> Pixels:
    return image[BORDER:-BORDER, BORDER:-BORDER]


def interpolation(kernel: Image.Resampling, full: bool = False) -> Method:
    """Pillow's enlargement of the input, or with `full` of the scan at half the target resolution."""
    return lambda case: (
        resized(case.scans[-1], 2, kernel) if full else resized(case.scans[0], case.scale, kernel)
    )


def restoration(
    model: Model, effort: Effort, device: str, *, true_blur: bool = False, full: bool = False
) -> Method:
    """The path that `wsisr upscale` takes, before output compression; with `full`, the RCNN's full mode."""
    meter = model.meter

    def restore(case: Case) -> Pixels:
        known = case.degradation.blur if true_blur and not (case.real or model.card.real_pairs) else None
        if meter:
            degradation: Degradation = measure_image(case.scans[0], case.degradation, meter).told(known)
        else:
            degradation = replace(case.degradation, blur=model.card.blur if known is None else known)
        if full:
            return model.net.full_mode(case.scans, degradation)
        tiler = model.tiler(
            case.scale, degradation, patches=effort.patches, threshold=effort.threshold, device=device
        )
        return tiler.upscale(case.scans[0])[0]

    return restore


def as_written(method: Method) -> Method:
    """Through the compression that an output gets by default."""
    output, chunk = format_named(DEFAULT_FORMAT), Size(OUTPUT_CHUNK, OUTPUT_CHUNK)

    def written(case: Case) -> Pixels:
        pixels = np.array(method(case))
        bounds = Region(0, 0, pixels.shape[1], pixels.shape[0])
        storage = output.storage(
            SlideInfo("", bounds.size, "", chunk, degradation=case.degradation), WriteOptions()
        )
        for cell, data in zip(bounds.cells(chunk), output.encode(chunks_of(pixels), storage), strict=True):
            part = cell.clipped(bounds)
            pixels[part.within(bounds)] = imagecodecs.jpeg8_decode(data)[part.within(cell)]
        return pixels

    return written
