"""Feeds jobs to a worker process, and starts another if it dies."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from wsisr.batch.jobs import Job, JobOptions
from wsisr.errors import WsisrError
from wsisr.writing.results import Advance, OnProgress, Result

OVERLAP = 3
"""Slides under way at once, so that the threads stay busy while one opens or finishes."""
STALL_SECONDS = 1800.0

_ENVIRONMENT = {
    # glibc would hand each large tensor back to the kernel, and fault it in again page by page.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_TOP_PAD_": str(32 << 20),
    "OPENBLAS_NUM_THREADS": "1",
}


class Worker:
    def __init__(self, options: JobOptions, slot: int) -> None:
        self._noise = tempfile.TemporaryFile()  # noqa: SIM115
        command = [sys.executable, "-P", "-m", "wsisr.batch.worker"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self._noise, env=_ENVIRONMENT | os.environ
        )
        self._replies: SimpleQueue[Advance | Result | WsisrError | None] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        self.send((options, slot, OVERLAP))

    def send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `receive` reports its death.
            os.write(self._process.stdin.fileno(), pickle.dumps(message))

    def receive(self) -> Advance | Result | str:
        """A string says why the worker is no more."""
        try:
            reply = self._replies.get(timeout=STALL_SECONDS)
        except Empty:
            return f"made no progress for {STALL_SECONDS / 60:g} minutes"
        if isinstance(reply, WsisrError):
            raise reply
        if reply is not None:
            return reply
        if (status := self._process.wait()) < 0:
            return f"crashed ({signal.strsignal(-status)})"
        self._noise.seek(0)
        return f"stopped: {self._noise.read().decode(errors='replace').strip().rpartition(chr(10))[2]}"

    def close(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        self._process.stdin.close()
        self._noise.close()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._replies.put(pickle.load(replies))
        self._replies.put(None)


class Supervisor:
    def __init__(self, options: JobOptions, slot: int = 0) -> None:
        """The worker starts at once, to be ready by the time the jobs are."""
        self.options, self._slot = options, slot
        self._worker = Worker(options, slot)

    def run(self, jobs: Iterable[Job], watch: OnProgress) -> Iterator[Result]:
        """Results come as slides finish. After a crash, those that were under way are tried one by one."""
        waiting, suspects = deque(jobs), deque[Job]()
        running: dict[Path, tuple[Job, float]] = {}
        alone = False
        while waiting or suspects or running:
            if not running:
                alone = bool(suspects)
            source = suspects if alone else waiting
            while source and len(running) < (1 if alone else OVERLAP):
                running[source[0].input] = source[0], time.monotonic()
                self._worker.send(source.popleft())
            reply = self._worker.receive()
            if isinstance(reply, Advance):
                watch(reply)
            elif isinstance(reply, Result):
                del running[reply.input]
                yield reply
            else:
                self._worker.close()
                self._worker = Worker(self.options, self._slot)
                for job, started in running.values():
                    if len(running) > 1:
                        suspects.append(job)
                    else:
                        error = f"{job.input}: the process that was working on it {reply}"
                        yield Result(job.input, job.output, "failed", time.monotonic() - started, error)
                running.clear()

    def close(self) -> None:
        self._worker.close()
