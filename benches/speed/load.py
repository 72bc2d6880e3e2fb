"""The sources of load: `mqadmin bench`, the stock Java client and SDK, and single requests."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import (
    ROOT,
    HarnessError,
    RequestError,
    ask,
    client_class_path,
    grpc_client_class_path,
    java_command,
    run_tool,
)
from speed.rows import GRPC_INVISIBLE_SECONDS, Row, Sample

_JAVA_THREADS = 64
_RECEIVING_THREADS = 4
_PROBE_PERIOD_SECONDS = 0.001
_PROBE_LIMIT_SECONDS = 120
_CREATE_TOPIC, _SEND, _LIST_TIMERS = 17, 310, 7001


@dataclass(frozen=True)
class Outcome:
    """What a generator did, in its own account."""

    messages: int
    sample: Sample


# Sends or pulls about so many messages.
Load = Callable[[int], Outcome]


def topic(row: Row) -> str:
    return f"bench-{row.name}"


def bench(mqadmin: Path, namesrv_addr: str, row: Row, count: int) -> Outcome:
    workload = "send" if row.workload in ("java", "restart") else row.workload
    flags: dict[str, str | int] = {"topic": topic(row), "count": count}
    if workload not in ("pull", "pop"):
        flags["size"] = row.body_bytes
    if workload != "receipt":
        flags |= {"connections": row.connections, "in-flight": row.in_flight}
    words = [workload, *(f"--{flag}={value}" for flag, value in flags.items()), *row.flags]
    if row.spin:
        words.append("--spin")
    return _outcome(bench_report(mqadmin, namesrv_addr, words))


def bench_report(mqadmin: Path, namesrv_addr: str, words: list[str]) -> Any:
    """Runs `mqadmin bench` with these words, and returns its JSON report."""
    command = [str(mqadmin), "bench", *words, "--json"]
    env = {**os.environ, "NAMESRV_ADDR": namesrv_addr}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise HarnessError(f"mqadmin bench {words[0]} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def java_program(name: str, home: Path, flags: Sequence[str]) -> list[str]:
    """Compiles one of the programs in benches/, and returns the command that runs it."""
    jars = grpc_client_class_path() if name.startswith("Grpc") else client_class_path()
    source = ROOT / "benches" / f"{name}.java"
    run_tool(["javac", "-Xlint:all,-path", "-Werror", "-cp", jars, "-d", home, source])
    return java_command(f"{home}:{jars}", name, home, flags)


def java_sender(namesrv_addr: str, row: Row, home: Path) -> AbstractContextManager[Load]:
    return _java_load("JavaSender", home, [namesrv_addr, topic(row), _JAVA_THREADS, row.body_bytes])


def create_for_sdk(mqadmin: Path, namesrv_addr: str, row: Row) -> None:
    """The row's topic, with the type that RocketMQ's proxy insists on, and a group of that name."""
    where = ["-n", namesrv_addr, "-c", "DefaultCluster"]
    queues = ["-r", "16", "-w", "16", "-a", "+message.type=NORMAL"]
    run_tool([mqadmin, "updateTopic", *where, "-t", topic(row), *queues])
    run_tool([mqadmin, "updateSubGroup", *where, "-g", topic(row)])


def java_sdk(endpoint: str, row: Row, home: Path) -> AbstractContextManager[Load]:
    role: list[str | int] = [_JAVA_THREADS, row.body_bytes]
    if row.workload == "sdk-pop":
        role = [_RECEIVING_THREADS, topic(row), GRPC_INVISIBLE_SECONDS]
    return _java_load("GrpcLoad", home, [endpoint, topic(row), *role])


@contextmanager
def _java_load(name: str, home: Path, arguments: Sequence[str | int]) -> Iterator[Load]:
    """One JVM serves all of a row's runs, so that the client is warm too."""
    command = [*java_program(name, home, ["-Xms512m", "-Xmx512m"]), *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:

        def send(count: int) -> Outcome:
            assert jvm.stdin and jvm.stdout
            print(count, file=jvm.stdin, flush=True)
            # The client's logging library writes to the same stream.
            for line in jvm.stdout:
                if line.startswith('{"messages"'):
                    return _outcome(json.loads(line))
            raise HarnessError(f"{name} failed")

        try:
            yield send
        finally:
            jvm.kill()


def _outcome(fields: Any) -> Outcome:
    latency = fields["latency_micros"]
    rate = fields["messages"] / fields["seconds"]
    return Outcome(fields["messages"], {"rate": rate, "p50": latency["p50"], "p99": latency["p99"]})


def await_first_send(address: str, row: Row, given_up: Callable[[], bool]) -> None:
    """Sends one message again and again until the broker acknowledges it.

    It goes straight to the broker, as from a client that holds the route. Starting `mqadmin`
    for each try would cost more than the time being measured.
    """
    deadline = time.monotonic() + _PROBE_LIMIT_SECONDS
    while True:
        try:
            return send_one(address, topic(row), row.body_bytes)
        except RequestError as error:
            if given_up() or time.monotonic() > deadline:
                raise HarnessError(f"the restarted broker took no send: {error}") from error
        time.sleep(_PROBE_PERIOD_SECONDS)


def send_one(address: str, name: str, body_bytes: int) -> None:
    fields = {"a": "bench", "b": name, "c": "TBW102", "d": "4", "i": "WAIT\x01true\x02"}
    fields |= dict.fromkeys("efghj", "0")
    ask(address, _SEND, fields, bytes(body_bytes), _PROBE_LIMIT_SECONDS)


def create_topic(address: str, name: str, queues: int = 4) -> None:
    fields = {"topic": name, "defaultTopic": "TBW102", "topicFilterType": "SINGLE_TAG"}
    fields |= dict.fromkeys(("readQueueNums", "writeQueueNums"), str(queues))
    fields |= {"perm": "6", "order": "false"}
    ask(address, _CREATE_TOPIC, fields)


def pending_timers(address: str, row: Row) -> int:
    """How many timers the broker holds for the row's topic. Only Apogee can say."""
    fields = {"topic": topic(row), "limit": "1"}
    reply = ask(address, _LIST_TIMERS, fields, seconds=_PROBE_LIMIT_SECONDS)
    return int(json.loads(reply.body)["total"])
