"""Pairs of coarse and fine pixels, to learn from and to score on."""
