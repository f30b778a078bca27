"""Finds models by name and reads what a checkpoint says of itself, without loading torch."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from wsisr.errors import ModelError
from wsisr.measuring.meter import Meter, meter_in
from wsisr.models.registry import ARCHITECTURES, SHIPPED, Architecture
from wsisr.models.settings import Settings
from wsisr.records import SCALES, SIGNATURE

FORMAT = 2
DEFAULT_BLUR = 0.25
"""What a model that takes no measures assumes."""

WEIGHTS = Path(str(files("wsisr.weights")))

Tensors = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Card:
    """A checkpoint's metadata."""

    architecture: str
    settings: Settings
    scales: tuple[int, ...] = SCALES
    blur: float = DEFAULT_BLUR
    mpp: tuple[float, ...] = ()
    """The least and greatest input pixel size in training, where the data condition."""
    real_pairs: bool = False
    """Whether it has learned one scanner's blur from real scans."""
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> Architecture:
        return ARCHITECTURES[self.architecture]

    def check_scale(self, scale: int, name: str) -> None:
        if scale not in self.scales:
            raise ModelError(
                f"{name} was trained for {', '.join(f'×{s}' for s in self.scales)}, not ×{scale}"
            )


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """A shipped model's name, else the architecture's: a file name could identify someone."""
    card: Card = field(compare=False)
    sha256: str
    tensors: Tensors = field(repr=False, compare=False)

    @cached_property
    def meter(self) -> Meter | None:
        return meter_in(self.tensors)


def read_checkpoint(model: str | Path) -> Checkpoint:
    """`model` is a shipped model's name or a checkpoint's path."""
    if (kind := ARCHITECTURES.get(str(model))) and not kind.has_weights:
        return Checkpoint(str(model), Card(str(model), kind.settings_type(), blur=0.0), _digest({}, {}), {})
    path = WEIGHTS / f"{model}.safetensors" if model in SHIPPED else Path(model)
    if not path.is_file():
        raise ModelError(f"{model}: no such model or checkpoint file; the models are {', '.join(SHIPPED)}")
    try:
        card, tensors = _parse(path)
    except ModelError as error:
        raise ModelError(f"{model}: {error}") from error
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, OSError) as error:
        raise ModelError(f"{model}: not a checkpoint, or a damaged one ({error})") from error
    name = str(model) if model in SHIPPED else f"custom {card.architecture}"
    return Checkpoint(name, card, hashlib.sha256(path.read_bytes()).hexdigest(), tensors)


def checkpoint_bytes(card: Card, tensors: Tensors) -> bytes:
    header = msgspec.to_builtins(card)
    header = {"format": FORMAT, "digest": _digest(header, tensors), **header}
    return safetensors.numpy.save(dict(tensors), {SIGNATURE: json.dumps(header)})


def _parse(path: Path) -> tuple[Card, Tensors]:
    with path.open("rb") as file, safetensors.safe_open(f"/dev/fd/{file.fileno()}", "numpy") as stored:
        # Opened by descriptor because safetensors takes only UTF-8 paths.
        text = (stored.metadata() or {}).get(SIGNATURE)
        if text is None:
            raise ModelError("a safetensors file, but not a wsisr checkpoint")
        header = dict(json.loads(text))
        if (version := header.pop("format")) > FORMAT:
            raise ModelError(f"checkpoint format {version} is newer than this wsisr reads; upgrade wsisr")
        tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    if header.pop("digest") != _digest(header, tensors):
        raise ModelError("the checkpoint is damaged: its contents do not match their checksum")
    if header["architecture"] not in ARCHITECTURES:
        raise ModelError(
            f"its architecture, {header['architecture']!r}, is not one of this wsisr's; upgrade wsisr"
        )
    unmeasured = {"measured": False} if version == 1 else {}
    header["settings"] = ARCHITECTURES[header["architecture"]].settings_type.parse(
        header["settings"] | unmeasured
    )
    header["scales"], header["mpp"] = tuple(header["scales"]), tuple(header["mpp"])
    return Card(**header), tensors


def _digest(header: Mapping[str, Any], tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].shape}{tensors[name].dtype}".encode())
        digest.update(np.ascontiguousarray(tensors[name]).data)
    return digest.hexdigest()
