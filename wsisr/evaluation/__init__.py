"""Metrics, statistics and scoring."""
