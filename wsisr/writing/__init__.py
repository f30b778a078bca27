"""Copies any slide to a file, resumably."""
