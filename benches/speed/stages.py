"""The order of a run. Rows that need the same kind of broker share a stage."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from harness import Apogee, Config, System
from speed import meter, timers
from speed.report import describe
from speed.rows import RESTART_LOG_BYTES, ROWS, WARM_UP_MESSAGES, Row, Sample
from speed.subject import Results, Subject, start_subject

IDLE_SECONDS = 10
# The fixed part of a record, its topic and its properties take at least this much.
_RECORD_OVERHEAD = 150


@dataclass(frozen=True)
class Plan:
    systems: Sequence[System]
    rows: Sequence[Row]
    # Names from `timers.PARTS`.
    timer_parts: Sequence[str]
    mqadmin: Path
    runs: int
    # Multiplies every count of messages.
    scale: float
    # Where profiles of Apogee go.
    perf: Path | None

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


def run_plan(plan: Plan, folder: Path) -> dict[str, Results]:
    results = {system.name: Results() for system in plan.systems}

    @contextmanager
    def stage(config: Config) -> Iterator[list[Subject]]:
        with ExitStack() as stack:
            yield [
                stack.enter_context(
                    start_subject(it, config, folder / it.name, plan.mqadmin, results[it.name])
                )
                for it in plan.systems
            ]

    loads = [row for row in plan.rows if row.workload != "restart"]
    for flush, sync in (("ASYNC_FLUSH", False), ("SYNC_FLUSH", True)):
        if rows := [row for row in loads if row.sync_flush == sync]:
            with stage({"flushDiskType": flush}) as subjects:
                _warm_up(plan, subjects)
                for row in rows:
                    _measure_load(plan, subjects, row)
    for row in plan.rows:
        if row.workload == "restart":
            with stage({}) as subjects:
                _measure_restarts(plan, subjects, row)
    for system in plan.systems:
        if plan.timer_parts and isinstance(system, Apogee):
            # This broker's memory has a limit of its own, so its readings are kept apart.
            with start_subject(system, {}, folder / system.name, plan.mqadmin, Results()) as it:
                found = timers.measure(it, plan.timer_parts, plan.runs, plan.scaled)
                results[system.name].findings += found
    return results


def _warm_up(plan: Plan, subjects: Sequence[Subject]) -> None:
    for subject in subjects:
        print(f"{subject.name}: warming up")
        subject.bench(ROWS[0], plan.scaled(WARM_UP_MESSAGES))
        subject.measure_idle(max(1, IDLE_SECONDS * plan.scale))


def _measure_load(plan: Plan, subjects: Sequence[Subject], row: Row) -> None:
    count = plan.scaled(row.count)
    with ExitStack() as stack:
        loads = [stack.enter_context(it.prepare(row, plan.scaled(row.backlog))) for it in subjects]
        # The warm-up was all sends; this has the JVM compile the row's own path.
        for load in loads:
            load(plan.scaled(row.count // 2))
        time.sleep(row.deferred_seconds)
        for subject in subjects:
            subject.settle()
        for _ in range(plan.runs):
            for subject, load in zip(subjects, loads, strict=True):
                output = None if subject.is_rocketmq else plan.perf
                pid = subject.broker.pid
                with meter.profile(pid, output / f"{row.name}.data") if output else nullcontext():
                    _record(subject, row, subject.measure(row, load, count))


def _measure_restarts(plan: Plan, subjects: Sequence[Subject], row: Row) -> None:
    for subject in subjects:
        print(f"{subject.name}: filling the log")
        subject.bench(row, plan.scaled(RESTART_LOG_BYTES // (row.body_bytes + _RECORD_OVERHEAD)))
    for _ in range(plan.runs):
        for subject in subjects:
            _record(subject, row, subject.measure_restart(row, plan.scaled(row.count)))


def _record(subject: Subject, row: Row, sample: Sample) -> None:
    subject.results.samples[row.name].append(sample)
    print(f"{subject.name}: {row.name}: {describe(sample)}")
