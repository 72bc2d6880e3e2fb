"""Runs the parts on each system. A part that a system cannot finish has that for its result."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from harness import HarnessError
from speed.rows import Finding, PartResult
from speed.scale import backlog, consumers, queues, routes, soak
from speed.scale.trial import Trial

PARTS: Mapping[str, Callable[[Trial], Iterator[Finding]]] = {
    "scale-queues": queues.measure,
    "scale-consumers": consumers.measure,
    "scale-backlog": backlog.measure,
    "scale-routes": routes.measure,
    "scale-soak": soak.measure,
}


def measure(parts: Sequence[str], trials: Sequence[Trial]) -> list[PartResult]:
    """Apogee's trial comes first."""
    results = []
    for part in parts:
        if PARTS[part] is soak.measure:
            each = _run_at_once(part, trials)
        else:
            each = [_run(part, trial) for trial in trials]
        if PARTS[part] is routes.measure and len(each) == 2:
            each[0].findings.extend(_times_better(*each))
        results += each
    return results


def method(runs: int) -> str:
    shared = """\
- Each part has new servers, set up as under Method. The targets are Apogee's. Where a system
  cannot finish a part, the error is its result."""
    parts = queues.method(), consumers.method(), backlog.method(runs), routes.method(runs)
    return "\n".join([shared, *parts, soak.method()])


def _run(part: str, trial: Trial) -> PartResult:
    result = PartResult(part, trial.system.name)
    try:
        for it in PARTS[part](trial):
            print(f"{result.system}: {it.work}: {it.measure}: {it.value:,.2f} {it.unit}")
            result.findings.append(it)
    except (HarnessError, OSError) as error:
        # A server that does not start brings its whole output, with the cause at the end.
        lines = str(error).strip().splitlines() or [type(error).__name__]
        result.failure = " ".join(dict.fromkeys([lines[0], lines[-1]]))
        print(f"{result.system}: {part} failed: {result.failure}")
    return result


def _run_at_once(part: str, trials: Sequence[Trial]) -> list[PartResult]:
    with ThreadPoolExecutor() as pool:
        try:
            return list(pool.map(partial(_run, part), trials))
        except KeyboardInterrupt:
            for trial in trials:
                trial.interrupted.set()
            raise


def _times_better(ours: PartResult, theirs: PartResult) -> list[Finding]:
    return [
        replace(it, measure="times better", value=it.value / to.value, target=routes.TIMES_BETTER)
        for it, to in zip(ours.findings, theirs.findings, strict=False)
    ]
