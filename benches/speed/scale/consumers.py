"""What a broker spends on many consumers that wait for messages which do not come."""

import asyncio
import io
import random
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass

from harness import HarnessError
from harness.wire import read_frame
from speed import load, meter
from speed.rows import Finding, Target
from speed.scale import traffic
from speed.scale.trial import Trial
from speed.subject import Subject

_GROUPS, _MEMBERS, _GROUPS_PER_TOPIC = 500, 20, 5
_MEMORY_MIB = Target("below", 200)
_IDLE_PERCENT = Target("below", 2)
# The Java client's periods.
_SUSPEND_SECONDS, _HEARTBEAT_SECONDS, _COMMIT_SECONDS, _REBALANCE_SECONDS = 15, 30, 5, 20
_PULL, _COMMIT, _HEARTBEAT, _LIST_MEMBERS = 11, 15, 34, 38
_SUCCESS, _NOTHING_NEW = 0, 19
_REPLY_FLAG, _ONE_WAY_FLAG, _MAY_WAIT = 1, 2, 2


def method() -> str:
    return f"""\
- **Consumers.** {_GROUPS} groups of {_MEMBERS} share {_GROUPS // _GROUPS_PER_TOPIC} topics. Each
  consumer has its own connection and queue, sends a heartbeat every {_HEARTBEAT_SECONDS} s, and
  renews a pull whenever its {_SUSPEND_SECONDS} s end. They are out of step with each other. CPU is
  taken over {_HEARTBEAT_SECONDS} s. For the last figure they also do the Java client's chores: a
  commit every {_COMMIT_SECONDS} s, and a query for the members every {_REBALANCE_SECONDS} s."""


def measure(trial: Trial) -> Iterator[Finding]:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    groups = trial.scaled(_GROUPS)
    with trial.start() as subject:
        # Only now, so that the broker has to raise its own.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        for topic in {_topic(group) for group in range(groups)}:
            load.create_topic(subject.broker.address, topic, _MEMBERS)
        yield from asyncio.run(_Crowd(subject).observe(groups, trial.scaled(_HEARTBEAT_SECONDS, 5)))


@dataclass
class _Crowd:
    subject: Subject
    joined: int = 0
    renewals: int = 0
    does_chores: bool = False

    async def observe(self, groups: int, seconds: int) -> list[Finding]:
        count = groups * _MEMBERS
        tasks = [
            asyncio.create_task(self._consume(*divmod(it, _MEMBERS), _SUSPEND_SECONDS * it / count))
            for it in range(count)
        ]
        watch = asyncio.create_task(self._watch(count, seconds))
        # A consumer ends only by an error.
        done, _ = await asyncio.wait([watch, *tasks], return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
        return watch.result()

    async def _watch(self, count: int, seconds: int) -> list[Finding]:
        async with asyncio.timeout(_SUSPEND_SECONDS + traffic.PATIENCE_SECONDS):
            while self.joined < count:
                await asyncio.sleep(0.1)
        await asyncio.sleep(_SUSPEND_SECONDS / 2)
        before = self.renewals
        idle = await asyncio.to_thread(meter.cpu_share, self.subject.pids, seconds)
        renewals = (self.renewals - before) / seconds
        self.does_chores = True
        busy = await asyncio.to_thread(meter.cpu_share, self.subject.pids, seconds / 3)
        work, memory = f"{count:,} consumers", max(self.subject.results.memory_mib)
        return [
            Finding(work, "peak anonymous memory", memory, "MiB", _MEMORY_MIB),
            Finding(work, "pulls renewed a second", renewals, ""),
            Finding(work, "CPU when idle, of one core", 100 * idle, "%", _IDLE_PERCENT),
            Finding(work, "the same with chores", 100 * busy, "%"),
        ]

    async def _consume(self, group: int, member: int, delay: float) -> None:
        await asyncio.sleep(delay)
        reader, writer = await asyncio.open_connection(*self.subject.broker.address.rsplit(":", 1))
        heartbeat, pull, commit, list_members = _requests(group, member)

        def repeat(frame: bytes, period: int) -> None:
            if not writer.is_closing():
                if frame is heartbeat or self.does_chores:
                    writer.write(frame)
                loop.call_later(period, repeat, frame, period)

        loop = asyncio.get_running_loop()
        try:
            writer.write(heartbeat)
            await _await_reply(reader, _HEARTBEAT)
            self.joined += 1
            periods = (_HEARTBEAT_SECONDS, _COMMIT_SECONDS, _REBALANCE_SECONDS)
            for frame, period in zip((heartbeat, commit, list_members), periods, strict=True):
                loop.call_later(random.uniform(0, period), repeat, frame, period)
            while True:
                started = time.monotonic()
                writer.write(pull)
                await _await_reply(reader, _PULL)
                if time.monotonic() - started < _SUSPEND_SECONDS - 1:
                    raise HarnessError("a pull was not held")
                self.renewals += 1
        finally:
            writer.close()


async def _await_reply(reader: asyncio.StreamReader, opaque: int) -> None:
    """Passes over other replies if they are good, and the broker's notices of new members."""
    while True:
        try:
            length = await reader.readexactly(4)
            frame = length + await reader.readexactly(int.from_bytes(length))
        except EOFError as error:
            raise HarnessError("the broker closed a consumer's connection") from error
        head, _ = read_frame(io.BytesIO(frame))
        if head["flag"] & _REPLY_FLAG:
            if head["code"] != (_NOTHING_NEW if head["opaque"] == _PULL else _SUCCESS):
                raise HarnessError(f"code {head['code']}: {head.get('remark')}")
            if head["opaque"] == opaque:
                return


def _topic(group: int) -> str:
    return f"waited-{group // _GROUPS_PER_TOPIC}"


def _requests(group: int, member: int) -> tuple[bytes, bytes, bytes, bytes]:
    """Each has its code for its opaque."""
    name, topic = f"waiting-{group}", _topic(group)
    everything = {"subString": "*", "expressionType": "TAG", "tagsSet": [], "codeSet": []}
    consumer = {
        "groupName": name,
        "consumeType": "CONSUME_PASSIVELY",
        "messageModel": "CLUSTERING",
        "consumeFromWhere": "CONSUME_FROM_LAST_OFFSET",
        "subscriptionDataSet": [
            {**everything, "topic": it, "subVersion": 1} for it in (topic, f"%RETRY%{name}")
        ],
    }
    beat = {"clientID": f"127.0.0.1@{group}#{member}", "consumerDataSet": [consumer]}
    place = {"consumerGroup": name, "topic": topic, "queueId": member, "commitOffset": 0}
    pull = {"queueOffset": 0, "maxMsgNums": 32, "sysFlag": _MAY_WAIT, "expressionType": "TAG"}
    pull |= {"suspendTimeoutMillis": _SUSPEND_SECONDS * 1000, "subVersion": 1}
    return (
        traffic.request(_HEARTBEAT, {}, traffic.json_body(beat), _HEARTBEAT),
        traffic.request(_PULL, {**place, **pull}, opaque=_PULL),
        traffic.request(_COMMIT, place, opaque=_COMMIT, flag=_ONE_WAY_FLAG),
        traffic.request(_LIST_MEMBERS, {"consumerGroup": name}, opaque=_LIST_MEMBERS),
    )
