"""Times a whole process, and watches the memory of it and its children."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

WSISR = str(Path(sys.executable).with_name("wsisr"))


class Measurement(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def measure(*command):
    peak = 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=errors)
        family, polls = [process], 0
        while process.poll() is None:
            with suppress(psutil.Error):
                if polls % 100 == 50:
                    family = [process, *process.children(recursive=True)]
                if polls % 10 == 0:
                    peak = max(peak, sum(each.memory_info().rss for each in family))
            polls += 1
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        output.seek(0), errors.seek(0)
        if process.returncode:
            sys.stderr.write(errors.read())
            raise subprocess.CalledProcessError(process.returncode, command)
        return Measurement(seconds, peak / 1e6, output.read())
