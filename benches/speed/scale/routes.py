"""Route lookups on a name server that holds a large cluster."""

import itertools
import json
import random
import shutil
import socket
import statistics
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from harness import Cluster, HarnessError, RocketMQ, Server, ask
from speed import meter
from speed.rows import Finding, Target
from speed.scale import traffic
from speed.scale.trial import Trial
from speed.subject import BROKER_JVM_FLAGS

TIMES_BETTER = Target("at least", 3)
_GROUPS, _TOPICS, _GROUPS_PER_TOPIC = 100, 10_000, 8
_WARM_UP, _LOOKUPS = 300_000, 100_000
_WIDTHS = (64, 1), (4, 64)
_REGISTER = 103


def method(runs: int) -> str:
    return f"""\
- **Routes.** The masters and slaves of {_GROUPS} groups register as RocketMQ's brokers do, each on
  its own connection, with each of {_TOPICS:,} topics on {_GROUPS_PER_TOPIC} groups. Lookups go
  through all topics in a random order. After a warm-up of {_WARM_UP:,}, each figure is the median
  of {runs} runs of {_LOOKUPS:,}. All register again before each run, outside the time that counts.
  RocketMQ's name server has its broker's JVM flags."""


def measure(trial: Trial) -> Iterator[Finding]:
    system = trial.system
    if isinstance(system, RocketMQ):
        system = replace(system, namesrv_flags=BROKER_JVM_FLAGS)
    topics = [f"routed-{number}" for number in range(trial.scaled(_TOPICS))]
    chance = random.Random(0)
    tables: list[list[str]] = [[] for _ in range(trial.scaled(_GROUPS, _GROUPS_PER_TOPIC))]
    for topic in topics:
        for table in chance.sample(tables, _GROUPS_PER_TOPIC):
            table.append(topic)
    chance.shuffle(topics)
    lookups = itertools.cycle(
        [
            traffic.request(traffic.LOOK_UP, {"topic": it}, opaque=index)
            for index, it in enumerate(topics)
        ]
    )
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, trial.folder, ignore_errors=True)
        namesrv = stack.enter_context(Cluster(system, trial.folder)).start_namesrv()
        registrations = []
        for (group, table), broker_id in itertools.product(enumerate(tables), (0, 1)):
            connection = stack.enter_context(traffic.connect(namesrv.address))
            registrations.append((connection, _registration(connection, group, broker_id, table)))

        def run(count: int, width: tuple[int, int]) -> float:
            for connection, frame in registrations:
                traffic.call(connection, frame)
            _check_route(namesrv, topics[0])
            before = meter.cpu_seconds([namesrv.pid])
            made = traffic.pump(namesrv.address, itertools.islice(lookups, count), *width)
            return made / (meter.cpu_seconds([namesrv.pid]) - before)

        for width in _WIDTHS:
            run(trial.scaled(_WARM_UP // len(_WIDTHS)), width)
        for width in _WIDTHS:
            rate = statistics.median(run(trial.scaled(_LOOKUPS), width) for _ in range(trial.runs))
            work = f"{len(topics):,} routes, {width[0]} connections with {width[1]} in flight"
            yield Finding(work, "lookups per CPU-second", rate, "")


def _check_route(namesrv: Server, topic: str) -> None:
    fields = {"topic": topic, "acceptStandardJsonOnly": "true"}
    route = json.loads(ask(namesrv.address, traffic.LOOK_UP, fields).body)
    if [len(it["brokerAddrs"]) for it in route["brokerDatas"]] != [2] * _GROUPS_PER_TOPIC:
        raise HarnessError(f"a route lacks brokers: {route}")


def _registration(own: socket.socket, group: int, broker_id: int, topics: Sequence[str]) -> bytes:
    settings = {"readQueueNums": 8, "writeQueueNums": 8, "perm": 6, "order": False}
    rest = {"topicFilterType": "SINGLE_TAG", "topicSysFlag": 0, "attributes": {}}
    wrapper = {
        "dataVersion": {"counter": 1, "stateVersion": 0, "timestamp": 1},
        "topicConfigTable": {it: {"topicName": it, **settings, **rest} for it in topics},
    }
    body = traffic.json_body({"filterServerList": [], "topicConfigSerializeWrapper": wrapper})
    # An address that is ours, should the name server ever call it.
    address = "{}:{}".format(*own.getsockname())
    fields = {
        "clusterName": "DefaultCluster",
        "brokerName": f"broker-{group}",
        "brokerId": broker_id,
        "brokerAddr": address,
        "haServerAddr": address,
        "compressed": "false",
        "bodyCrc32": zlib.crc32(body) & 0x7FFF_FFFF,
    }
    return traffic.request(_REGISTER, fields, body)
