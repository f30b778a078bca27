"""Measures a scan from its pixels: noise, earlier compression, sharpening and softness. It needs no torch."""
