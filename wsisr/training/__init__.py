"""Sampling and training loops."""
