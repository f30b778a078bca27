"""The child process that reads slides and runs the model. A decoder that crashes takes only this down."""

from __future__ import annotations

import gc
import os
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from wsisr.batch.engine import Engine
from wsisr.batch.jobs import Job, Result
from wsisr.batch.run import run
from wsisr.errors import UsageError, WsisrError


def main() -> None:
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Nothing that a library prints may mix with the replies.
    gc.set_threshold(100_000)  # Importing torch and logging patches make many objects, and few cycles.
    lock = threading.Lock()

    def reply(message: object) -> None:
        with lock:
            pickle.dump(message, replies)
            replies.flush()

    def attempt(job: Job, engine: Engine) -> None:
        started = time.monotonic()
        try:
            reply(run(job, engine, reply))
        except UsageError as error:
            reply(error)
        except BaseException as error:  # Whatever went wrong, the batch goes on.
            cause = (
                str(error)
                if isinstance(error, WsisrError)
                else f"{job.input}: unexpected {type(error).__name__}: {error}"
            )
            reply(Result(job.input, job.output, "failed", time.monotonic() - started, cause))

    try:
        options, slot, overlap = pickle.load(requests)
        engine, slides = Engine(options, slot), ThreadPoolExecutor(overlap, "slide")
        while True:
            slides.submit(attempt, pickle.load(requests), engine)
    except (
        EOFError
    ):  # The parent has gone, however that came about. The journal makes any moment safe to stop.
        os._exit(0)


if __name__ == "__main__":
    main()
