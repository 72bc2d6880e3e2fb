"""The command line."""

import argparse
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from harness import TARGET, Apogee, HarnessError, RocketMQ, System
from speed import page, report, timers
from speed.rows import ROWS
from speed.stages import Plan, run_plan
from speed.subject import BROKER_JVM_FLAGS

_RUNS = 3
_QUICK_SCALE = 0.25


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if args.system == RocketMQ.name and set(args.rows or ()) & set(timers.PARTS):
        parser.error(f"the rows {', '.join(timers.PARTS)} are for {Apogee.name} alone")
    # Unwind on SIGTERM too, so that the servers and their data go.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        plan = _plan(args)
        args.data.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="bench-", dir=args.data) as folder:
            results = run_plan(plan, Path(folder))
        print(f"\n{report.tables(plan.rows, results)}")
        if not (args.rows or args.system or args.quick or args.scale or args.runs or args.perf):
            page.write(page.PAGE, plan, results, args.data)
            print(f"\nwrote {page.PAGE}")
    except (HarnessError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Measures Apogee and Apache RocketMQ side by side. A whole run needs Java, "
        "Maven, about sixteen minutes, 8 GiB of memory and 12 GiB of disk, and rewrites "
        "docs/performance.md. A partial run only prints.",
    )
    partial = parser.add_argument_group("partial runs").add_argument
    names = [*(row.name for row in ROWS), *timers.PARTS]
    partial("--rows", nargs="+", choices=names, metavar="ROW", help=f"of: {' '.join(names)}")
    partial("--system", choices=[Apogee.name, RocketMQ.name], help="only this one")
    partial("--quick", action="store_true", help=f"short for --runs 1 --scale {_QUICK_SCALE}")
    partial("--runs", type=int, choices=range(1, 100), metavar="N", help=f"default: {_RUNS}")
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
    systems: list[System] = [apogee, RocketMQ(broker_flags=BROKER_JVM_FLAGS)]
    rows = [row for row in ROWS if not args.rows or row.name in args.rows]
    return Plan(
        systems=[system for system in systems if args.system in (None, system.name)],
        rows=[replace(row, spin=args.spin and "p50" in row.targets) for row in rows],
        timer_parts=[part for part in timers.PARTS if not args.rows or part in args.rows],
        mqadmin=apogee.bin_dir.resolve() / "mqadmin",
        runs=args.runs or (1 if args.quick else _RUNS),
        scale=args.scale or (_QUICK_SCALE if args.quick else 1),
        perf=args.perf,
    )
