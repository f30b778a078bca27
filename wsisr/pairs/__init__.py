"""Degradations and registration, which make low and high resolution pairs."""
