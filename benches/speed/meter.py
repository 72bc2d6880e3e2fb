"""Observes other processes: their CPU time, their memory and their profile. Linux only."""

import ctypes
import os
import re
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import HarnessError, Server

# Longer than the periods at which the brokers flush their logs and queues.
QUIET_SECONDS = 1.5
_QUIET_STEPS = 6
_QUIET_SHARE = 0.02
_SETTLE_LIMIT_SECONDS = 20
MEMORY_PERIOD_SECONDS = 0.05


def cpu_seconds(pids: Sequence[int]) -> float:
    """User and system time of all their threads, ended ones included, counted in nanoseconds."""
    return sum(map(_cpu_seconds, pids))


def _cpu_seconds(pid: int) -> float:
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise HarnessError(f"cannot read the CPU clock of process {pid}: {os.strerror(error)}")
    return time.clock_gettime_ns(clock.value) / 1e9


def settle(pids: Sequence[int], idle_share: float) -> tuple[float, float]:
    """Waits for the work that follows a burst: until the processes are about as idle as they get.

    Returns their CPU time at the start and at the end of the quiet spell.
    """
    quiet = (1.5 * idle_share + _QUIET_SHARE) * QUIET_SECONDS
    deadline = time.monotonic() + _SETTLE_LIMIT_SECONDS
    readings = deque([cpu_seconds(pids)], maxlen=_QUIET_STEPS + 1)
    while len(readings) <= _QUIET_STEPS or readings[-1] - readings[0] > quiet:
        if time.monotonic() > deadline:
            print(f"still busy {_SETTLE_LIMIT_SECONDS} s after the load ended: pids {pids}")
            break
        time.sleep(QUIET_SECONDS / _QUIET_STEPS)
        readings.append(cpu_seconds(pids))
    return readings[0], readings[-1]


def cpu_share(pids: Sequence[int], seconds: float) -> float:
    """The share of one core that the processes use over the next `seconds`."""
    started, before = time.monotonic(), cpu_seconds(pids)
    time.sleep(seconds)
    return (cpu_seconds(pids) - before) / (time.monotonic() - started)


@contextmanager
def watch_memory(server: Server, readings_mib: list[float]) -> Iterator[None]:
    """Samples anonymous memory, for which the kernel keeps no high-water mark."""
    done = threading.Event()

    def sample() -> None:
        while not done.wait(MEMORY_PERIOD_SECONDS):
            # Between a kill and the next start there is nothing to read.
            with suppress(HarnessError, OSError):
                status = Path(f"/proc/{server.pid}/status").read_text()
                if found := re.search(r"RssAnon:\s*(\d+) kB", status):
                    readings_mib.append(int(found[1]) / 1024)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield
    finally:
        done.set()
        sampler.join()


def descriptors(pid: int) -> int:
    return sum(1 for _ in Path(f"/proc/{pid}/fd").iterdir())


def maps(pid: int) -> int:
    return Path(f"/proc/{pid}/maps").read_bytes().count(b"\n")


def bytes_from_disk(pid: int) -> int:
    """What the process has read that was not in the page cache."""
    return int(Path(f"/proc/{pid}/io").read_text().partition("read_bytes:")[2].split()[0])


@contextmanager
def profile(pid: int, output: Path) -> Iterator[None]:
    """Runs `perf record` on the process."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with subprocess.Popen(["perf", "record", "-g", f"--pid={pid}", f"--output={output}"]) as perf:
        try:
            yield
            if perf.poll() is not None:
                raise HarnessError("perf record ended early")
        finally:
            perf.send_signal(signal.SIGINT)


def stolen_and_all_ticks() -> tuple[int, int]:
    """Of all cores, since the machine started."""
    ticks = [int(it) for it in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[-1], sum(ticks)
