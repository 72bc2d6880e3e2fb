"""Lists the Python SDK's cases, which are in subjects/, or runs those that the driver names."""

import sys
import traceback
from contextlib import closing

import protocol
from env import Env
from subjects import Case, all_cases


def run(case: Case, env: Env) -> list[str]:
    try:
        with closing(env):
            case.run(env)
    except Exception as failure:
        traceback.print_exc()
        frames = traceback.extract_tb(failure.__traceback__)
        lines = [it.line for it in frames if it.filename == case.run.__code__.co_filename]
        return ["fail", " ".join(f"{failure!r} at {lines[-1:]}".split())]
    return ["pass"]


def main() -> None:
    cases = all_cases()
    if sys.argv[1:] == ["list"]:
        for name, case in cases.items():
            protocol.tell(name, case.setup, case.apogee_only)
        return
    while fields := protocol.listen():
        name, namesrv, _masters, addresses = fields
        print("===", name, file=sys.stderr)
        protocol.tell(*run(cases[name], Env(namesrv, addresses)))


main()
