"""The workloads, and what Apogee must reach on each."""

from dataclasses import dataclass, field
from typing import Literal

from harness import Replication

Metric = Literal["cpu", "rate", "p50", "p99", "restart"]
# One run's figures: times in microseconds, but `restart` in milliseconds; `rate` is per second.
Sample = dict[Metric, float]

WARM_UP_MESSAGES = 2_000_000
RESTART_LOG_BYTES = 2 << 30
MEMORY_LIMIT_MIB = 64
IDLE_LIMIT_PERCENT = 1
# How much more CPU than a sync master and its slave controller mode may take.
CONTROLLER_LIMIT_PERCENT = 10
# The shortest that the Java client allows.
POP_INVISIBLE_SECONDS = 5
# Past RocketMQ's precision of a second, so that every timer goes through its wheel.
TIMER_DELAY_SECONDS = 2
# The shortest that RocketMQ's proxy allows.
GRPC_INVISIBLE_SECONDS = 10

Workload = Literal[
    "send", "java", "pull", "receipt", "restart", "pop", "timer", "transaction", "sdk", "sdk-pop"
]


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    # How many times better than RocketMQ each metric must be.
    targets: dict[Metric, int]
    # Messages in one run.
    count: int
    workload: Workload = "send"
    body_bytes: int = 128
    connections: int = 4
    in_flight: int = 64
    # Messages stored beforehand, which `pull` and `pop` read again in each run.
    backlog: int = 0
    # More flags for `mqadmin bench`.
    flags: tuple[str, ...] = ()
    # How long after a run a broker may take up work that it put off, having been quiet till then.
    deferred_seconds: float = 0
    # Unrecorded, as a multiple of `count`.
    warm_up: float = 0.5
    sync_flush: bool = False
    # Whether the generator polls for replies instead of sleeping.
    spin: bool = False
    # With this, the broker has a slave, whose CPU counts too. So does a controller's.
    replication: Replication | None = None


@dataclass(frozen=True)
class Target:
    """A bound on a figure that has no counterpart in RocketMQ."""

    relation: Literal["below", "at most", "at least"]
    value: int

    def is_met_by(self, figure: float) -> bool:
        if self.relation == "at least":
            return figure >= self.value
        return figure < self.value if self.relation == "below" else figure <= self.value


@dataclass(frozen=True)
class Finding:
    work: str
    measure: str
    value: float
    unit: str
    target: Target | None = None


@dataclass
class PartResult:
    """What one part of the section on scale found of one system, until it ended or failed."""

    part: str
    system: str
    findings: list[Finding] = field(default_factory=list)
    failure: str | None = None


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
    # These three come last in their stage, so that work which RocketMQ puts off for longer than
    # we wait cannot be charged to the rows above.
    Row(
        "timer",
        "Timer, scheduled and fired",
        {"cpu": 8},
        70_000,
        "timer",
        flags=(f"--delay={TIMER_DELAY_SECONDS * 1000}",),
    ),
    Row(
        "pop",
        "POP, 32 at a time, and ack each",
        {"cpu": 8},
        80_000,
        "pop",
        backlog=80_000,
        flags=(f"--invisible={POP_INVISIBLE_SECONDS * 1000}",),
        # RocketMQ matches acks to pops once the invisibility is over, and is slow to notice.
        deferred_seconds=POP_INVISIBLE_SECONDS + 3,
    ),
    Row(
        "transaction",
        "Transaction: half message and commit",
        {"cpu": 8},
        180_000,
        "transaction",
        # RocketMQ gathers its records of commits for `transactionOpBatchInterval`.
        deferred_seconds=3,
    ),
    Row(
        "restart",
        "Serving again after SIGKILL with 2 GiB of log",
        {"restart": 5},
        50_000,
        "restart",
        body_bytes=1024,
    ),
)

GRPC_ROWS = (
    Row("grpc-send", "Send, from 64 threads", {"cpu": 5}, 100_000, "sdk", warm_up=3),
    Row(
        "grpc-receive",
        "Receive 32 at a time and ack each, from 4 threads",
        {"cpu": 5},
        100_000,
        "sdk-pop",
        deferred_seconds=GRPC_INVISIBLE_SECONDS + 3,
        warm_up=3,
    ),
)

_REPLICATED_COUNT = 250_000
REPLICATED_ROWS = ASYNC_SLAVE, SYNC_SLAVE, CONTROLLER = (
    Row(
        "async-slave", "Async master and slave", {"cpu": 8}, _REPLICATED_COUNT, replication="async"
    ),
    Row("sync-slave", "Sync master and slave", {"cpu": 8}, _REPLICATED_COUNT, replication="sync"),
    # Its target is set by Apogee's figure in the row above.
    Row(
        "controller",
        "Master, slave and controller",
        {},
        _REPLICATED_COUNT,
        replication="controller",
    ),
)
