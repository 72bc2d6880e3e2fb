"""What a tenant's flood does to another tenant, and how well its limit holds. For Apogee alone."""

import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Cluster, System, run_tool
from speed import load, meter

NAME = "flood"
LIMIT_RATIO = 2
RATE = 5000
_SECONDS = 6
# The flood starts so much earlier, so that the brokers have agreed on their shares.
_LEAD_SECONDS = 2


@dataclass(frozen=True)
class Flood:
    title: str
    namespace: str
    connections: int
    in_flight: int


FLOODS = (
    Flood("Limited, with 64 in flight on 4 connections: slowed", "limited", 4, 64),
    Flood("Limited, with 1,024 in flight on 16 connections: refused", "limited", 16, 1024),
    Flood("Without a limit, with 1,024 in flight on 16 connections", "free", 16, 1024),
)


@dataclass(frozen=True)
class Outcome:
    flood: Flood
    stored_per_second: float
    # Of the other tenant, in microseconds.
    quiet_p99: float
    p99: float
    # The time that a hypervisor withheld during the pairs, in percent of all cores.
    stolen_percent: float


def measure(system: System, mqadmin: Path, runs: int, folder: Path) -> list[Outcome]:
    try:
        with Cluster(system, folder) as cluster:
            cluster.start_namesrv()
            cluster.start_controllers(1)
            for name in ("broker-a", "broker-b"):
                cluster.start_broker(name, {"controllerAddr": cluster.controller_addr})
            tenants = _Tenants(mqadmin, cluster.namesrv_addr)
            return [tenants.outcome(flood, runs) for flood in FLOODS]
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def method(runs: int) -> str:
    return f"""\
- Two masters and a controller share the cores with both load generators. The limited namespace has
  `publishRate={RATE}/s`, and `mqadmin bench flood` sends it 128-byte messages on both masters, with
  those connections to each.
- The other tenant is timed from a send to its receipt by a waiting consumer, for {_SECONDS} s
  without the flood and then for as long with it. Each figure is the median of {runs} such pairs.
- The rate counts the flood's stored messages over {_SECONDS + 2 * _LEAD_SECONDS} s and until its
  last reply, so it includes the burst at its start.
- "Stolen" is the cores' time that the hypervisor gave to other machines. Above about 1 % it sets
  the quiet p99, and so flatters the ratio."""


class _Tenants:
    def __init__(self, mqadmin: Path, namesrv_addr: str) -> None:
        self._mqadmin, self._namesrv_addr = mqadmin, namesrv_addr
        time.sleep(1)  # For the controller to elect itself.
        for name in ("calm", "limited", "free"):
            self._run("updateTenant", f"--tenant={name}")
            self._run("updateNamespace", f"--tenant={name}", f"--namespace={name}")
        self._run("setPolicy", "--namespace=limited", f"publishRate={RATE}/s")
        self._calm_p99()

    def outcome(self, flood: Flood, runs: int) -> Outcome:
        before = meter.stolen_and_all_ticks()
        samples = [self._sample(flood) for _ in range(runs)]
        stolen, ticks = (b - a for a, b in zip(before, meter.stolen_and_all_ticks(), strict=True))
        print(f"{flood.title}: {[[round(it) for it in sample] for sample in samples]}")
        rate, quiet, loud = (statistics.median(each) for each in zip(*samples, strict=True))
        return Outcome(flood, rate, quiet, loud, 100 * stolen / ticks)

    def _sample(self, flood: Flood) -> tuple[float, float, float]:
        quiet = self._calm_p99()
        width = [f"--connections={flood.connections}", f"--in-flight={flood.in_flight}"]
        with ThreadPoolExecutor(1) as pool:
            seconds = _SECONDS + 2 * _LEAD_SECONDS
            flooded = pool.submit(self._bench, "flood", flood.namespace, seconds, *width)
            time.sleep(_LEAD_SECONDS)
            loud = self._calm_p99()
            return flooded.result()["messages_per_second"], quiet, loud

    def _calm_p99(self) -> float:
        return float(self._bench("receipt", "calm", _SECONDS)["latency_micros"]["p99"])

    def _bench(self, workload: str, namespace: str, seconds: int, *flags: str) -> Any:
        names = [f"--topic={namespace}%bench", f"--group={namespace}%bench"]
        words = [workload, *names, f"--duration={seconds}", *flags]
        return load.bench_report(self._mqadmin, self._namesrv_addr, words)

    def _run(self, *words: str) -> None:
        run_tool([self._mqadmin, *words, "-n", self._namesrv_addr])
