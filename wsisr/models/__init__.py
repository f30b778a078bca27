"""The architectures, their networks and their checkpoints."""
