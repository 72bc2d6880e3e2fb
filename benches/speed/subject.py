"""One system's running broker or group, and the measurements that can be taken of it."""

import itertools
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from harness import Cluster, Config, Group, HarnessError, Replication, RocketMQ, Server, System
from speed import load, meter
from speed.rows import Finding, Row, Sample

BROKER_JVM_FLAGS = ("-Xms4g", "-Xmx4g", "-XX:+UseG1GC", "-XX:+AlwaysPreTouch")
PROXY_JVM_FLAGS = ("-Xms2g", "-Xmx2g", "-XX:+UseG1GC", "-XX:+AlwaysPreTouch")

# By default RocketMQ refuses requests that a pause has kept waiting, which would end the run.
PATIENT_ROCKETMQ: Config = {
    "waitTimeMillsInSendQueue": 60_000,
    "waitTimeMillsInAckQueue": 60_000,
    "waitTimeMillsInTransactionQueue": 60_000,
    "osPageCacheBusyTimeOutMills": 60_000,
}
# The same for a pause of its slave. And its controller mode is to promise what Apogee's does.
_REPLICATING_ROCKETMQ: Mapping[Replication, Config] = {
    "async": {},
    "sync": {"slaveTimeout": 60_000},
    "controller": {"slaveTimeout": 60_000, "allAckInSyncStateSet": True},
}


@dataclass
class Results:
    """All that was measured of one system."""

    samples: dict[str, list[Sample]] = field(default_factory=lambda: defaultdict(list))
    memory_mib: list[float] = field(default_factory=list)
    # Of one core; a reading for each broker that was warmed up.
    idle_shares: list[float] = field(default_factory=list)
    # Of the stage that Apogee runs alone.
    findings: list[Finding] = field(default_factory=list)


@dataclass
class Subject:
    cluster: Cluster
    broker: Server
    mqadmin: Path
    results: Results
    # If the broker is the master of one.
    group: Group | None = None
    idle_share: float = 0

    @property
    def pids(self) -> list[int]:
        """The processes whose CPU counts: all but the name server."""
        cluster = self.cluster
        return [it.pid for it in [*cluster.brokers, *cluster.controllers, *cluster.proxies]]

    @property
    def name(self) -> str:
        return self.cluster.system.name

    @property
    def is_rocketmq(self) -> bool:
        return isinstance(self.cluster.system, RocketMQ)

    def bench(self, row: Row, count: int) -> load.Outcome:
        return load.bench(self.mqadmin, self.cluster.namesrv_addr, row, count)

    def measure_idle(self, seconds: float) -> None:
        if self.group:
            self.group.await_caught_up()
        time.sleep(2 * meter.QUIET_SECONDS)
        self.idle_share = meter.cpu_share(self.pids, seconds)
        self.results.idle_shares.append(self.idle_share)

    def settle(self) -> tuple[float, float]:
        if self.group:
            self.group.await_caught_up()
        return meter.settle(self.pids, self.idle_share)

    @contextmanager
    def prepare(self, row: Row, backlog: int) -> Iterator[load.Load]:
        """Creates the row's topic, stores its backlog and provides its load."""
        sends = replace(row, workload="send", flags=())
        if row.workload in ("sdk", "sdk-pop"):
            load.create_for_sdk(self.mqadmin, self.cluster.namesrv_addr, row)
            with load.java_sdk(self.cluster.start_grpc(), row, self.cluster.folder / "sdk") as sdk:
                # A new group starts at the end, so it must have its place before the backlog comes.
                self.bench(sends, 1)
                sdk(1)
                self.bench(sends, max(backlog, 1))
                yield sdk
            return
        self.bench(sends, max(backlog, 1))
        if row.workload == "java":
            home = self.cluster.folder / "java"
            with load.java_sender(self.cluster.namesrv_addr, row, home) as sender:
                yield sender
        elif row.workload == "pop":
            # A group can pop the backlog only once.
            groups = (f"--group=bench-pop-{number}" for number in itertools.count())
            yield lambda count: self.bench(replace(row, flags=(*row.flags, next(groups))), count)
        else:
            yield partial(self.bench, row)

    def measure(self, row: Row, run: load.Load, count: int) -> Sample:
        """One run, charged also with the flushing, indexing and deferred work that follow it."""
        in_sync = self._in_sync_epoch()
        before = meter.cpu_seconds(self.pids)
        outcome = run(count)
        time.sleep(row.deferred_seconds)
        quiet_from, quiet_to = self.settle()
        # RocketMQ polls while idle, and our waiting must not count against it.
        polling = self.idle_share * row.deferred_seconds
        cpu = (quiet_from - polling if self.is_rocketmq else quiet_to) - before
        if self._in_sync_epoch() != in_sync:
            raise HarnessError(f"{self.name}: the slave left the in-sync set during a run")
        return {**outcome.sample, "cpu": cpu * 1e6 / outcome.messages}

    def _in_sync_epoch(self) -> int | None:
        """A master that has dropped its slave waits for nobody, which would flatter it."""
        if self.group and self.group.replication == "controller":
            return int(self.group.in_sync_set()["syncStateSetEpoch"])
        return None

    def measure_restart(self, row: Row, count: int) -> Sample:
        """Kills the broker right after a burst, so that it has an unflushed tail to recover."""
        self.bench(row, count)
        self.broker.kill()
        return {"restart": self.time_start(row)}

    def time_start(self, row: Row) -> float:
        """Starts the broker, and returns the milliseconds until it has acknowledged a send."""
        with ThreadPoolExecutor(1) as pool:
            started = time.monotonic()
            start = pool.submit(self.broker.start)
            try:
                load.await_first_send(
                    self.broker.address, row, lambda: start.done() and not self.broker.running
                )
                return (time.monotonic() - started) * 1e3
            finally:
                start.result()


@contextmanager
def start_subject(
    system: System,
    config: Config,
    folder: Path,
    mqadmin: Path,
    results: Results,
    grpc: bool = False,
) -> Iterator[Subject]:
    """A name server and a broker on an empty store, which is deleted afterwards."""
    extra = PATIENT_ROCKETMQ if isinstance(system, RocketMQ) else {}
    try:
        with Cluster(system, folder, grpc) as cluster:
            cluster.start_namesrv()
            broker = cluster.start_broker(config={**config, **extra})
            if grpc:
                cluster.start_grpc()
            print(f"{system.name}: broker {broker.address}, pid {broker.pid}")
            with meter.watch_memory(broker, results.memory_mib):
                yield Subject(cluster, broker, mqadmin, results)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def start_replicated_subject(
    system: System, replication: Replication, folder: Path, mqadmin: Path, results: Results
) -> Iterator[Subject]:
    """The same with a slave, and with a controller if the group needs one."""
    config: Config = {}
    if isinstance(system, RocketMQ):
        config = {**PATIENT_ROCKETMQ, **_REPLICATING_ROCKETMQ[replication]}
    try:
        with Cluster(system, folder) as cluster:
            cluster.start_namesrv()
            if replication == "controller":
                cluster.start_controllers(1)
            group = Group.start(cluster, "broker-a", replication, 2, config)
            subject = Subject(cluster, group.replicas[0], mqadmin, results, group)
            print(f"{system.name}: {replication} group, pids {subject.pids}")
            yield subject
    finally:
        shutil.rmtree(folder, ignore_errors=True)
