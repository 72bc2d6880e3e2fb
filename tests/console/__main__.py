"""Runs the cases in Chromium, one after another."""

import argparse
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from playwright.sync_api import sync_playwright

from console.browser import Visitor, launch
from console.cases import access, actions, pages, safety, states
from console.sites import Sites
from harness import TARGET, Apogee

Case = Callable[[Visitor, Sites], None]

# Pages come late, so that their charts have something to show.
CASES: dict[str, Case] = {
    name.removeprefix("test_"): case
    for module in (actions, safety, access, pages, states)
    for name, case in vars(module).items()
    if name.startswith("test_")
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/console/run", description=__doc__)
    parser.add_argument("--bin-dir", type=Path, help="the executables; by default it builds them")
    parser.add_argument("--screenshots", type=Path, help="a folder for pictures of the pages")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")

    system = Apogee(options.bin_dir.resolve()) if options.bin_dir else Apogee.build()
    (TARGET / "console").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=TARGET / "console"))
    names = options.cases or list(CASES)
    failed = []
    with ExitStack() as stack:
        sites = Sites(system, folder, stack)
        browser = launch(stack.enter_context(sync_playwright()))
        for name in names:
            started = time.monotonic()
            if not run(CASES[name], Visitor(browser, options.screenshots), sites, folder / name):
                failed.append(name)
            outcome = "FAILED" if name in failed else "ok"
            print(f"{outcome:6} {name} ({time.monotonic() - started:.1f} s)", flush=True)
    print(f"{len(names) - len(failed)} passed, {len(failed)} failed")
    if failed:
        print(f"The servers' logs and pictures of the failures are in {folder}")
        return 1
    shutil.rmtree(folder)
    return 0


def run(case: Case, visitor: Visitor, sites: Sites, evidence: Path) -> bool:
    try:
        case(visitor, sites)
        visitor.check_conduct()
    except Exception:
        traceback.print_exc()
        visitor.page.screenshot(path=evidence.with_suffix(".png"), full_page=True)
        return False
    finally:
        visitor.leave()
    return True


if __name__ == "__main__":
    sys.exit(main())
