"""Sends that are spread over very many queues, against the same on 16."""

import itertools
import resource
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import HarnessError, ask
from speed import load, meter
from speed.rows import WARM_UP_MESSAGES, Finding, Target
from speed.scale import traffic
from speed.scale.trial import Trial
from speed.subject import Subject

_TOPICS, _QUEUES_EACH, _FEW = 1000, 100, 16
_SECONDS, _LAG_LIMIT_SECONDS = 30, 90
_END_OFFSET = 30
_SHARE = Target("at least", 50)


def method() -> str:
    maps = int(Path("/proc/sys/vm/max_map_count").read_text())
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return f"""\
- **Queues.** 128-byte sends go to the queues in turn for {_SECONDS} s, with 64 in flight on each
  of 4 connections: first to {_FEW} queues, then to {_TOPICS:,} topics of {_QUEUES_EACH}, after a
  first send to each. Time runs until the last send is in its queue. A checkpoint is due every 5 s.
  The generator is in Python.
  `vm.max_map_count` is {maps:,}, and the open-file limit {files:,}."""


def measure(trial: Trial) -> Iterator[Finding]:
    seconds = trial.scaled(_SECONDS, least=2)
    topics = [f"many-{number}" for number in range(trial.scaled(_TOPICS))]
    with trial.start() as subject:
        subject.measure_idle(1)
        few = _Spread(subject, ["few"], _FEW)
        few.send(itertools.islice(few.sends, trial.scaled(WARM_UP_MESSAGES)))
        few_rate, cpu = few.send(traffic.during(seconds, few.sends))
        yield Finding(f"{_FEW} queues", "sends a second", few_rate, "")
        yield Finding(f"{_FEW} queues", "CPU per message", cpu, "µs")

        many = _Spread(subject, topics, _QUEUES_EACH)
        work = f"{len(many.queues):,} queues"
        rate, _ = many.send(itertools.islice(many.sends, len(many.queues)))
        yield Finding(work, "first sends a second", rate, "")
        rate, cpu = many.send(traffic.during(seconds, many.sends))
        yield Finding(work, "sends a second", rate, "")
        yield Finding(work, f"of the rate on {_FEW}", 100 * rate / few_rate, "%", _SHARE)
        yield Finding(work, "CPU per message", cpu, "µs")
        yield Finding(work, "peak anonymous memory", max(subject.results.memory_mib), "MiB")
        yield Finding(work, "descriptors", meter.descriptors(subject.broker.pid), "")
        yield Finding(work, "memory maps", meter.maps(subject.broker.pid), "")


class _Spread:
    """New topics, and sends to their queues in turn."""

    def __init__(self, subject: Subject, topics: Sequence[str], queues_each: int) -> None:
        for topic in topics:
            load.create_topic(subject.broker.address, topic, queues_each)
        self.queues = [(topic, queue) for queue in range(queues_each) for topic in topics]
        self.sends = traffic.sends(self.queues)
        self._subject, self._sent = subject, 0

    def send(self, sends: Iterator[bytes]) -> tuple[float, float]:
        """Returns the rate, and the microseconds of CPU for a send and the work that follows it."""
        before, started = meter.cpu_seconds(self._subject.pids), time.monotonic()
        count = traffic.pump(self._subject.broker.address, sends)
        self._sent += count
        self._await_last()
        rate = count / (time.monotonic() - started)
        return rate, (self._subject.settle()[0] - before) * 1e6 / count

    def _await_last(self) -> None:
        """RocketMQ acknowledges a send before it is in its queue, even if it never gets there."""
        rounds, index = divmod(self._sent - 1, len(self.queues))
        topic, queue = self.queues[index]
        broker, fields = self._subject.broker, {"topic": topic, "queueId": str(queue)}
        deadline = time.monotonic() + _LAG_LIMIT_SECONDS
        while int(ask(broker.address, _END_OFFSET, fields).fields["offset"]) <= rounds:
            if time.monotonic() > deadline:
                raise HarnessError(
                    f"a send was not in its queue {_LAG_LIMIT_SECONDS} s after its reply, "
                    f"with {meter.maps(broker.pid):,} memory maps in use"
                )
            time.sleep(0.01)
