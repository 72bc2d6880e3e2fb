"""Rewrites the measured sections of docs/performance.md, and its chart."""

import os
import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness import ROCKETMQ_VERSION, ROOT
from speed import chart, failover, meter, regions, report, tenants, timers
from speed.rows import (
    GRPC_INVISIBLE_SECONDS,
    POP_INVISIBLE_SECONDS,
    TIMER_DELAY_SECONDS,
    WARM_UP_MESSAGES,
)
from speed.scale import section as scale
from speed.stages import IDLE_SECONDS, Plan
from speed.subject import BROKER_JVM_FLAGS, PATIENT_ROCKETMQ, PROXY_JVM_FLAGS, Results

PAGE = ROOT / "docs" / "performance.md"


def write_broker(page: Path, plan: Plan, results: Mapping[str, Results], data: Path) -> None:
    title = f"How many times better Apogee is than RocketMQ {ROCKETMQ_VERSION}"
    picture = page.with_suffix(".svg")
    picture.write_text(chart.draw(report.compare(plan.rows, results), title), encoding="utf-8")
    parts = ["## Results", f"![{title}]({picture.name})", report.tables(plan.rows, results)]
    _replace(page, "", [*parts, "## Method", _method(plan), "## Hardware", _hardware(data)])


def write_replication(page: Path, plan: Plan, table: str, data: Path) -> None:
    method = f"""\
`benches/run --sections replication` takes these figures, on {_hardware(data)}

- The load and the method are those of the first row under Results: 128-byte sends, a warm-up of
  {WARM_UP_MESSAGES:,}, and the median of {plan.runs} runs.
- CPU is the sum of the master, its slave and, in the last row, one controller. The wait for quiet
  starts once the slave has acknowledged the master's whole log.
- RocketMQ's sync master has `totalReplicas=2` and `inSyncReplicas=2`, and its controller mode has
  `allAckInSyncStateSet=true`, so that it waits for its slave as Apogee does. Both have
  `slaveTimeout` raised.
- Apogee's controller mode takes turns with the sync row, against which it is judged. A change of
  the in-sync set during a run is an error."""
    _replace(page, "replication ", ["## Replicated sends", table, method])


def write_grpc(page: Path, plan: Plan, table: str, data: Path) -> None:
    row = plan.grpc_rows[0]
    method = f"""\
`benches/run --sections grpc` takes these figures, on {_hardware(data)}

- The load is the official Java SDK, over TLS and on the same cores: 128-byte bodies with a tag, on
  16 queues. The SDK makes one call for each send and each ack, and its own CPU bounds the rates.
- CPU is that of Apogee's broker, against RocketMQ's broker and its proxy in cluster mode together.
  The proxy runs with `{" ".join(PROXY_JVM_FLAGS)}`.
- Each row is warmed with {round(row.count * row.warm_up):,} messages, and shows the median of
  {plan.runs} runs of {row.count:,}. The rest of the method is that of the rows under Results.
- A simple consumer receives a stored backlog, with the proxy's shortest invisibility of
  {GRPC_INVISIBLE_SECONDS} s, which the wait for quiet outlasts. Its latency is from a receive until
  the last of its acks is answered."""
    _replace(page, "grpc ", ["## gRPC", table, method])


def write_failover(page: Path, plan: Plan, table: str, data: Path) -> None:
    source = f"`benches/run --sections failover` takes these figures, on {_hardware(data)}"
    _replace(page, "failover ", ["## Failover", table, source, failover.method(plan.failover_runs)])


def write_tenants(page: Path, plan: Plan, table: str, data: Path) -> None:
    source = f"`benches/run --sections tenants` takes these figures, on {_hardware(data)}"
    _replace(page, "tenants ", ["## A tenant's flood", table, source, tenants.method(plan.runs)])


def write_regions(page: Path, plan: Plan, table: str, data: Path) -> None:
    source = f"`benches/run --sections regions` takes these figures, on {_hardware(data)}"
    _replace(page, "regions ", ["## Between clusters", table, source, regions.method(plan.runs)])


