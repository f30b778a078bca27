"""Runs the tests of the GPU on a simulated one, in a process of their own since that cannot be taken out."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_the_tests_of_the_gpu_pass_on_a_simulated_one():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "test_gpu.py"]
    environment = os.environ | {"PYTHONPATH": str(HERE / "simulated")}
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
    assert done.returncode == 0, done.stdout
    assert int(done.stdout.rpartition(" passed")[0].split()[-1]) > 15
