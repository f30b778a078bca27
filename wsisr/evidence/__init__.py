"""Shows what was done to a finished output."""
