"""With this folder on PYTHONPATH, every Python process has two simulated GPUs."""

import simulated_gpu

simulated_gpu.install()
