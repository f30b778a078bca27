"""One interface over every reader."""
