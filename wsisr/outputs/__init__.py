"""Pyramid, codecs, OME-TIFF, OME-Zarr and the action log."""
