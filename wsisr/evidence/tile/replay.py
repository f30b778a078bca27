"""One tile's STAR-RL actions: saved, loaded, and redone with the filters alone."""

import io
from dataclasses import dataclass, fields
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wsisr.errors import OutputError, naming
from wsisr.evidence.files import Target, encoded
from wsisr.geometry import Region
from wsisr.models.star_rl import actions
from wsisr.models.tensors import to_pixels
from wsisr.records import ACTIONS, STRENGTHS, Pixels

FORMAT = 1
KIND = "wsisr actions"


@dataclass(frozen=True)
class Episode:
    """All that makes a tile's pixels. The fields are the saved file's arrays: see docs/evidence.md."""

    start: NDArray[np.float32]
    tile: NDArray[np.int64]
    shown: NDArray[np.int64]
    nudge: NDArray[np.float64]
    places: NDArray[np.int64]
    turns: NDArray[np.int64]
    probabilities: NDArray[np.float64]
    actions: NDArray[np.uint8]
    strengths: NDArray[np.float32]

    @property
    def regions(self) -> list[Region]:
        """The patches, in their tile."""
        return [Region(*place) for place in self.places.tolist()]

    def play(self) -> tuple[Pixels, list[list[Pixels]]]:
        """The whole tile as it ends, and each patch before its first step and after every step."""
        image, states, regions = torch.tensor(self.start)[None], [], self.regions
        area = Region(0, 0, *self.tile[2:].tolist()).grown(actions.REACH)
        for _, turn in groupby(range(len(regions)), key=self.turns.__getitem__):
            before = image.clone()
            for index in turn:
                patch = before[..., *regions[index].grown(actions.REACH).within(area)].clone()
                states.append([_pixels(patch)])
                for chosen, strengths in zip(self.actions[index], self.strengths[index], strict=True):
                    multiple = actions.multiples(torch.tensor(strengths)[None], float(self.nudge))
                    taken = torch.tensor(chosen, dtype=torch.long)[None]
                    actions.apply(patch, actions.changes(actions.responses(patch), multiple, taken))
                    states[-1].append(_pixels(patch))
                image[..., *regions[index].within(area)] = _inside(patch)
        return _pixels(image), states

    def start_pixels(self) -> Pixels:
        return _pixels(torch.tensor(self.start)[None])

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez_compressed(file, allow_pickle=False, kind=KIND, format=FORMAT, **vars(self))
        return file.getvalue()

    @classmethod
    def load(cls, path: Path) -> Episode:
        with naming(path, OutputError):
            file = io.BytesIO(path.read_bytes())
        try:
            arrays = np.load(file, allow_pickle=False)
            if arrays["kind"] == KIND and arrays["format"] > FORMAT:
                raise OutputError(
                    f"{path}: format {arrays['format']} is newer than this wsisr reads; upgrade wsisr"
                )
            episode = cls(**{field.name: arrays[field.name] for field in fields(cls)})
            if episode._is_sound():
                return episode
        except OutputError:
            raise
        except Exception:  # It may be any file at all.
            pass
        raise OutputError(f"{path} is not a file of actions that wsisr saved, or is damaged")

    def _is_sound(self) -> bool:
        tile, (count, steps, height, width) = Region(*self.tile.tolist()), self.actions.shape
        whole = Region.of(tile.size)
        return bool(
            self.start.shape == (3, *whole.grown(actions.REACH).size[::-1])
            and self.strengths.shape == (count, steps, len(STRENGTHS))
            and (self.places.shape, self.turns.shape, self.nudge.shape) == ((count, 4), (count,), ())
            and self.start.dtype == self.strengths.dtype == np.float32
            and all(array.dtype.kind == "i" for array in (self.tile, self.shown, self.places, self.turns))
            and all(np.isfinite(array).all() for array in (self.start, self.strengths, self.nudge))
            and self.actions.dtype == np.uint8
            and (self.actions < len(ACTIONS)).all()
            and (shown := Region(*self.shown.tolist())).area
            and tile.contains(shown)
            and all(whole.contains(patch) and patch.size == (width, height) for patch in self.regions)
        )


def replay(file: str | Path, picture: str | Path | None = None, *, overwrite: bool = False) -> Pixels:
    """The output's pixels in one tile, from the actions that `explain` saved. No model is loaded."""
    target = Target(picture, (".png",), [file], overwrite) if picture else None
    episode = Episode.load(Path(file))
    pixels = episode.play()[0][Region(*episode.shown.tolist()).within(Region(*episode.tile.tolist()))]
    if target:
        target.write(encoded(pixels))
    return pixels


def _inside(image: Tensor) -> Tensor:
    return image[..., actions.REACH : -actions.REACH, actions.REACH : -actions.REACH]


def _pixels(image: Tensor) -> Pixels:
    return to_pixels(_inside(image))[0].numpy()
