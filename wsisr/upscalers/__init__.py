"""One interface over the models, and their checkpoints."""
