"""This end of the lines that driver/runner.py describes."""

import os
import sys

# Whatever else prints, gRPC's C code included, goes to the log.
_TO_DRIVER = os.fdopen(os.dup(1), "w", encoding="utf-8")
os.dup2(2, 1)


def tell(*fields: str) -> None:
    print(*fields, sep="\t", file=_TO_DRIVER, flush=True)


def listen() -> list[str]:
    """Empty once the driver has no more to say."""
    line = sys.stdin.readline()
    return line.rstrip("\n").split("\t") if line else []


def errand(*fields: str) -> list[str]:
    """Returns the lines of its output."""
    tell(*fields)
    _done, _addresses, *output = listen()
    return output
