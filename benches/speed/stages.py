"""The order of a run. Rows that need the same kind of broker share a stage."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from harness import Apogee, Config, System
from speed import meter, timers
from speed.failover import Fault
from speed.report import describe
from speed.rows import (
    CONTROLLER,
    RESTART_LOG_BYTES,
    ROWS,
    SYNC_SLAVE,
    WARM_UP_MESSAGES,
    Row,
    Sample,
)
from speed.subject import Results, Subject, start_replicated_subject, start_subject

IDLE_SECONDS = 10
# A group's idle CPU is not published; it only shows when a run has settled.
_GROUP_IDLE_SECONDS = 2
# The fixed part of a record, its topic and its properties take at least this much.
_RECORD_OVERHEAD = 150


@dataclass(frozen=True)
class Plan:
    systems: Sequence[System]
    rows: Sequence[Row]
    # Names from `timers.PARTS`.
    timer_parts: Sequence[str]
    replicated_rows: Sequence[Row]
    grpc_rows: Sequence[Row]
    faults: Sequence[Fault]
    floods: bool
    regions: bool
    # Names from `scale.section.PARTS`.
    scale_parts: Sequence[str]
    mqadmin: Path
    runs: int
    failover_runs: int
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
                _warm_up(plan, subjects, IDLE_SECONDS)
                for row in rows:
                    _measure_loads(plan, [(subject, row) for subject in subjects])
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


def run_replicated(plan: Plan, folder: Path) -> dict[str, Results]:
    results = {system.name: Results() for system in plan.systems}
    stages: dict[str, list[tuple[System, Row]]] = defaultdict(list)
    for row in plan.replicated_rows:
        for system in plan.systems:
            # The machine drifts by more than the margin between these two, so they take turns.
            moves = row == CONTROLLER and isinstance(system, Apogee)
            stages[SYNC_SLAVE.name if moves else row.name].append((system, row))
    for stage in stages.values():
        with ExitStack() as stack:
            turns = []
            for system, row in stage:
                assert row.replication
                home, own = folder / f"{system.name}-{row.name}", results[system.name]
                started = start_replicated_subject(system, row.replication, home, plan.mqadmin, own)
                turns.append((stack.enter_context(started), row))
            _warm_up(plan, [subject for subject, _ in turns], _GROUP_IDLE_SECONDS)
            _measure_loads(plan, turns)
    return results


def run_grpc(plan: Plan, folder: Path) -> dict[str, Results]:
    results = {system.name: Results() for system in plan.systems}
    with ExitStack() as stack:
        subjects = []
        for it in plan.systems:
            own = results[it.name]
            started = start_subject(it, {}, folder / it.name, plan.mqadmin, own, grpc=True)
            subjects.append(stack.enter_context(started))
        _warm_up(plan, subjects, IDLE_SECONDS)
        for row in plan.grpc_rows:
            # One group takes each run's messages from where the last run ended.
            runs = plan.runs + row.warm_up if row.workload == "sdk-pop" else 0
            stocked = replace(row, backlog=round(row.count * runs))
            _measure_loads(plan, [(subject, stocked) for subject in subjects])
    return results


def _warm_up(plan: Plan, subjects: Sequence[Subject], idle_seconds: float) -> None:
    for subject in subjects:
        print(f"{subject.name}: warming up")
        subject.bench(ROWS[0], plan.scaled(WARM_UP_MESSAGES))
        subject.measure_idle(max(1, idle_seconds * plan.scale))


def _measure_loads(plan: Plan, turns: Sequence[tuple[Subject, Row]]) -> None:
    with ExitStack() as stack:
        loads = [
            stack.enter_context(it.prepare(row, plan.scaled(row.backlog))) for it, row in turns
        ]
        # The warm-up was all sends; this has the JVM compile the row's own path.
        for (_, row), load in zip(turns, loads, strict=True):
            load(plan.scaled(round(row.count * row.warm_up)))
        time.sleep(max(row.deferred_seconds for _, row in turns))
        for subject, _ in turns:
            subject.settle()
        for _ in range(plan.runs):
            for (subject, row), load in zip(turns, loads, strict=True):
                output = None if subject.is_rocketmq else plan.perf
                pid = subject.broker.pid
                with meter.profile(pid, output / f"{row.name}.data") if output else nullcontext():
                    _record(subject, row, subject.measure(row, load, plan.scaled(row.count)))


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
