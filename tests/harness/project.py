"""Where the project keeps things, and how its build tools are run."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


class HarnessError(Exception):
    """A tool or a server did not do what was asked of it."""


def run_tool(
    command: Sequence[str | Path], cwd: Path = ROOT, env: Mapping[str, str] | None = None
) -> str:
    """Runs a tool to its end. Its output is returned, and shown only if it fails."""
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
    except FileNotFoundError as error:
        raise HarnessError(f"{command[0]} is needed but is not on the PATH") from error
    if done.returncode != 0:
        raise HarnessError(f"`{shlex.join(map(str, command))}` failed:\n{done.stdout}")
    return done.stdout
