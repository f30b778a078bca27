"""The shipped weights and their recipes, installed as `wsisr.weights`."""
