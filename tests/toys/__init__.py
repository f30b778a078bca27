"""A toy architecture and a toy output format: each one module, and one line for its registry."""

ARCHITECTURE = 'Architecture("toys.architecture:ToySettings", "toys.architecture:Toy")'
FORMAT = "toys.format:ToyFormat"
