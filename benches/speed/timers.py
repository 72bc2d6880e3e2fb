"""Timers at a scale and a precision that RocketMQ's defaults rule out, so for Apogee alone."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from harness import HarnessError
from speed import load
from speed.rows import Finding, Row, Target
from speed.subject import Subject

# In the order that they run, on one broker.
PARTS = _PENDING, _DRAIN, _LATENESS = ("timers-pending", "timers-drain", "timers-lateness")

_PENDING_COUNT = 10_000_000
_BURST_COUNT = 50_000
_DRAIN_COUNT = 1_000_000
_LATENESS_COUNT = 2000

_MEMORY_MIB = Target("below", 200)
_RESTART_MILLIS = Target("at most", 2000)
_DRAIN_RATE = Target("at least", 100_000)
_NEVER_EARLY = Target("at least", 0)
_LATE_MILLIS = Target("at most", 20)

_DAY_MILLIS = 86_400_000
_LATENESS_DELAY_SECONDS, _LATENESS_SPREAD_SECONDS = 2, 20
# The timers of a drain must all be in before they are due, at this rate or better.
_SLOWEST_SCHEDULING = 100_000

_FAR_AHEAD = Row(
    _PENDING,
    "Timers due between a day and a year ahead",
    {},
    _PENDING_COUNT,
    "timer",
    flags=(f"--delay={_DAY_MILLIS}", f"--spread={364 * _DAY_MILLIS}", "--no-wait"),
)


def measure(
    subject: Subject, parts: Sequence[str], runs: int, scaled: Callable[[int], int]
) -> list[Finding]:
    findings = []
    if _PENDING in parts:
        findings += _pending(subject, scaled(_PENDING_COUNT), scaled(_BURST_COUNT), runs)
    if _DRAIN in parts:
        findings += _drain(subject, scaled(_DRAIN_COUNT), runs)
    if _LATENESS in parts:
        findings += _lateness(subject, scaled(_LATENESS_COUNT), scaled)
    return findings


def method(runs: int) -> str:
    longest = _LATENESS_DELAY_SECONDS + _LATENESS_SPREAD_SECONDS
    return f"""\
- Timers at scale run on one more broker, in the table's order, so the far timers are pending
  throughout. Restarts and drains show the worst of {runs} runs.
- The far timers are due at random times between a day and a year ahead. Each kill comes right
  after {_BURST_COUNT:,} more, and the broker must then count every one as pending.
- The timers of a drain are all due in one millisecond. It is timed from then until the queues'
  end offsets show them all, while ordinary sends go to another topic as in the first row.
- Lateness is from a timer's due time to its receipt by a waiting long poll. The timers are due
  at random times {_LATENESS_DELAY_SECONDS} to {longest} s after they are sent."""


def _pending(subject: Subject, count: int, burst: int, runs: int) -> list[Finding]:
    print(f"{subject.name}: scheduling {count:,} timers")
    rate = subject.bench(_FAR_AHEAD, count).sample["rate"]
    restarts = [subject.measure_restart(_FAR_AHEAD, burst)["restart"] for _ in range(runs)]
    print(f"{subject.name}: {_PENDING}: restarts of {[round(it) for it in restarts]} ms")
    held, expected = load.pending_timers(subject.broker.address, _FAR_AHEAD), count + runs * burst
    if held != expected:
        raise HarnessError(f"{held:,} of {expected:,} timers are pending after the restarts")
    # What a restart leaves to the background may take memory too.
    subject.settle()
    work = f"{count:,} pending"
    return [
        Finding(work, "scheduled a second", rate, ""),
        Finding(work, "peak anonymous memory", max(subject.results.memory_mib), "MiB", _MEMORY_MIB),
        Finding(work, "time to first send after SIGKILL", max(restarts), "ms", _RESTART_MILLIS),
    ]


def _drain(subject: Subject, count: int, runs: int) -> list[Finding]:
    first_reading = len(subject.results.memory_mib)
    drains = []
    for _ in range(runs):
        subject.settle()
        due = round((time.time() + 2 + count / _SLOWEST_SCHEDULING) * 1000)
        flags = [f"--count={count}", f"--at={due}", f"--alongside=bench-{_DRAIN}-sends"]
        drains.append(_bench(subject, "timer", _DRAIN, flags)["drain"])
        if early := drains[-1]["early"]:
            raise HarnessError(f"{early:,} timers fired before they were due")
        print(f"{subject.name}: {_DRAIN}: {drains[-1]['messages_per_second']:,.0f} a second")
    sends = [it["alongside"] for it in drains]
    fired, sent = (min(it["messages_per_second"] for it in each) for each in (drains, sends))
    p99, longest = (max(it["latency_micros"][key] for it in sends) for key in ("p99", "max"))
    memory = max(subject.results.memory_mib[first_reading:])
    work = f"{count:,} due at once"
    return [
        Finding(work, "fired a second", fired, "", _DRAIN_RATE),
        Finding(work, "ordinary sends a second meanwhile", sent, ""),
        Finding(work, "their p99 latency", p99 / 1000, "ms"),
        Finding(work, "their longest latency", longest / 1000, "ms"),
        Finding(work, "peak anonymous memory", memory, "MiB", _MEMORY_MIB),
    ]


def _lateness(subject: Subject, count: int, scaled: Callable[[int], int]) -> list[Finding]:
    subject.settle()
    print(f"{subject.name}: {_LATENESS}: waiting for {count:,} timers")
    # Scaling the spread with the count keeps the load the same.
    flags = [f"--count={count}", f"--spread={scaled(_LATENESS_SPREAD_SECONDS * 1000)}"]
    flags.append(f"--delay={_LATENESS_DELAY_SECONDS * 1000}")
    micros = _bench(subject, "lateness", _LATENESS, flags)["latency_micros"]
    work = f"{count:,} due at {_LATENESS_COUNT // _LATENESS_SPREAD_SECONDS} a second"
    return [
        Finding(work, "minimum lateness", micros["min"] / 1000, "ms", _NEVER_EARLY),
        Finding(work, "median lateness", micros["p50"] / 1000, "ms", _LATE_MILLIS),
        Finding(work, "p99 lateness", micros["p99"] / 1000, "ms", _LATE_MILLIS),
        Finding(work, "maximum lateness", micros["max"] / 1000, "ms", _LATE_MILLIS),
    ]


def _bench(subject: Subject, workload: str, part: str, flags: list[str]) -> Any:
    words = [workload, f"--topic=bench-{part}", *flags]
    return load.bench_report(subject.mqadmin, subject.cluster.namesrv_addr, words)
