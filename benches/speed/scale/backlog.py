"""A long log: restarts after a kill under load, and live sends beside a read from the disk."""

import os
import random
import statistics
import struct
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from harness import HarnessError, ask, await_condition
from harness.wire import read_frame
from speed import load, meter
from speed.rows import Finding, Row, Target
from speed.scale import traffic
from speed.scale.trial import Trial, bench, store_files
from speed.subject import Subject

_LOG_GIB = 10
_FILL = Row("backlog", "Sends of 4 KiB", {}, 0, body_bytes=4096)
_BURST = Row("burst", "Sends of 128 bytes", {}, 0)
_KILL_AFTER_SECONDS = 2, 7
_LIVE_RATE, _QUIET_SECONDS, _WARM_UP = 1000, 15, 300_000
_OPAQUES = _LIVE_RATE * traffic.PATIENCE_SECONDS
_RESTART_MILLIS = Target("at most", 1000)
_P99_RATIO = Target("at most", 2)


def method(runs: int) -> str:
    soonest, latest = _KILL_AFTER_SECONDS
    return f"""\
- **A long log.** It is filled with {_LOG_GIB} GiB of 4 KiB bodies. Each kill comes {soonest} to
  {latest} s into 128-byte sends at full speed, and the figure is the worst of {runs}. After one
  more kill, the store's files are synced and evicted with `posix_fadvise`, which needs them
  unmapped. Then one consumer reads the {_LOG_GIB} GiB with 16 pulls in flight.
- The live sender makes {_LIVE_RATE:,} sends a second without waiting for replies: for
  {_QUIET_SECONDS} s before the read, and throughout it."""


def measure(trial: Trial) -> Iterator[Finding]:
    work = f"{_LOG_GIB * trial.scale:g} GiB of log"
    with trial.start() as subject:
        subject.measure_idle(1)
        subject.bench(_FILL, trial.scaled((_LOG_GIB << 30) // _FILL.body_bytes))
        subject.bench(_BURST, 1)
        restarts = []
        for _ in range(trial.runs):
            _kill_under_load(subject, trial.scale)
            restarts.append(subject.time_start(_BURST))
        print(f"{subject.name}: restarts of {[round(it) for it in restarts]} ms")
        yield Finding(work, "first send after SIGKILL", max(restarts), "ms", _RESTART_MILLIS)
        _kill_under_load(subject, trial.scale)
        _evict(subject)
        yield Finding(work, "the same from a cold cache", subject.time_start(_BURST), "ms")

        _await_route(subject)
        subject.bench(_BURST, trial.scaled(_WARM_UP))
        subject.settle()
        _evict(subject)
        queues = [(load.topic(_BURST), opaque % 16) for opaque in range(_OPAQUES)]
        before_read, during_read = traffic.sends(queues), traffic.sends(queues)
        end = time.monotonic() + trial.scaled(_QUIET_SECONDS, least=2)
        quiet = _live_p99(subject, before_read, lambda: time.monotonic() > end)
        before = meter.bytes_from_disk(subject.broker.pid)
        with ThreadPoolExecutor(1) as pool:
            width = "--connections=1", "--in-flight=16"
            reading = pool.submit(bench, subject, "pull", load.topic(_FILL), *width)
            loud = _live_p99(subject, during_read, reading.done)
        read, fetched = reading.result(), meter.bytes_from_disk(subject.broker.pid) - before
        yield Finding(work, "cold read", read["body_bytes"] / read["seconds"] / 2**20, "MiB/s")
        yield Finding(work, "fetched from the disk for it", fetched / 2**30, "GiB")
        yield Finding(work, "live send p99 before the read", quiet * 1e6, "µs")
        yield Finding(work, "live send p99 during the read", loud * 1e6, "µs")
        yield Finding(work, "their ratio", loud / quiet, "", _P99_RATIO)


def _kill_under_load(subject: Subject, scale: float) -> None:
    _await_route(subject)
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(bench, subject, "send", load.topic(_BURST), "--duration=600")
        try:
            time.sleep(max(1, random.uniform(*_KILL_AFTER_SECONDS) * scale))
            if sending.done():
                raise HarnessError(f"the load ended before the kill: {sending.exception()}")
        finally:
            subject.broker.kill()


def _await_route(subject: Subject) -> None:
    """A broker may take sends before it has registered."""
    namesrv, fields = subject.cluster.namesrv_addr, {"topic": load.topic(_BURST)}
    await_condition(lambda: bool(ask(namesrv, traffic.LOOK_UP, fields)), "the broker has no route")


def _evict(subject: Subject) -> None:
    for path in store_files(subject):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _live_p99(subject: Subject, sends: Iterator[bytes], done: Callable[[], bool]) -> float:
    """Sends go out on time whether or not earlier ones are answered, so a stall counts in full."""
    sent_at: dict[int, float] = {}
    seconds: list[float] = []
    stop = threading.Event()

    def write() -> None:
        started = time.monotonic()
        for number, frame in enumerate(sends):
            if stop.wait(started + number / _LIVE_RATE - time.monotonic()):
                return
            sent_at[number % _OPAQUES] = time.monotonic()
            connection.sendall(frame)

    def read() -> None:
        try:
            head, _ = read_frame(replies)
        except struct.error as error:
            raise HarnessError("the broker closed the live sender's connection") from error
        seconds.append(time.monotonic() - sent_at.pop(head["opaque"]))
        if head["code"]:
            raise HarnessError(f"a live send got code {head['code']}: {head.get('remark')}")

    with (
        traffic.connect(subject.broker.address) as connection,
        connection.makefile("rb") as replies,
    ):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(write)
            try:
                while len(seconds) < 2 or not done():
                    read()
            finally:
                stop.set()
        while sent_at:
            read()
    return statistics.quantiles(seconds, n=100)[-1]
