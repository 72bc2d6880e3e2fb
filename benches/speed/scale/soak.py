"""A steady mixed load while segments expire: do memory, descriptors and disk level off?"""

import os
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from harness import Config
from speed import meter
from speed.rows import Finding, Target
from speed.scale.trial import Trial, bench, store_files
from speed.subject import Subject

_SECONDS, _ROUND_SECONDS, _KEPT_SECONDS = 600, 10, 30
_SEGMENT_MIB = 32
_CONFIG: Config = {
    "mappedFileSizeCommitLog": _SEGMENT_MIB << 20,
    "mappedFileSizeConsumeQueue": 180_000,
    "deleteWhen": ";".join(f"{hour:02}" for hour in range(24)),
}
# More than the default `fileReservedTime`.
_BACKDATING_SECONDS = 100 * 3600
_SENDS, _OTHERS, _RECEIPTS = 40_000, 5000, 1000
# Each round runs these side by side, and the workloads of each in turn.
_LANES: tuple[list[tuple[str, ...]], ...] = (
    [("send", f"--count={_SENDS}", "--size=1024"), ("pop", f"--count={_SENDS}")],
    [("transaction", f"--count={_OTHERS}")],
    [("timer", f"--count={_OTHERS}")],
    [("receipt", f"--count={_RECEIPTS}")],
)
_GAUGES = ("anonymous memory", "MiB"), ("descriptors", ""), ("disk", "MiB")
_GROWTH = Target("at most", 10)
_EXPIRED = Target("at least", 1)


def method() -> str:
    return f"""\
- **Soak.** Every {_ROUND_SECONDS} s, new connections bring {_SENDS:,} sends of 1 KiB that are then
  popped and acked, {_OTHERS:,} transactions, {_OTHERS:,} timers and {_RECEIPTS:,} sends to waiting
  pulls. The load is fixed, so both systems run at once. Segments have {_SEGMENT_MIB} MiB, queue
  files are small to match, and `deleteWhen` names every hour. Expiry is counted in hours, so a
  segment's file is backdated {_KEPT_SECONDS} s after its last write.
- The soak's figures are means of a reading a second; disk is the store's allocated blocks. A
  figure has levelled off if the last third is at most {_GROWTH.value} % above the middle one."""


def measure(trial: Trial) -> Iterator[Finding]:
    seconds = trial.scaled(_SECONDS, least=3 * _ROUND_SECONDS)
    readings: list[tuple[float, float, float]] = []
    segments: set[Path] = set()
    # The broker goes first, which ends the load.
    with ThreadPoolExecutor(1) as pool, trial.start(_CONFIG) as subject:
        loading = pool.submit(_load, subject, seconds)
        while not loading.done():
            if trial.interrupted.wait(1):
                return
            segments.update(_backdate(subject))
            descriptors = meter.descriptors(subject.broker.pid)
            readings.append((subject.results.memory_mib[-1], descriptors, _disk_mib(subject)))
        rate, expired = loading.result(), sum(not it.exists() for it in segments)
    work = f"Soak of {seconds} s"
    yield Finding(work, "messages a second", rate, "")
    yield Finding(work, "segments expired", expired, "", _EXPIRED)
    for (gauge, unit), series in zip(_GAUGES, zip(*readings, strict=True), strict=True):
        size = len(series) // 3
        thirds = [statistics.fmean(series[size * it :][:size]) for it in range(3)]
        for name, mean in zip(("first", "middle", "last"), thirds, strict=True):
            yield Finding(work, f"{gauge}, {name} third", mean, unit)
        yield Finding(work, f"{gauge}, growth", 100 * (thirds[2] / thirds[1] - 1), "%", _GROWTH)


def _load(subject: Subject, seconds: int) -> float:
    """Returns the messages a second that were sent."""

    def run(lane: list[tuple[str, ...]]) -> int:
        name = f"soak-{lane[0][0]}"
        reports = [bench(subject, it, name, f"--group={name}", *flags) for it, *flags in lane]
        return int(reports[0]["messages"])

    started, messages = time.monotonic(), 0
    with ThreadPoolExecutor(len(_LANES)) as pool:
        while (now := time.monotonic()) < started + seconds and subject.broker.running:
            messages += sum(pool.map(run, _LANES))
            time.sleep(max(0, now + _ROUND_SECONDS - time.monotonic()))
    return messages / (time.monotonic() - started)


def _backdate(subject: Subject) -> list[Path]:
    """Returns all segments."""
    segments, now = store_files(subject, "commitlog/*"), time.time()
    for path in segments:
        with suppress(FileNotFoundError):
            if _KEPT_SECONDS < now - path.stat().st_mtime < _BACKDATING_SECONDS:
                os.utime(path, (now, now - _BACKDATING_SECONDS))
    return segments


def _disk_mib(subject: Subject) -> float:
    blocks = 0
    for path in store_files(subject):
        with suppress(FileNotFoundError):
            blocks += path.stat().st_blocks
    return blocks * 512 / 2**20
