"""What a training run reports, and what it keeps on disk so that it can go on after an interruption."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from wsisr.errors import ModelError


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    share: float = 0.0
    """Of the run, from 0 to 1."""
    gain: float | None = None
    """The latest validation gain over bicubic, in dB."""
    best: float | None = None
    best_step: int = 0
    linear: float = 0.0
    """The shipped linear filter's gain on the same cases."""
    gains: dict[str, float] = field(default_factory=dict)
    """The latest gain by scale and protocol."""


Groups = dict[str, dict[str, Tensor]]


def save_state(path: Path, identity: str, progress: Progress, groups: Groups) -> None:
    tensors = {
        f"{group}:{name}": tensor.detach().cpu().contiguous().clone()
        for group, named in groups.items()
        for name, tensor in named.items()
    }
    draft = path.with_suffix(".draft")
    draft.write_bytes(
        safetensors.torch.save(tensors, {"identity": identity, "at": json.dumps(asdict(progress))})
    )
    draft.replace(path)


def load_state(path: Path, identity: str) -> tuple[Progress, Groups]:
    advice = f"delete {path.parent} to start afresh, or choose another output"
    try:
        with path.open("rb") as file, safetensors.safe_open(f"/dev/fd/{file.fileno()}", "pt") as stored:
            metadata = stored.metadata()
        tensors = safetensors.torch.load(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise ModelError(f"the interrupted run's state is damaged; {advice}") from error
    if metadata["identity"] != identity:
        raise ModelError(f"an interrupted run with other data or settings is in the way; {advice}")
    groups: Groups = {}
    for key, tensor in tensors.items():
        group, name = key.split(":")
        groups.setdefault(group, {})[name] = tensor
    return Progress(**json.loads(metadata["at"])), groups
