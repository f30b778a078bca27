"""Quiet for the processes that are wsisr's own. A program that imports wsisr keeps its logs and warnings."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Keeps libraries' complaints about odd files off standard error; those that matter become errors."""
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
