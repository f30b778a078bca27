"""Super-resolution for whole-slide pathology images.

The names below are the Python API. Each is imported on first use, so `import wsisr` does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "WsisrError": "errors",
    "evaluate": "evaluation.scoring",
    "explain": "reports.explain",
    "load_model": "upscalers.model",
    "open_slide": "slides",
    "replay": "reports.replay",
    "report": "reports.report",
    "tile": "pipeline.batch",
    "train": "training.train",
    "upscale": "pipeline.run",
    "upscale_batch": "pipeline.batch",
}
__all__ = [
    "WsisrError",
    "evaluate",
    "explain",
    "load_model",
    "open_slide",
    "replay",
    "report",
    "tile",
    "train",
    "upscale",
    "upscale_batch",
]

if TYPE_CHECKING:
    from wsisr.errors import WsisrError
    from wsisr.evaluation.scoring import evaluate
    from wsisr.pipeline.batch import tile, upscale_batch
    from wsisr.pipeline.run import upscale
    from wsisr.reports.explain import explain
    from wsisr.reports.replay import replay
    from wsisr.reports.report import report
    from wsisr.slides import open_slide
    from wsisr.training.train import train
    from wsisr.upscalers.model import load_model


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wsisr' has no attribute {name!r}")
    return getattr(import_module(f"wsisr.{_HOMES[name]}"), name)
