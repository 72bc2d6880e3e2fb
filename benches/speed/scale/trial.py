"""What each part is given."""

import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import Config, System
from speed import load
from speed.subject import Results, Subject, start_subject


@dataclass(frozen=True)
class Trial:
    system: System
    mqadmin: Path
    folder: Path
    runs: int
    # Multiplies counts and durations.
    scale: float
    # For a part that runs outside the main thread, where no signal reaches it.
    interrupted: threading.Event = field(default_factory=threading.Event)

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.scale))

    def start(self, config: Config | None = None) -> AbstractContextManager[Subject]:
        return start_subject(self.system, config or {}, self.folder, self.mqadmin, Results())


def bench(subject: Subject, workload: str, topic: str, *flags: str) -> Any:
    words = [workload, f"--topic={topic}", *flags]
    return load.bench_report(subject.mqadmin, subject.cluster.namesrv_addr, words)


def store_files(subject: Subject, pattern: str = "**/*") -> list[Path]:
    return [it for it in (subject.broker.home / "store").glob(pattern) if it.is_file()]
