"""Runs the official RocketMQ clients against Apogee, or against Apache RocketMQ."""

import argparse
import os
import signal
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from driver.clients import CLIENTS, Grpc
from driver.runner import Case, list_cases
from driver.suite import Suite
from harness import Apogee, HarnessError, RocketMQ, System


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/interop/run", description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help="a subject (send), case (send.batch) or glob"
    )
    parser.add_argument(
        "--client", action="append", choices=CLIENTS, help="may be repeated (default: all)"
    )
    parser.add_argument("--server", choices=[Apogee.name, RocketMQ.name], default=Apogee.name)
    parser.add_argument("--bin-dir", type=Path, help="use these Apogee binaries; build nothing")
    parser.add_argument("--list", action="store_true", help="print the cases instead of running")
    parser.add_argument(
        "--no-skip", action="store_true", help="run Apogee-only cases against RocketMQ too"
    )
    return parser.parse_args()


def select(cases: list[Case], patterns: list[str]) -> list[Case]:
    def matches(case: Case, pattern: str) -> bool:
        return case.subject == pattern or fnmatchcase(case.name, pattern)

    for pattern in patterns:
        if not any(matches(case, pattern) for case in cases):
            raise HarnessError(f"no case matches {pattern!r}; --list shows them all")
    return [case for case in cases if any(matches(case, p) for p in patterns or ["*"])]


def system_under_test(arguments: argparse.Namespace) -> System:
    if arguments.server == RocketMQ.name:
        return RocketMQ.small()
    return apogee(arguments)


def apogee(arguments: argparse.Namespace) -> Apogee:
    return Apogee(arguments.bin_dir) if arguments.bin_dir else Apogee.build()


def main() -> int:
    arguments = parse_arguments()
    clients = [client for name, client in CLIENTS.items() if name in (arguments.client or CLIENTS)]
    cases = select([case for client in clients for case in list_cases(client)], arguments.cases)
    if arguments.list:
        for case in cases:
            print(f"{case}  (Apogee only: {case.apogee_only})" if case.apogee_only else case)
        return 0
    if arguments.server != Apogee.name and not arguments.no_skip:
        for case in cases:
            if case.apogee_only:
                print(f"skip  {case}: {case.apogee_only}")
        cases = [case for case in cases if not case.apogee_only]
    own_tool = any(it.client.name == "mqadmin" or isinstance(it.client, Grpc) for it in cases)
    if arguments.server == Apogee.name or own_tool:
        os.environ["OWN_MQADMIN"] = str(apogee(arguments).bin_dir.resolve() / "mqadmin")
    return 0 if Suite(system_under_test(arguments)).run(cases) else 1


if __name__ == "__main__":
    # As an exception, SIGTERM unwinds through the code that ends our child processes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except HarnessError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
