"""Pyramidal OME-TIFF."""
