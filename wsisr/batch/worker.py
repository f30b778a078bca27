"""The child process that reads slides and runs the model. A decoder that crashes takes only this down."""

import gc
import os
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from wsisr.batch.jobs import Job
from wsisr.batch.quiet import quiet_libraries
from wsisr.batch.run import Runner
from wsisr.errors import DeviceError, UsageError, WsisrError
from wsisr.writing.results import Result


def main() -> None:
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Nothing that a library prints may mix with the replies.
    gc.set_threshold(100_000)  # Importing torch and logging patches make many objects, and few cycles.
    lock = threading.Lock()

    def reply(message: object) -> None:
        with lock:
            pickle.dump(message, replies)
            replies.flush()

    def attempt(job: Job, runner: Runner) -> None:
        started = time.monotonic()
        try:
            reply(runner.run(job, reply))
        except UsageError as error:
            reply(error)
        except (
            DeviceError
        ) as error:  # Every later slide would fail too. The supervisor starts another process.
            os.write(2, f"\n{error}".encode())
            os._exit(1)
        except BaseException as error:  # Whatever went wrong, the batch goes on.
            cause = (
                str(error)
                if isinstance(error, WsisrError)
                else f"{job.input}: unexpected {type(error).__name__}: {error}"
            )
            reply(Result(job.input, job.output, "failed", time.monotonic() - started, cause))

    with quiet_libraries(), suppress(EOFError):
        options, slot, overlap = pickle.load(requests)
        runner, slides = Runner(options, slot), ThreadPoolExecutor(overlap, "slide")
        while True:
            slides.submit(attempt, pickle.load(requests), runner)
    os._exit(0)  # The parent has gone, however that came about. The journal makes any moment safe to stop.


if __name__ == "__main__":
    main()
