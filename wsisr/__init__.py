"""Super-resolution for whole-slide pathology images.

The names below are the Python API. Each is imported on first use, so `import wsisr` does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wsisr.version import __version__

_HOMES = {
    "UpscaledPatches": "on_demand.patches",
    "WsisrError": "errors",
    "evaluate": "evaluation.scoring",
    "explain": "evidence.tile.explain",
    "load_model": "upscaled.model",
    "measure": "upscaled.measure",
    "open_slide": "slides",
    "open_upscaled": "on_demand.adapter",
    "replay": "evidence.tile.replay",
    "report": "evidence.slide.report",
    "tile": "batch.api",
    "train": "training.train",
    "upscale": "batch.api",
    "upscale_batch": "batch.api",
}
__all__ = [
    "UpscaledPatches",
    "WsisrError",
    "__version__",
    "evaluate",
    "explain",
    "load_model",
    "measure",
    "open_slide",
    "open_upscaled",
    "replay",
    "report",
    "tile",
    "train",
    "upscale",
    "upscale_batch",
]

if TYPE_CHECKING:
    from wsisr.batch.api import tile, upscale, upscale_batch
    from wsisr.errors import WsisrError
    from wsisr.evaluation.scoring import evaluate
    from wsisr.evidence.slide.report import report
    from wsisr.evidence.tile.explain import explain
    from wsisr.evidence.tile.replay import replay
    from wsisr.on_demand.adapter import open_upscaled
    from wsisr.on_demand.patches import UpscaledPatches
    from wsisr.slides import open_slide
    from wsisr.training.train import train
    from wsisr.upscaled.measure import measure
    from wsisr.upscaled.model import load_model


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wsisr' has no attribute {name!r}")
    return getattr(import_module(f"wsisr.{_HOMES[name]}"), name)
