"""The command line."""

import argparse
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from harness import TARGET, Apogee, HarnessError, RocketMQ, System
from speed import failover, page, regions, report, tenants, timers
from speed.rows import CONTROLLER, GRPC_ROWS, REPLICATED_ROWS, ROWS, SYNC_SLAVE
from speed.scale import section as scale
from speed.scale.trial import Trial
from speed.stages import Plan, run_grpc, run_plan, run_replicated
from speed.subject import BROKER_JVM_FLAGS, PROXY_JVM_FLAGS

_RUNS = 3
# Timers set most of a failover's figures, and a run takes two minutes.
_FAILOVER_RUNS = 1
_QUICK_SCALE = 0.25
# The parts of the page that can be measured and rewritten alone, with the names of their rows.
_SECTIONS = {
    "broker": [*(row.name for row in ROWS), *timers.PARTS],
    "replication": [row.name for row in REPLICATED_ROWS],
    "grpc": [row.name for row in GRPC_ROWS],
    "failover": [fault.name for fault in failover.FAULTS],
    "tenants": [tenants.NAME],
    "regions": [regions.NAME],
    "scale": list(scale.PARTS),
}


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if args.system == RocketMQ.name and set(args.rows or ()) & set(timers.PARTS):
        parser.error(f"the rows {', '.join(timers.PARTS)} are for {Apogee.name} alone")
    if args.rows and args.sections:
        parser.error("give either --rows or --sections")
    # Unwind on SIGTERM too, so that the servers and their data go.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        plan = _plan(args)
        args.data.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="bench-", dir=args.data) as folder:
            partial = args.rows or args.system or args.quick or args.scale or args.runs or args.perf
            _measure(plan, Path(folder), None if partial else page.PAGE)
    except (HarnessError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _measure(plan: Plan, folder: Path, target: Path | None) -> None:
    """Writes each section as soon as it is measured, so that a later error does not lose it."""
    tables = []
    if plan.rows or plan.timer_parts:
        results = run_plan(plan, folder)
        tables.append(report.tables(plan.rows, results))
        if target:
            page.write_broker(target, plan, results, folder)
    if plan.replicated_rows:
        tables.append(report.rows_table(plan.replicated_rows, run_replicated(plan, folder)))
        if target:
            page.write_replication(target, plan, tables[-1], folder)
    if plan.grpc_rows:
        tables.append(report.rows_table(plan.grpc_rows, run_grpc(plan, folder)))
        if target:
            page.write_grpc(target, plan, tables[-1], folder)
    if plan.faults:
        times = failover.measure(plan.systems, plan.faults, plan.failover_runs, folder / "failover")
        tables.append(report.failover_table(plan.faults, times))
        if target:
            page.write_failover(target, plan, tables[-1], folder)
    if plan.floods:
        outcomes = tenants.measure(plan.systems[0], plan.mqadmin, plan.runs, folder / "tenants")
        tables.append(report.tenants_table(outcomes))
        if target:
            page.write_tenants(target, plan, tables[-1], folder)
    if plan.regions:
        home = folder / "regions"
        found = regions.measure(plan.systems[0], plan.mqadmin, plan.runs, plan.scale, home)
        tables.append(report.findings_table("Work", found))
        if target:
            page.write_regions(target, plan, tables[-1], folder)
    if plan.scale_parts:
        trials = [
            Trial(it, plan.mqadmin, folder / it.name, plan.runs, plan.scale) for it in plan.systems
        ]
        tables.append(report.scale_table(scale.measure(plan.scale_parts, trials)))
        if target:
            page.write_scale(target, plan, tables[-1], folder)
    print("", *tables, sep="\n\n")
    if target:
        print(f"\nwrote {target}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Measures Apogee and Apache RocketMQ side by side. A whole run needs Java, "
        "Maven, about 70 minutes, 14 GiB of memory and 20 GiB of disk, and rewrites "
        "docs/performance.md. A partial run only prints.",
    )
    parser.add_argument(
        "--sections",
        nargs="+",
        choices=_SECTIONS,
        metavar="SECTION",
        help=f"measure and rewrite only these parts of the page, of: {' '.join(_SECTIONS)}",
    )
    partial = parser.add_argument_group("partial runs").add_argument
    names = [name for section in _SECTIONS.values() for name in section]
    partial("--rows", nargs="+", choices=names, metavar="ROW", help=f"of: {' '.join(names)}")
    partial("--system", choices=[Apogee.name, RocketMQ.name], help="only this one")
    partial("--quick", action="store_true", help=f"short for --runs 1 --scale {_QUICK_SCALE}")
    runs = f"default: {_RUNS}, and {_FAILOVER_RUNS} of each failover"
    partial("--runs", type=int, choices=range(1, 100), metavar="N", help=runs)
    partial("--scale", type=_scale, help="multiply all message counts, the warm-up's too")
    partial("--perf", type=Path, metavar="DIR", help="profile Apogee's broker into DIR/ROW.data")
    option = parser.add_argument
    option("--spin", action="store_true", help="in latency rows, have the generator never sleep")
    option("--bin-dir", type=Path, metavar="DIR", help="use these binaries instead of building")
    option("--data", type=Path, default=TARGET, metavar="DIR", help="keep the stores under DIR")
    return parser


def _scale(text: str) -> float:
    if not 0 < float(text) <= 100:
        raise argparse.ArgumentTypeError("must be above 0 and at most 100")
    return float(text)


def _plan(args: argparse.Namespace) -> Plan:
    apogee = Apogee(args.bin_dir) if args.bin_dir else Apogee.build()
    systems: list[System] = [apogee, RocketMQ(BROKER_JVM_FLAGS, proxy_flags=PROXY_JVM_FLAGS)]
    chosen = set(args.rows or (name for it in args.sections or _SECTIONS for name in _SECTIONS[it]))
    if CONTROLLER.name in chosen:
        chosen.add(SYNC_SLAVE.name)  # Which sets its target.
    rows = [row for row in ROWS if row.name in chosen]
    return Plan(
        systems=[system for system in systems if args.system in (None, system.name)],
        rows=[replace(row, spin=args.spin and "p50" in row.targets) for row in rows],
        timer_parts=[part for part in timers.PARTS if part in chosen],
        replicated_rows=[row for row in REPLICATED_ROWS if row.name in chosen],
        grpc_rows=[row for row in GRPC_ROWS if row.name in chosen],
        faults=[fault for fault in failover.FAULTS if fault.name in chosen],
        floods=tenants.NAME in chosen and args.system != RocketMQ.name,
        regions=regions.NAME in chosen and args.system != RocketMQ.name,
        scale_parts=[part for part in scale.PARTS if part in chosen],
        mqadmin=apogee.bin_dir.resolve() / "mqadmin",
        runs=args.runs or (1 if args.quick else _RUNS),
        failover_runs=args.runs or _FAILOVER_RUNS,
        scale=args.scale or (_QUICK_SCALE if args.quick else 1),
        perf=args.perf,
    )
