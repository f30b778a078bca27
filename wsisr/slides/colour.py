"""Colour management."""

import io
from collections.abc import Callable

import pyvips
from PIL import ImageCms

from wsisr.errors import SlideError
from wsisr.records import Pixels
from wsisr.slides.vips import to_array, to_vips


def to_srgb(icc: bytes) -> Callable[[Pixels], Pixels]:
    """A function from pixels in the profile's colour space to sRGB, which threads may share."""
    try:  # libvips would take a profile that it cannot use for sRGB, and say nothing.
        ImageCms.buildTransform(io.BytesIO(icc), ImageCms.createProfile("sRGB"), "RGB", "RGB")
    except (OSError, ImageCms.PyCMSError) as error:
        raise SlideError(f"the slide's ICC profile cannot be applied: {error}") from error

    def converted(pixels: Pixels) -> Pixels:
        image = to_vips(pixels).copy(interpretation="srgb")
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", icc)
        return to_array(image.icc_transform("srgb", embedded=True, intent="perceptual"))

    return converted
