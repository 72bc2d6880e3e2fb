"""Free ports on loopback."""

import random
import socket
from collections.abc import Sequence
from itertools import cycle, islice

from harness.project import HarnessError

LOOPBACK = "127.0.0.1"

# Below the range that systems use for outgoing connections, so that nothing takes a server's
# port while it restarts. The step leaves room for the neighbours of each.
_PORTS = range(15_000, 32_000, 10)
_turns = cycle(random.sample(_PORTS, len(_PORTS)))


def free_port(neighbours: Sequence[int] = ()) -> int:
    """A free port, with free ones at these distances. It comes again only after all others."""
    for port in islice(_turns, len(_PORTS)):
        if all(_is_free(port + distance) for distance in (0, *neighbours)):
            return port
    raise HarnessError("no free port is left on loopback")


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True
