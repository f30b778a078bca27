"""Explanations and HTML reports."""
