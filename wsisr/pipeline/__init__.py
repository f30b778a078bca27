"""One slide's run, resuming, discovery, batches and clusters."""
