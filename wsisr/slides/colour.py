"""Colour management."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageCms

from wsisr.errors import SlideError
from wsisr.records import Pixels


def to_srgb(icc: bytes) -> Callable[[Pixels], Pixels]:
    """A function from pixels in the profile's colour space to sRGB, which threads may share."""
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(icc)),
            ImageCms.createProfile("sRGB"),
            "RGB",
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # The cache of the last pixel is the only state a transform has.
        )
    except (OSError, ImageCms.PyCMSError) as error:
        raise SlideError(f"the slide's ICC profile cannot be applied: {error}") from error
    return lambda pixels: np.array(transform.apply(Image.fromarray(pixels)))
