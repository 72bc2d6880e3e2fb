"""Waiting, and assertions that say what they saw."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from sdk import LOGGER

PATIENCE_SECONDS = 40


def equal(found: object, expected: object) -> None:
    assert found == expected, f"expected {expected!r:.300}, found {found!r:.300}"


def until(holds: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.02)


@contextmanager
def refused(code: int) -> Iterator[None]:
    """The SDK puts the code in its exception, or for a route only in its log."""
    log = BufferingHandler(capacity=1000)
    log.setLevel(logging.ERROR)
    LOGGER.addHandler(log)
    try:
        yield
    except Exception as failure:
        said = [str(failure), *(record.getMessage() for record in log.buffer)]
        assert any(f"{code}, " in it for it in said), f"expected the code {code} in {said}"
    else:
        raise AssertionError(f"expected the code {code}, but it worked")
    finally:
        LOGGER.removeHandler(log)
