"""The workloads, and what Apogee must reach on each."""

from dataclasses import dataclass
from typing import Literal

Metric = Literal["cpu", "rate", "p50", "p99", "restart"]
# One run's figures: times in microseconds, but `restart` in milliseconds; `rate` is per second.
Sample = dict[Metric, float]

WARM_UP_MESSAGES = 2_000_000
RESTART_LOG_BYTES = 2 << 30
MEMORY_LIMIT_MIB = 64
IDLE_LIMIT_PERCENT = 1


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    # How many times better than RocketMQ each metric must be.
    targets: dict[Metric, int]
    # Messages in one run.
    count: int
    workload: Literal["send", "java", "pull", "receipt", "restart"] = "send"
    body_bytes: int = 128
    connections: int = 4
    in_flight: int = 64
    # Messages stored beforehand, which `pull` reads again and again.
    backlog: int = 0
    sync_flush: bool = False
    # Whether the generator polls for replies instead of sleeping.
    spin: bool = False


ROWS = (
    Row("send", "Send, 4 connections with 64 in flight on each", {"cpu": 10}, 500_000),
    Row("send-1k", "The same with 1 KiB", {"cpu": 5}, 300_000, body_bytes=1024),
    Row(
        "send-64",
        "Send, 64 connections with one in flight",
        {"cpu": 4},
        150_000,
        connections=64,
        in_flight=1,
    ),
    Row("java", "Send from the Java client, 64 threads", {"cpu": 5}, 150_000, "java"),
    Row("pull", "Pull, 32 at a time", {"cpu": 5}, 3_000_000, "pull", backlog=300_000),
    Row(
        "pull-1k",
        "Pull, 32 at a time, 1 KiB",
        {"cpu": 5},
        2_000_000,
        "pull",
        body_bytes=1024,
        backlog=200_000,
    ),
    Row("sync", "SYNC_FLUSH, as the first row", {"rate": 4}, 300_000, sync_flush=True),
    Row("lone", "A lone sender", {"p50": 4, "p99": 2}, 15_000, connections=1, in_flight=1),
    Row("receipt", "Send to receipt by a waiting consumer", {"p50": 4, "p99": 2}, 3000, "receipt"),
    Row(
        "restart",
        "Serving again after SIGKILL with 2 GiB of log",
        {"restart": 5},
        50_000,
        "restart",
        body_bytes=1024,
    ),
)