def write_scale(page: Path, plan: Plan, table: str, data: Path) -> None:
    source = f"`benches/run --sections scale` takes these figures, on {_hardware(data)}"
    _replace(page, "scale ", ["## Scale", table, source, scale.method(plan.runs)])


def _replace(page: Path, label: str, parts: Sequence[str]) -> None:
    """Text outside the section's markers is kept; a page without them gets it at its end."""
    begin, end = (f"<!-- benches/run writes {label}{word} here -->" for word in ("from", "to"))
    old = page.read_text(encoding="utf-8") if page.exists() else "# Performance"
    before, _, rest = old.partition(begin)
    after = rest.partition(end)[2] or "\n"
    page.write_text("\n\n".join([before.rstrip(), begin, *parts, end]) + after, encoding="utf-8")


def _method(plan: Plan) -> str:
    patience = ",\n  ".join(f"`{key}`" for key in PATIENT_ROCKETMQ)
    deferred = {row.name: row.deferred_seconds for row in plan.rows}
    waiting = "polls for replies (`--spin`)" if any(it.spin for it in plan.rows) else "sleeps"
    return f"""\
`benches/run --sections broker` takes these figures; `--help` shows how to run a part.

- Each system has one name server and one broker on loopback, with default settings. The load
  comes from `mqadmin bench` on the same cores. The systems take turns, and each figure is the
  median of {plan.runs} runs.
- Unless a row says otherwise: the Java client's JSON header, 128-byte bodies with a tag and a
  unique key, 16 queues, and 4 connections with 64 requests in flight on each. Only sends answered
  with `SEND_OK` and messages really received count; any error ends the run.
- RocketMQ's broker runs with `{" ".join(BROKER_JVM_FLAGS)}`.
  These are raised, so that a pause delays requests instead of refusing them:
  {patience}.
- Each broker is warmed with {WARM_UP_MESSAGES:,} sends, and each row with an unrecorded half run.
- CPU is the broker's user and system time in all threads, from the start of a run until the
  broker has been quiet for {meter.QUIET_SECONDS} s, so it includes the flushing and indexing that
  follow. The quiet spell is charged to Apogee, but not to RocketMQ, which polls when idle.
- Pulls read a backlog that is in the page cache. For receipt, a long poll waits on every queue
  and one message is under way at a time, with a random pause before each.
- Timers are due {TIMER_DELAY_SECONDS} s after they are sent, and commits are one-way. Runs of both
  last until the queues' end offsets have grown by exactly the messages sent.
- Each POP run takes a stored backlog as a new group. Each connection has one pop under way and
  acks with the rest of its requests. The group's offsets must advance by exactly the acks. The
  latency is from a message's pop to the reply to its ack.
- RocketMQ matches acks to pops only when the invisibility ends, and writes its records of
  commits in batches. To include that work, the invisibility is {POP_INVISIBLE_SECONDS} s instead of
  the client's default of 60 s, and the wait for quiet starts {deferred["pop"]} s after a POP run
  and {deferred["transaction"]} s after a run of transactions. RocketMQ's idle CPU over that time is
  deducted. Its scan for undecided transactions, every 30 s, counts only if it falls in a run.
- While a latency row waits for the broker, the generator {waiting}.
- A restart is timed from starting the process to the first acknowledged send. The kill comes
  right after a burst of 1 KiB messages, and leaves the page cache as it is.
- Memory is `RssAnon`, read every {meter.MEMORY_PERIOD_SECONDS * 1000:.0f} ms. Idle CPU is taken
  over {IDLE_SECONDS} s after the warm-up.
{timers.method(plan.runs)}"""


def _hardware(data: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = subprocess.check_output(["df", "--output=fstype", data], text=True).split()[-1]
    java = subprocess.check_output(["java", "--version"], text=True).splitlines()[0]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB of memory, "
        f"{file_system}, Linux {platform.release()}, {java}."
    )
