"""STAR-RL: a patch worker with ten filter actions, and its two managers."""
