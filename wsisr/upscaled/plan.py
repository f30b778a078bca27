"""Settles everything about an output from its slide, model and options, before any work."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from wsisr import omezarr
from wsisr.batch.jobs import Job
from wsisr.batch.options import Options
from wsisr.errors import ModelError, SlideError
from wsisr.geometry import Region
from wsisr.models.checkpoint import Checkpoint
from wsisr.models.settings import NetworkSettings
from wsisr.records import BEYOND_LIGHT, LIGHT_MPP, SCALES, PixelSize, Provenance
from wsisr.slides import Slide
from wsisr.writing.action_log import TIFF_ENDING
from wsisr.writing.formats.base import ImageSpec

TARGET_TOLERANCE = 0.1
SCANNER_TOLERANCE = 1.4
"""How far outside its training a model of real pairs goes unforced: about half a step of magnification."""


@dataclass(frozen=True)
class Plan:
    window: Region
    """The part of the slide that the output shows."""
    scale: int
    image: ImageSpec
    provenance: Provenance | None = None
    """None for a store, which has no model and no log."""
    notices: tuple[str, ...] = ()


def plan_store(slide: Slide, options: Options) -> Plan:
    info = slide.info
    metadata = {"kind": "store", "format": omezarr.STORE_FORMAT, "fingerprint": info.fingerprint}
    metadata |= {
        "quality": info.degradation.quality,
        "coding": info.degradation.coding,
        "offset": info.offset,
    }
    mpp = PixelSize(options.mpp, options.mpp) if options.mpp else info.mpp
    metadata |= {"mpp": mpp and list(mpp), "zarr_version": options.zarr_version}
    image = ImageSpec(info.size, mpp, info.icc, "zstd", None, f"zarr-{options.zarr_version}", metadata)
    return Plan(slide.bounds, 1, image, notices=info.notices)


def plan_output(slide: Slide, job: Job, checkpoint: Checkpoint) -> Plan:
    info, options, card = slide.info, job.options, checkpoint.card
    window = Region(*options.region) if options.region else slide.bounds
    if not slide.bounds.contains(window):
        raise SlideError(f"{slide.path}: the region {window} does not lie inside its {info.size} pixels")
    source_mpp = PixelSize(options.mpp, options.mpp) if options.mpp else info.mpp
    scale = _scale(slide, source_mpp, options)
    card.check_scale(scale, checkpoint.name)
    if card.real_pairs and card.mpp and source_mpp and not options.force:
        least, most = card.mpp
        if not least / SCANNER_TOLERANCE <= source_mpp.x <= most * SCANNER_TOLERANCE:
            raise ModelError(
                f"{slide.path} has pixels of {source_mpp}, but the model learned a scanner's blur at "
                f"{least:.3g} to {most:.3g} µm; --force runs it anyway"
            )
    mpp = PixelSize(source_mpp.x / scale, source_mpp.y / scale) if source_mpp else None
    notices = list(info.notices)
    if mpp and min(mpp) < LIGHT_MPP:
        notices.append(BEYOND_LIGHT)
    if options.srgb and not info.icc:
        notices.append("there is no ICC profile, so --srgb leaves the colours as they are")
    if card.real_pairs and options.blur is not None:
        notices.append("--blur is not used: the model learned its scanner's blur from real scans")
    layout, compression = f"zarr-{options.zarr_version}", "zstd"
    if TIFF_ENDING.search(job.output.name):
        layout, compression = "tiff-subifds" if options.subifds_only else "tiff", options.compression
        if compression == "auto":  # On full-chroma input, 4:2:0 would cancel the whole gain.
            compression = "jpeg" if info.degradation.coding == "subsampled" else "jpeg-rgb"
    elif options.compression.startswith("jpeg"):
        notices.append("OME-Zarr is written losslessly, so --compression is not used")
    provenance = Provenance(
        fingerprint=info.fingerprint,
        scan=options.scan,
        offset=info.offset,
        model=checkpoint.name,
        model_sha256=checkpoint.sha256,
        scale=scale,
        region=window,
        mpp=mpp,
        blur=card.blur if options.blur is None or card.real_pairs else options.blur,
        source_quality=info.degradation.quality,
        source_coding=info.degradation.coding,
        patches=options.patches if card.architecture == "star-rl" else None,
        threshold=options.threshold if isinstance(card.settings, NetworkSettings) else Options.threshold,
        precision=options.precision,
        srgb=options.srgb,
        fill_corrupt=options.fill_corrupt,
        compression=compression,
        quality=options.quality if compression.startswith("jpeg") else None,
        layout=layout,
    )
    icc = None if options.srgb else info.icc
    image = ImageSpec(
        window.scaled(scale).size, mpp, icc, compression, provenance.quality, layout, asdict(provenance)
    )
    return Plan(window, scale, image, provenance, tuple(notices))


def _scale(slide: Slide, mpp: PixelSize | None, options: Options) -> int:
    if options.target_mpp is None:
        return options.scale or SCALES[0]
    if mpp is None:
        raise SlideError(f"{slide.path} has no pixel size, which --target-mpp needs; give one with --mpp")
    mean = (mpp.x + mpp.y) / 2
    for scale in SCALES:
        if abs(mean / scale / options.target_mpp - 1) <= TARGET_TOLERANCE:
            return scale
    reach = ", ".join(f"{mean / scale:.4g}" for scale in SCALES)
    raise SlideError(
        f"{slide.path}: its {mpp} can become {reach} µm, none within 10% of {options.target_mpp:g}"
    )
