"""One interface over every reader."""

from wsisr.slides.base import Slide, SlideInfo
from wsisr.slides.opening import open_slide

__all__ = ["Slide", "SlideInfo", "open_slide"]
