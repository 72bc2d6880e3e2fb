"""How fast and how soon a topic reaches another cluster. For Apogee alone."""

import json
import shutil
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from harness import Cluster, Gateway, HarnessError, RequestError, System, ask, run_tool
from speed import load
from speed.rows import Finding, Target

NAME = "regions"
_ROUND_TRIP_MILLIS = 100
_MESSAGES = 3_000_000
_RATE, _RATE_SECONDS = 20_000, 5
_PROBES, _COMMITS = 200, 10
_PATIENCE_SECONDS = 120
_PULL, _GET_OFFSET, _COMMIT, _GET_LINKS = 11, 14, 15, 7071
_QUEUE = {"topic": "probe", "queueId": "0", "consumerGroup": "probe"}


def measure(system: System, mqadmin: Path, runs: int, scale: float, folder: Path) -> list[Finding]:
    try:
        with ExitStack() as stack:

            def start(name: str, gateway: Gateway | None = None) -> _Region:
                cluster = stack.enter_context(Cluster(system, folder / name))
                cluster.gateway = gateway
                return _Region.start(cluster, mqadmin)

            east, near = start("east"), start("near")
            far = start("far", Gateway(_ROUND_TRIP_MILLIS / 2000))
            for remote in (near, far):
                east.run("updateRemoteCluster", f"-c={remote.name}", f"--namesrv={remote.door}")
            count = round(_MESSAGES * scale)
            return [
                *_speed([_drain(east, near, far, f"drain-{n}", count) for n in range(runs)]),
                *_latency(east, near, far),
                _rate(east, near),
                _outage(east, near, count, runs),
            ]
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def method(runs: int) -> str:
    return f"""\
- Three clusters of a name server, a controller and a master share the cores. The far one is behind
  a proxy in Python that holds all bytes for {_ROUND_TRIP_MILLIS // 2} ms each way. It drops no
  packet and has no window to fill, as a real line would.
- A backlog is {_MESSAGES:,} sends, as in the first row under Results. All have the same body, so
  they compress better than most. It is timed from `setPolicy` until the sender has its last reply.
  These figures and that of the outage are medians of {runs} runs.
- At light load, {_PROBES} single sends are each timed until a waiting pull returns the copy.
  Then {_COMMITS} commits on the idle topic are timed until the far cluster gives the same offset.
- `replicatorRate` is timed over {_RATE_SECONDS} s of a backlog, from a second after its start."""


@dataclass(frozen=True)
class _Region:
    cluster: Cluster
    mqadmin: Path

    @staticmethod
    def start(cluster: Cluster, mqadmin: Path) -> "_Region":
        region = _Region(cluster, mqadmin)
        cluster.start_namesrv()
        cluster.start_controllers(1)
        keys = {"controllerAddr": cluster.controller_addr, "brokerClusterName": region.name}
        cluster.start_broker(config=keys)
        time.sleep(1)  # For the controller to elect itself.
        return region

    @property
    def name(self) -> str:
        return self.cluster.folder.name

    @property
    def door(self) -> str:
        gateway = self.cluster.gateway
        return gateway.addresses["namesrv-0"] if gateway else self.cluster.namesrv_addr

    @property
    def broker(self) -> str:
        return self.cluster.brokers[0].address

    def run(self, *words: str) -> None:
        run_tool([self.mqadmin, *words, "-n", self.cluster.namesrv_addr])

    def send(self, topic: str, count: int) -> float:
        """Returns the rate."""
        words = ["send", f"--topic={topic}", f"--count={count}"]
        report = load.bench_report(self.mqadmin, self.cluster.namesrv_addr, words)
        return float(report["messages_per_second"])

    def copy(self, topic: str, to: "list[_Region]", *policy: str) -> None:
        names = ",".join(it.name for it in to) or "none"
        self.run("setPolicy", f"-t={topic}", f"replicationClusters={names}", *policy)

    def copied(self, topic: str, to: "_Region") -> int:
        links = json.loads(ask(self.broker, _GET_LINKS, {"topic": topic}).body)
        return sum(q["position"] for it in links if it["remote"] == to.name for q in it["queues"])


def _seconds_until(holds: Callable[[], bool]) -> float:
    started = time.monotonic()
    while time.monotonic() < started + _PATIENCE_SECONDS:
        with suppress(RequestError):
            if holds():
                return time.monotonic() - started
        time.sleep(0.01)
    raise HarnessError("the other cluster did not follow")


