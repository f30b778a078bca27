"""A scan and a model, as a slide whose pixels are computed when they are asked for."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from wsisr.caching import Cache
from wsisr.geometry import Region, Size
from wsisr.measuring.sample import measure_slide
from wsisr.models.checkpoint import Checkpoint
from wsisr.provenance import Provenance
from wsisr.records import Degradation, Measures, Pixels, PixelSize, place_of
from wsisr.slides.base import Rendered, Slide
from wsisr.slides.levels import Level
from wsisr.slides.prepared import PreparedSlide
from wsisr.threads import model_threads
from wsisr.upscaled.options import PixelOptions
from wsisr.upscaled.plan import notices, plan

if TYPE_CHECKING:
    from wsisr.upscaled.model import Model
    from wsisr.upscaled.tiler import Enlarged, Tiler


class _Wanted(NamedTuple):
    checkpoint: Checkpoint
    scale: int
    degradation: Degradation
    patches: int | None
    threshold: float
    device: str
    slot: int
    precision: str


_tilers: Cache[_Wanted, Tiler] = Cache(16)
"""Models that are set up for a slide."""
_models: Cache[Checkpoint, Model] = Cache(4)


class UpscaledSlide(Slide):
    """The scan is measured, and torch imported, only with the first pixel, so skipping a slide is quick.

    Pixels are exactly repeatable when they are asked for in one of `model_threads`.
    """

    provenance: Provenance

    def __init__(self, scan: Slide, checkpoint: Checkpoint, options: PixelOptions, slot: int = 0) -> None:
        """Processes with different `slot`s take different GPUs."""
        self.reopen = partial(UpscaledSlide, scan, checkpoint, options, slot)
        self._source = PreparedSlide(
            scan, mpp=options.mpp, srgb=options.srgb, fill_corrupt=options.fill_corrupt
        )
        self.provenance = made = plan(self._source, checkpoint, options)
        self.path, self.stamps = scan.path, scan.stamps
        self.needs_brightfield = checkpoint.card.kind.has_weights
        self.scale, self.window = made.scale, Region(*made.region)
        self._scan, self._checkpoint, self._device, self._slot = scan, checkpoint, options.device, slot
        self._measured: Cache[None, Measures] = Cache(1)
        tile, power = checkpoint.card.settings.tile_output_px, scan.info.objective_power
        self.info = replace(
            self._source.info,
            format="upscaled",
            size=self.window.scaled(self.scale).size,
            source_chunk=Size(tile, tile),
            mpp=made.mpp and PixelSize(*made.mpp),
            objective_power=power and power * self.scale,
            notices=tuple(notices(scan, checkpoint.card, options, made)),
        )
        self.levels = [Level(self.info.size, self.info.source_chunk)]

    @property
    def source(self) -> PreparedSlide:
        return self._source

    @property
    def tiler(self) -> Tiler:
        made = self.measure()
        wanted = _Wanted(
            self._checkpoint,
            made.scale,
            made.degradation,
            made.patches,
            made.threshold,
            self._device,
            self._slot,
            made.precision,
        )
        return _tilers.get(wanted, _set_up)

    def measure(self, known: Measures | None = None) -> Provenance:
        """The provenance with the scan's measures, which are taken only once, and not at all if `known`."""
        meter = self._checkpoint.meter
        if meter and not self.provenance.measures:
            taken = known or self._measured.get(None, lambda _: measure_slide(self._scan, meter))
            told = taken.told(self.provenance.stated_blur)
            self.provenance = replace(self.provenance, measures=told, blur=told.blur)
        return self.provenance

    def load(self) -> None:
        upscaler = self.tiler.upscaler
        self.device = str(upscaler.setup.device)
        self.provenance = replace(
            self.provenance, device=upscaler.setup.device.type, arithmetic=upscaler.arithmetic
        )
        self.info = replace(self.info, notices=tuple(dict.fromkeys(self.info.notices + self.tiler.notices)))

    def tiles(self, region: Region) -> list[Region]:
        """The model's tiles that touch a region, row by row. Their grid is fixed in the source."""
        x, y = self.window.x * self.scale, self.window.y * self.scale
        return [cell.moved(-x, -y) for cell in region.moved(x, y).cells(self.info.source_chunk)]

    def context(self, region: Region) -> Region:
        return self.tiler.context(self.provenance.in_source(region))

    def enlarge(self, region: Region, context: Pixels | None = None) -> Enlarged:
        """The whole tiles that touch a region."""
        if context is None:
            context = self._source.read_mirrored(self.context(region))
        return self.tiler.enlarge(
            context, self.provenance.in_source(region), self.window, self._source.info.size
        )

    def render(self, region: Region, context: Pixels) -> Rendered:
        enlarged = self.enlarge(region, context)
        records, filled = enlarged.records(region), []
        for corrupt in self._source.filled_in(self.context(region)):
            shown = self.provenance.from_source(corrupt)
            for record in records:
                if shown.clipped(place_of(record)).area:
                    record["filled"] = True
            if shown.clipped(region).area:
                filled.append(corrupt)
        return Rendered(enlarged.pixels(region), records, filled)

    def close(self) -> None:
        self._source.close()

    def _read(self, region: Region, level: int) -> Pixels:
        return self.enlarge(region).pixels(region)


def _set_up(wanted: _Wanted) -> Tiler:
    def loaded() -> Tiler:
        from wsisr.upscaled.model import Model

        checkpoint, scale, degradation, patches, threshold, device, slot, precision = wanted
        return _models.get(checkpoint, Model.of).tiler(
            scale,
            degradation,
            patches=patches,
            threshold=threshold,
            device=device,
            precision=precision,
            slot=slot,
        )

    with model_threads(1) as thread:
        return thread.submit(loaded).result()
