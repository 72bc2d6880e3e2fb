"""Runs cases setup by setup, reports each result, and keeps the logs of failures."""

import shutil
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from driver.actions import Deployment
from driver.clients import OUTPUT
from driver.runner import Case, Runners
from driver.setups import SETUPS, Use
from harness import Cluster, HarnessError, RocketMQ, System

# Cases mostly wait, so two cores carry this many.
_WORKERS = 7
# These cases start RocketMQ, whose JVMs would hold up the others' clients.
_MOVING_WORKERS = 4


def _clients_in_turn(cases: list[Case]) -> list[Case]:
    """Mixes the clients, so that those which run side by side seldom need a second program."""
    turns: defaultdict[str, count[int]] = defaultdict(count)
    return sorted(cases, key=lambda case: next(turns[case.client.name]))


class Suite:
    def __init__(self, system: System) -> None:
        self._system = system
        self._folder = Path(tempfile.mkdtemp(prefix=f"{system.name}-", dir=OUTPUT))
        self._runners = Runners(self._folder)
        self._lock = threading.RLock()
        self._ending = False
        self._passed = 0
        self._failed: list[Case] = []

    def run(self, cases: list[Case]) -> bool:
        """Returns whether all cases passed."""
        for case in cases:
            if case.setup not in SETUPS:
                raise HarnessError(f"{case} asks for the unknown setup {case.setup!r}")
        try:
            for name in SETUPS:
                chosen = [case for case in cases if case.setup == name]
                if chosen and not self._is_private(name):
                    self._run_setup(name, chosen)
            alone = [case for case in cases if SETUPS[case.setup].use == Use.ALONE]
            self._run_all(alone, 1, self._run_privately)
            moving = [case for case in cases if SETUPS[case.setup].moving_from]
            self._run_all(moving, _MOVING_WORKERS, self._run_privately)
            done = alone + moving
            private = [it for it in cases if self._is_private(it.setup) and it not in done]
            # Up to six of RocketMQ's JVMs make one cluster.
            workers = 1 if isinstance(self._system, RocketMQ) else _WORKERS
            self._run_all(private, workers, self._run_privately)
        finally:
            self._end()
        self._summarise()
        return not self._failed

    def _is_private(self, name: str) -> bool:
        """Apogee starts so quickly that a cluster for each case beats taking turns on one."""
        use = SETUPS[name].use
        if use == Use.EXCLUSIVE:
            return not isinstance(self._system, RocketMQ)
        return use != Use.SHARED

    def _run_setup(self, name: str, cases: list[Case]) -> None:
        setup = SETUPS[name]
        failed_before = len(self._failed)
        with Cluster(self._system, self._folder / name) as cluster:
            try:
                deployment = setup.start(cluster)
            except HarnessError as error:
                for case in cases:
                    self._report(case, 0, str(error))
                return
            workers = _WORKERS if setup.use == Use.SHARED else 1
            self._run_all(cases, workers, lambda case: self._run_case(case, deployment))
        if len(self._failed) == failed_before:
            shutil.rmtree(cluster.folder)

    def _run_all(self, cases: list[Case], workers: int, run: Callable[[Case], None]) -> None:
        def unless_ending(case: Case) -> None:
            if not self._ending:
                run(case)

        with ThreadPoolExecutor(workers) as pool:
            try:
                list(pool.map(unless_ending, _clients_in_turn(cases)))
            except BaseException:
                self._end()  # Or the pool would wait for every remaining case.
                raise

    def _run_case(self, case: Case, deployment: Deployment) -> None:
        began = time.monotonic()
        failure = self._runners.run(case, deployment)
        if not self._ending:
            problems = [p for p in [failure, *self._revive(deployment.cluster)] if p is not None]
            self._report(case, time.monotonic() - began, *problems)

    def _run_privately(self, case: Case) -> None:
        began = time.monotonic()
        with Cluster(self._system, self._folder / f"{case.name}-{case.client.name}") as cluster:
            try:
                deployment = SETUPS[case.setup].start(cluster)
                failure = None if self._ending else self._runners.run(case, deployment)
            except HarnessError as error:
                failure = str(error)
            servers = cluster.servers.items()
            problems = [f"{name} ended by itself" for name, it in servers if it.crashed]
        if failure is not None:
            problems.insert(0, failure)
        if not self._ending:
            self._report(case, time.monotonic() - began, *problems)
        if not problems:
            shutil.rmtree(cluster.folder)

    def _revive(self, cluster: Cluster) -> list[str]:
        """Restarts servers that are down, so that one crash does not fail all later cases."""
        problems = []
        with self._lock:
            for server in cluster.servers.values():
                if not server.running:
                    problems.append(f"{server.home.name} was down at the end of the case")
                    try:
                        server.start()
                    except HarnessError as error:
                        problems.append(str(error))
        return problems

    def _report(self, case: Case, seconds: float, *problems: str) -> None:
        with self._lock:
            if problems:
                self._failed.append(case)
            else:
                self._passed += 1
            verdict = "FAIL" if problems else "ok  "
            print(f"{verdict}  {case} ({seconds:.1f} s)", *problems, sep="\n      ", flush=True)

    def _end(self) -> None:
        self._ending = True
        self._runners.kill()

    def _summarise(self) -> None:
        if self._failed:
            print("\nFailed:", *self._failed, sep="\n  ")
            print(f"Logs and data are in {self._folder}")
        else:
            shutil.rmtree(self._folder)
        print(f"{self._passed} passed, {len(self._failed)} failed")
