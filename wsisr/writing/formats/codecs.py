"""Encodes one tile. The TIFF kinds are the three that every reader shows in the right colours."""

from __future__ import annotations

import imagecodecs
import numpy as np

from wsisr.records import Pixels


def encode(tile: Pixels, compression: str, quality: int | None) -> bytes:
    if compression == "jpeg":
        return bytes(imagecodecs.jpeg8_encode(tile, quality, outcolorspace="YCbCr", subsampling="420"))
    if compression == "jpeg-rgb":
        return bytes(imagecodecs.jpeg8_encode(tile, quality, outcolorspace="RGB", subsampling="444"))
    if compression == "deflate":
        differences = np.empty(tile.shape, np.uint8)
        differences[:, 0] = tile[:, 0]
        np.subtract(tile[:, 1:], tile[:, :-1], out=differences[:, 1:])
        return bytes(imagecodecs.deflate_encode(differences.tobytes(), level=1))
    planes = np.stack([tile[..., channel] for channel in range(3)])
    return bytes(imagecodecs.zstd_encode(planes.tobytes(), level=1))
