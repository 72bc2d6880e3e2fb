"""How long a group in controller mode takes no writes after it loses its master."""

import shutil
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness import Cluster, Group, HarnessError, RequestError, RocketMQ, System
from speed import load


@dataclass(frozen=True)
class Fault:
    name: str
    title: str
    # How soon Apogee's new master must take a write.
    limit_millis: int | None = None


FAULTS = _KILL, _SWITCH, _HANG = (
    Fault("failover-kill", "SIGKILL", 1000),
    Fault("failover-switch", "Planned switch"),
    Fault("failover-hang", "SIGSTOP", 4000),
)
# Values of `pollNameServerInterval`: a short one, and the default.
POLL_MILLIS = _SHORT_POLL, _DEFAULT_POLL = (1000, 30_000)

# Six brokers run at once, and they carry next to no load.
_ROCKETMQ = RocketMQ(broker_flags=("-Xmx1g",))
_PROBE_PERIOD_MILLIS = 10
_SEND_PAUSE_MILLIS = 20
_PATIENCE_SECONDS = 180


@dataclass
class Times:
    """What one fault cost one system in each run, in milliseconds."""

    first_write: list[float] = field(default_factory=list)
    # By poll interval.
    outages: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))


# By the names of the system and of the fault.
Results = Mapping[tuple[str, str], Times]


def measure(systems: Sequence[System], faults: Sequence[Fault], runs: int, folder: Path) -> Results:
    results = {(system.name, fault.name): Times() for system in systems for fault in faults}
    systems = [_ROCKETMQ if isinstance(system, RocketMQ) else system for system in systems]
    for _ in range(runs):
        try:
            _run(systems, faults, folder, results)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    return results


def method(runs: int) -> str:
    figures = "from one run" if runs == 1 else f"the median of {runs} runs"
    return f"""\
- Each system has a name server, a controller, and for each fault a group of two replicas, with
  default settings. RocketMQ's brokers run with `{" ".join(_ROCKETMQ.broker_flags)}`. A killed or
  stopped master does not come back. Each figure is {figures}.
- The first write is timed from the signal, or from the request that `electMaster` sends. A probe
  asks the name server for the master every {_PROBE_PERIOD_MILLIS} ms, and sends to it once it is
  the other replica.
- The producers are RocketMQ's Java client with default settings, apart from
  `pollNameServerInterval`. Each sends synchronously, with {_SEND_PAUSE_MILLIS} ms between sends. A
  run of failed sends lasts from the start of its first send to the next `SEND_OK`.
- The fault comes within about two seconds of a producer's start, and so of its first poll. For the
  default interval that is close to the worst moment; at a random moment, the wait for the next
  poll is half the interval on average.
- The faults come one at a time. Only the producers that wait for their 30 s poll overlap with the
  faults in other groups."""


def _run(
    systems: Sequence[System], faults: Sequence[Fault], folder: Path, results: Results
) -> None:
    with ExitStack() as stack:
        groups = {}
        for system in systems:
            print(f"{system.name}: starting a group for each fault")
            cluster = stack.enter_context(Cluster(system, folder / system.name))
            cluster.start_namesrv()
            cluster.start_controllers(1)
            for fault in faults:
                group = Group.start(cluster, fault.name, "controller", 2, {})
                load.create_topic(group.master().address, _topic(group))
                groups[system.name, fault] = group
        for group in groups.values():
            group.await_topics()
            group.await_caught_up()

        command = load.java_program("JavaWitness", folder / "java", ["-Xmx128m"])
        waiting = []
        for (name, fault), group in groups.items():
            times = results[name, fault.name]
            witness = stack.enter_context(_witness(command, group))
            times.first_write.append(_inflict(fault, group))
            print(f"{name}: {fault.name}: first write after {times.first_write[-1]:,.0f} ms")
            witness.tell_switched()
            times.outages[_SHORT_POLL].append(witness.outage(_SHORT_POLL))
            waiting.append((witness, times))
        for witness, times in waiting:
            times.outages[_DEFAULT_POLL].append(witness.outage(_DEFAULT_POLL))


def _topic(group: Group) -> str:
    return f"bench-{group.name}"


def _inflict(fault: Fault, group: Group) -> float:
    """Returns the milliseconds until the other replica has taken a write."""
    old, new = group.replicas
    if group.master() is not old:
        raise HarnessError(f"{group.name} changed its master before the fault")
    started = time.monotonic()
    if fault == _KILL:
        old.kill()
    elif fault == _HANG:
        old.pause()
    else:
        group.elect(new)
    while True:
        try:
            if group.master() is new:
                load.send_one(new.address, _topic(group), 128)
                return (time.monotonic() - started) * 1e3
            refusal = "the route has not changed"
        except RequestError as error:
            refusal = str(error)
        if time.monotonic() - started > _PATIENCE_SECONDS:
            raise HarnessError(f"{group.name} has no new master: {refusal}")
        time.sleep(_PROBE_PERIOD_MILLIS / 1000)


class _Witness:
    """Talks to JavaWitness.java."""

    def __init__(self, jvm: subprocess.Popen[str]) -> None:
        self._jvm = jvm
        self._lines: list[str] = []

    def await_ready(self) -> None:
        self._line("ready")

    def tell_switched(self) -> None:
        print(file=self._jvm.stdin, flush=True)

    def outage(self, poll_millis: int) -> float:
        return float(self._line(f"outage {poll_millis} ").split()[-1])

    def _line(self, start: str) -> str:
        assert self._jvm.stdout
        watchdog = threading.Timer(_PATIENCE_SECONDS, self._jvm.kill)
        watchdog.start()
        try:
            # The producers end in any order, and the client's logging writes to the same stream.
            while not (found := [line for line in self._lines if line.startswith(start)]):
                self._lines.append(self._jvm.stdout.readline())
                if not self._lines[-1]:
                    raise HarnessError(f"the Java producers ended without saying {start!r}")
            return found[0]
        finally:
            watchdog.cancel()


@contextmanager
def _witness(command: list[str], group: Group) -> Iterator[_Witness]:
    arguments = [group.cluster.namesrv_addr, _topic(group), _SEND_PAUSE_MILLIS, *POLL_MILLIS]
    line = [*command, *map(str, arguments)]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:
        try:
            witness = _Witness(jvm)
            witness.await_ready()
            yield witness
        finally:
            jvm.kill()
