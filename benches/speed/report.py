"""Reduces the runs to medians, and holds them against the targets in a Markdown table."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness import Apogee, RocketMQ
from speed import failover, tenants
from speed.rows import (
    CONTROLLER,
    CONTROLLER_LIMIT_PERCENT,
    IDLE_LIMIT_PERCENT,
    MEMORY_LIMIT_MIB,
    SYNC_SLAVE,
    Finding,
    Metric,
    PartResult,
    Row,
    Sample,
)
from speed.subject import Results

_ABSENT = "-"
_FAILURE_CHARACTERS = 200
# Each metric's name and unit.
_METRICS: dict[Metric, tuple[str, str]] = {
    "cpu": ("CPU per message", " µs"),
    "rate": ("messages a second", ""),
    "p50": ("median latency", " µs"),
    "p99": ("p99 latency", " µs"),
    "restart": ("time to first send", " ms"),
}


@dataclass(frozen=True)
class Comparison:
    """One target of one row. The sample of a system that was not run is empty."""

    row: Row
    metric: Metric
    apogee: Sample
    rocketmq: Sample

    @property
    def measure(self) -> str:
        return _METRICS[self.metric][0]

    @property
    def target(self) -> int:
        return self.row.targets[self.metric]

    @property
    def ratio(self) -> float | None:
        """How many times better Apogee is."""
        if not (self.apogee and self.rocketmq):
            return None
        ours, theirs = self.apogee[self.metric], self.rocketmq[self.metric]
        return ours / theirs if self.metric == "rate" else theirs / ours


def compare(rows: Sequence[Row], results: Mapping[str, Results]) -> list[Comparison]:
    ours, theirs = _both(results)
    return [
        Comparison(row, metric, _median(ours.samples[row.name]), _median(theirs.samples[row.name]))
        for row in rows
        for metric in row.targets
    ]


def describe(sample: Sample) -> str:
    present = [metric for metric in _METRICS if metric in sample]
    return ", ".join(f"{_METRICS[metric][0]} {_figure(sample, metric)}" for metric in present)


def tables(rows: Sequence[Row], results: Mapping[str, Results]) -> str:
    parts = [_side_by_side(rows, results)] if rows else []
    if findings := _both(results)[0].findings:
        parts.append(findings_table("Timers at scale", findings))
    return "\n\n".join(parts)


def findings_table(title: str, findings: Sequence[Finding]) -> str:
    return _table([[title, "Measure", "Apogee", "Target", "Met"], *map(_finding_line, findings)])


def rows_table(rows: Sequence[Row], results: Mapping[str, Results]) -> str:
    lines = [_speed_line(it) for it in compare(rows, results)]
    if CONTROLLER in rows:
        lines.append(_controller_line(results))
    return _speed_table(lines)


def failover_table(faults: Sequence[failover.Fault], results: failover.Results) -> str:
    lines = [["Fault", "Measure", "Apogee", "RocketMQ", "Target", "Met"]]
    for fault in faults:
        both = [results.get((it.name, fault.name), failover.Times()) for it in (Apogee, RocketMQ)]
        figures = [_millis(times.first_write) for times in both]
        target, verdict = _ABSENT, _ABSENT
        if fault.limit_millis and both[0].first_write:
            target = f"at most {fault.limit_millis:,} ms"
            verdict = _verdict(statistics.median(both[0].first_write) <= fault.limit_millis)
        lines.append([fault.title, "until the new master takes a write", *figures, target, verdict])
        for poll in failover.POLL_MILLIS:
            measure = f"longest run of failed sends, polling every {poll // 1000} s"
            figures = [_millis(times.outages[poll]) for times in both]
            lines.append([fault.title, measure, *figures, _ABSENT, _ABSENT])
    return _table(lines)


def tenants_table(outcomes: Sequence[tenants.Outcome]) -> str:
    times = ["Other's quiet p99", "With the flood"]
    lines = [["Flood", "Stored a second", *times, "Ratio", "Target", "Stolen"]]
    for it in outcomes:
        ratio, limit = it.p99 / it.quiet_p99, tenants.LIMIT_RATIO
        target = f"at most {limit}: {_verdict(ratio <= limit)}"
        times = [f"{_number(micros)} µs" for micros in (it.quiet_p99, it.p99)]
        line = [it.flood.title, _number(it.stored_per_second), *times, f"{ratio:.2f}"]
        line.append(target if it.flood.namespace == "limited" else "none")
        lines.append([*line, f"{it.stolen_percent:.1f} %"])
    return _table(lines)


def scale_table(results: Sequence[PartResult]) -> str:
    """The failures follow it."""
    lines = [["Work", "Measure", "Apogee", "RocketMQ", "Target", "Met"]]
    for part in dict.fromkeys(it.part for it in results):
        ran = {it.system: it for it in results if it.part == part}
        both = [ran.get(it.name, PartResult(part, it.name)) for it in (Apogee, RocketMQ)]
        ours, theirs = (
            {(it.work, it.measure): _finding_line(it)[2:] for it in each.findings} for each in both
        )
        no_ours, no_theirs = (
            ["failed" if it.failure else _ABSENT, _ABSENT, _ABSENT] for it in both
        )
        for key in ours | theirs:
            figure, *judgement = ours.get(key, no_ours)
            lines.append([*key, figure, theirs.get(key, no_theirs)[0], *judgement])
    notes = [
        f"{'Apogee' if it.system == Apogee.name else 'RocketMQ'} could not finish `{it.part}`: "
        f"`{it.failure[:_FAILURE_CHARACTERS].replace('`', '')}`"
        for it in results
        if it.failure
    ]
    return "\n\n".join([_table(lines), *notes])


def _millis(runs: Sequence[float]) -> str:
    if not runs:
        return _ABSENT
    return f"{statistics.median(runs):,.0f} ms" if any(runs) else "none"


def _speed_table(lines: list[list[str]]) -> str:
    heads = ["Work", "Measure", "Apogee", "RocketMQ", "Times better", "Target", "Met"]
    heads += ["Messages a second¹", "Median latency¹", "p99 latency¹"]
    return f"{_table([heads, *lines])}\n\n¹ Apogee / RocketMQ."


def _side_by_side(rows: Sequence[Row], results: Mapping[str, Results]) -> str:
    speed = _speed_table([_speed_line(it) for it in compare(rows, results)])
    memory = [max(it.memory_mib, default=None) for it in _both(results)]
    idle = [100 * max(it.idle_shares) if it.idle_shares else None for it in _both(results)]
    footprint = _table(
        [
            ["Broker", "Apogee", "RocketMQ", "Target", "Met"],
            _limit_line(
                "Peak anonymous memory under the rows above", memory, MEMORY_LIMIT_MIB, "MiB"
            ),
            _limit_line("CPU when idle, of one core", idle, IDLE_LIMIT_PERCENT, "%"),
        ]
    )
    return f"{speed}\n\n{footprint}"


def _both(results: Mapping[str, Results]) -> tuple[Results, Results]:
    return results.get(Apogee.name, Results()), results.get(RocketMQ.name, Results())


def _median(samples: Sequence[Sample]) -> Sample:
    metrics = samples[0] if samples else {}
    return {metric: statistics.median(it[metric] for it in samples) for metric in metrics}


def _speed_line(it: Comparison) -> list[str]:
    verdict = _ABSENT if it.ratio is None else _verdict(it.ratio >= it.target)
    return _comparison_line(it, str(it.target), verdict)


def _controller_line(results: Mapping[str, Results]) -> list[str]:
    ours, theirs = (_median(it.samples[CONTROLLER.name]) for it in _both(results))
    verdict = _ABSENT
    if sync := _median(_both(results)[0].samples[SYNC_SLAVE.name]):
        excess = 100 * (ours["cpu"] / sync["cpu"] - 1)
        verdict = f"{_verdict(excess <= CONTROLLER_LIMIT_PERCENT)} ({excess:+.0f} %)"
    target = f"within {CONTROLLER_LIMIT_PERCENT} % of sync"
    return _comparison_line(Comparison(CONTROLLER, "cpu", ours, theirs), target, verdict)


def _comparison_line(it: Comparison, target: str, verdict: str) -> list[str]:
    beside: tuple[Metric, ...] = ("rate", "p50", "p99")
    return [
        it.row.title,
        it.measure,
        _figure(it.apogee, it.metric),
        _figure(it.rocketmq, it.metric),
        _ABSENT if it.ratio is None else _number(it.ratio),
        target,
        verdict,
        *(f"{_figure(it.apogee, metric)} / {_figure(it.rocketmq, metric)}" for metric in beside),
    ]


def _limit_line(title: str, values: Sequence[float | None], limit: int, unit: str) -> list[str]:
    figures = [_ABSENT if value is None else f"{_number(value)} {unit}" for value in values]
    verdict = _ABSENT if values[0] is None else _verdict(values[0] < limit)
    return [title, *figures, f"below {limit} {unit}", verdict]


def _finding_line(it: Finding) -> list[str]:
    cells = [it.work, it.measure, f"{_number(it.value)} {it.unit}".rstrip()]
    if it.target is None:
        return [*cells, _ABSENT, _ABSENT]
    target = f"{it.target.relation} {it.target.value:,} {it.unit}".rstrip()
    return [*cells, target, _verdict(it.target.is_met_by(it.value))]


def _verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def _figure(sample: Sample, metric: Metric) -> str:
    return _number(sample[metric]) + _METRICS[metric][1] if metric in sample else _ABSENT


def _number(value: float) -> str:
    decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f}"


def _table(lines: list[list[str]]) -> str:
    """Padded, to be readable in a terminal too."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