def _drain(east: _Region, near: _Region, far: _Region, topic: str, count: int) -> list[float]:
    """The rates of sending, and of copying to each."""

    def rate(remote: _Region) -> float:
        time.sleep(2)  # For the flushing and indexing of the step before.
        started = time.monotonic()
        east.copy(topic, [remote])
        _seconds_until(lambda: east.copied(topic, remote) == count)
        return count / (time.monotonic() - started)

    rates = [east.send(topic, count), rate(near), rate(far)]
    east.copy(topic, [])
    print(f"sent, copied near and copied far, a second: {[round(it) for it in rates]}")
    return rates


def _speed(runs: list[list[float]]) -> list[Finding]:
    sent, near, far = (statistics.median(each) for each in zip(*runs, strict=True))
    half, distant = Target("at least", 50), f"Backlog, {_ROUND_TRIP_MILLIS} ms round trip"
    return [
        Finding("Local sends", "messages a second", sent, ""),
        Finding("Backlog, on loopback", "messages a second", near, ""),
        Finding("Backlog, on loopback", "of the local sends", 100 * near / sent, "%", half),
        Finding(distant, "messages a second", far, ""),
        Finding(distant, "of that on loopback", 100 * far / near, "%", half),
    ]


def _latency(east: _Region, near: _Region, far: _Region) -> list[Finding]:
    load.create_topic(east.broker, "probe")
    east.copy("probe", [near, far], "replicateSubscriptions=true")
    load.send_one(east.broker, "probe", 128)
    _seconds_until(lambda: east.copied("probe", near) == east.copied("probe", far) == 1)
    findings = []
    with ThreadPoolExecutor(2) as pool:

        def probe(offset: int) -> list[float]:
            arrivals = [pool.submit(_arrival, it, offset) for it in (near, far)]
            time.sleep(0.02)
            sent_at = time.monotonic()
            load.send_one(east.broker, "probe", 128)
            return [1e3 * (it.result() - sent_at) for it in arrivals]

        samples = zip(*(probe(1 + n) for n in range(_PROBES)), strict=True)
    for millis, round_trip in zip(samples, (0, _ROUND_TRIP_MILLIS), strict=True):
        work = "Light load, " + (f"{round_trip} ms round trip" if round_trip else "on loopback")
        limit, cuts = Target("at most", 10 + round_trip), statistics.quantiles(millis, n=100)
        findings.append(Finding(work, "median until readable", cuts[49], "ms", limit))
        findings.append(Finding(work, "p99", cuts[98], "ms", limit))

    def follow(offset: str) -> float:
        ask(east.broker, _COMMIT, {**_QUEUE, "commitOffset": offset})
        return _seconds_until(
            lambda: ask(far.broker, _GET_OFFSET, _QUEUE).fields["offset"] == offset
        )

    longest = 1e3 * max(follow(str(1 + n)) for n in range(_COMMITS))
    work, limit = f"Progress, {_ROUND_TRIP_MILLIS} ms round trip", Target("at most", 2000)
    return [*findings, Finding(work, "longest time to follow", longest, "ms", limit)]


def _arrival(region: _Region, offset: int) -> float:
    fields = {**_QUEUE, "queueOffset": str(offset), "maxMsgNums": "1", "subscription": "*"}
    fields |= {"sysFlag": "6", "suspendTimeoutMillis": "5000", "commitOffset": "0"}
    ask(region.broker, _PULL, {**fields, "subVersion": "0"})
    return time.monotonic()


def _rate(east: _Region, near: _Region) -> Finding:
    east.send("limited", 2 * _RATE * _RATE_SECONDS)
    east.copy("limited", [near], f"replicatorRate={_RATE}/s")
    time.sleep(1)
    started, before = time.monotonic(), east.copied("limited", near)
    time.sleep(_RATE_SECONDS)
    rate = (east.copied("limited", near) - before) / (time.monotonic() - started)
    east.copy("limited", [])
    miss, limit = 100 * abs(rate / _RATE - 1), Target("at most", 10)
    return Finding(f"`replicatorRate={_RATE}/s`", "off by", miss, "%", limit)


def _outage(east: _Region, near: _Region, count: int, runs: int) -> Finding:
    for topic in ("plain", "owed"):
        east.send(topic, 1)
    east.copy("owed", [near])
    _seconds_until(lambda: east.copied("owed", near) == 1)
    near.cluster.brokers[0].pause()
    pairs = [[east.send(topic, count // 2) for topic in ("plain", "owed")] for _ in range(runs)]
    print(f"sent to a plain topic and to one whose remote hangs: {pairs}")
    plain, owed = (statistics.median(each) for each in zip(*pairs, strict=True))
    return Finding("Sends while the remote hangs", "of a plain topic's", 100 * owed / plain, "%")
