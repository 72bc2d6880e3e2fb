"""Clusters, each with a console."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from console.clients import Connection
from harness import Apogee, Cluster, Config, Group, HarnessError, await_condition

SECRET = "a-secret-for-tests"

_BROKER: Config = {"mappedFileSizeCommitLog": 16 << 20, "writePermissionGraceMillis": 0}
_ACCESS_FILES = {
    "conf/tools.yml": f"accessKey: operator\nsecretKey: {SECRET}\n",
    "conf/plain_acl.yml": f"""\
accounts:
- accessKey: operator
  secretKey: {SECRET}
  admin: true
- accessKey: shop-app
  secretKey: {SECRET}
  topicPerms:
  - orders=PUB|SUB
  groupPerms:
  - billing=SUB
""",
}


@dataclass
class Site:
    """`home` is where mqadmin runs, and finds its account."""

    system: Apogee
    home: Path
    namesrv_addr: str
    url: str = ""

    def admin(self, command: str, *more: str | Path) -> Any:
        """Runs mqadmin, and returns the last thing that it printed."""
        words = [self.system.bin_dir / "mqadmin", *command.split(), *more, "--json"]
        done = subprocess.run(words, env=self._env(), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise HarnessError(f"mqadmin {command}: {done.stderr}")
        return json.loads(done.stdout.splitlines()[-1]) if done.stdout else None

    def serve(self, stack: ExitStack, program: str, arguments: Sequence[str | Path]) -> str:
        """Starts a program that has a console, and returns what it has printed by then."""
        self.home.mkdir(parents=True, exist_ok=True)
        log = self.home / "output.log"
        with log.open("wb") as output:
            words = [self.system.bin_dir / program, *arguments]
            self.process = subprocess.Popen(words, env=self._env(), stdout=output, stderr=output)
        stack.callback(self.stop)

        def has_url() -> bool:
            if self.process.poll() is not None:
                raise HarnessError(f"{program} has ended:\n{log.read_text()}")
            found = re.search(r"console.*(http://127\.0\.0\.1:\d+)/?\n", log.read_text())
            self.url = found[1] if found else ""
            return bool(found)

        await_condition(has_url, f"{program} printed no address of a console")
        return log.read_text()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def _env(self) -> dict[str, str]:
        return {**os.environ, "ROCKETMQ_HOME": str(self.home), "NAMESRV_ADDR": self.namesrv_addr}


class Sites:
    """Starts clusters as cases ask for them. All end with `stack`."""

    def __init__(self, system: Apogee, folder: Path, stack: ExitStack) -> None:
        self.system = system
        self.folder = folder
        self.stack = stack

    @cached_property
    def secured(self) -> Site:
        """With ACL: an admin, and an account for the topic orders and the group billing."""
        cluster = self.cluster("secured", {"aclEnable": True}, _ACCESS_FILES)
        cluster.start_broker("broker-a", _BROKER)
        site = self.console(cluster)
        for topic in ("orders", "salaries"):
            site.admin(f"updateTopic -c DefaultCluster -t {topic}")
        site.admin("updateSubGroup -c DefaultCluster -g billing")
        return site

    def single(self, name: str) -> Site:
        """A new `apogee`, with the console that it serves itself."""
        site = Site(self.system, self.folder / name, "")
        ports = [it for kind in ("namesrv", "broker", "console") for it in (f"--{kind}-port", "0")]
        said = site.serve(self.stack, "apogee", ["--data", site.home / "data", *ports])
        site.namesrv_addr = re.findall(r"name ?s\w+ +(127\.0\.0\.1:\d+)", said)[0]
        return site

    def cluster(
        self, name: str, keys: Config | None = None, files: dict[str, str] | None = None
    ) -> Cluster:
        """A name server, so far."""
        cluster = self.stack.enter_context(Cluster(self.system, self.folder / name))
        cluster.keys, cluster.files = keys or {}, files or {}
        cluster.start_namesrv()
        return cluster

    def console(self, cluster: Cluster) -> Site:
        site = Site(self.system, cluster.folder / "console", cluster.namesrv_addr)
        cluster.install(site.home)
        site.serve(self.stack, "mqadmin", ["console", "--listen", "127.0.0.1:0"])
        return site


def start_replicas(cluster: Cluster, name: str, size: int) -> Group:
    """In controller mode, and in a cluster that is named after the folder."""
    config = {**_BROKER, "brokerClusterName": cluster.folder.name}
    return Group.start(cluster, name, "controller", size, config)


def connect(group: Group) -> Connection:
    return Connection(group.name, group.master().address)
