"""Settles everything about an upscaled slide from its source, model and options, before any work."""

from collections.abc import Iterator

from wsisr.errors import ModelError, SlideError
from wsisr.geometry import Region
from wsisr.models.checkpoint import Card, Checkpoint
from wsisr.provenance import Provenance
from wsisr.records import BEYOND_LIGHT, LIGHT_MPP, SCALES, PixelSize
from wsisr.slides import Slide
from wsisr.upscaled.options import PixelOptions

TARGET_TOLERANCE = 0.1
SCANNER_TOLERANCE = 1.4
"""How far outside its training a model of real pairs goes unforced: about half a step of magnification."""


def plan(source: Slide, checkpoint: Checkpoint, options: PixelOptions) -> Provenance:
    info, card = source.info, checkpoint.card
    window = Region(*options.region) if options.region else source.bounds
    if not source.bounds.contains(window):
        raise SlideError(f"{source.path}: the region {window} does not lie inside its {info.size} pixels")
    scale = _scale(source, options)
    card.check_scale(scale, checkpoint.name)
    if card.real_pairs and card.mpp and info.mpp and not options.force:
        least, most = card.mpp
        if not least / SCANNER_TOLERANCE <= info.mpp.x <= most * SCANNER_TOLERANCE:
            raise ModelError(
                f"{source.path} has pixels of {info.mpp}, but the model learned a scanner's blur at "
                f"{least:.3g} to {most:.3g} µm; --force runs it anyway"
            )
    own_blur = None if checkpoint.meter else card.blur
    return Provenance(
        fingerprint=info.fingerprint,
        scan=options.scan,
        offset=info.offset,
        plane=info.plane,
        orientation=info.orientation,
        model=checkpoint.name,
        model_sha256=checkpoint.sha256,
        scale=scale,
        region=window,
        mpp=PixelSize(info.mpp.x / scale, info.mpp.y / scale) if info.mpp else None,
        blur=own_blur if options.blur is None or card.real_pairs else options.blur,
        source_quality=info.degradation.quality,
        source_coding=info.degradation.coding,
        patches=options.patches if card.kind.has_actions else None,
        threshold=options.threshold if card.kind.has_tpm else PixelOptions.threshold,
        precision=options.precision,
        srgb=options.srgb,
        fill_corrupt=options.fill_corrupt,
    )


def notices(scan: Slide, card: Card, options: PixelOptions, planned: Provenance) -> Iterator[str]:
    yield from scan.info.notices
    if planned.mpp and min(planned.mpp) < LIGHT_MPP:
        yield BEYOND_LIGHT
    if options.srgb and not scan.info.icc:
        yield "there is no ICC profile, so --srgb leaves the colours as they are"
    if card.real_pairs and options.blur is not None:
        yield "--blur is not used: the model learned its scanner's blur from real scans"


def _scale(source: Slide, options: PixelOptions) -> int:
    if options.target_mpp is None:
        return options.scale or SCALES[0]
    if (mpp := source.info.mpp) is None:
        raise SlideError(f"{source.path} has no pixel size, which --target-mpp needs; give one with --mpp")
    mean = (mpp.x + mpp.y) / 2
    for scale in SCALES:
        if abs(mean / scale / options.target_mpp - 1) <= TARGET_TOLERANCE:
            return scale
    reach = ", ".join(f"{mean / scale:.4g}" for scale in SCALES)
    raise SlideError(
        f"{source.path}: its {mpp} can become {reach} µm, none within 10% of {options.target_mpp:g}"
    )
