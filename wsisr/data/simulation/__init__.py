"""Makes pairs by degrading a fine image."""
