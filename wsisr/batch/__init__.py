"""From paths and options to results: one job or many, in a child process or on a cluster."""
