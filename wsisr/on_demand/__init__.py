"""Reads an upscaled slide with no file in between: as an OpenSlide object, or as a dataset of patches."""
