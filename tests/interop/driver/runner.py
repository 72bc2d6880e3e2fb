"""Talks to a client's program, in lines of tab-separated fields.

Given the argument `list`, the program prints `name, setup, Apogee-only reason` for each case.
Given none, it reads `name, name servers, masters, addresses`, runs that case and prints `pass` or
`fail, why`, until its input ends. The last two fields have the form `name=address;...`: the master
that each group started with, and every server. During a case it may print `action, server` to have
something done to a server, or `mqadmin, arguments...`, and then reads `done, addresses`.
`errands` has more verbs for the gRPC SDKs, whose answers may go on with a field per line of output.
"""

import os
import subprocess
import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from driver.actions import Deployment, mqadmin, perform
from driver.clients import OUTPUT, Client
from driver.errands import ERRANDS
from harness import Cluster, HarnessError

_CASE_SECONDS = 300


@dataclass(frozen=True)
class Case:
    client: Client
    name: str
    setup: str
    apogee_only: str

    @property
    def subject(self) -> str:
        return self.name.partition(".")[0]

    def __str__(self) -> str:
        return f"{self.client.name} {self.name}"


def list_cases(client: Client) -> list[Case]:
    listing = subprocess.run(
        [*client.command(OUTPUT), "list"],
        env={**os.environ, "HOME": str(OUTPUT)},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if listing.returncode != 0:
        raise HarnessError(f"{client.name} could not list its cases:\n{listing.stderr}")
    cases = [Case(client, *line.split("\t")) for line in listing.stdout.splitlines()]
    return [
        replace(case, apogee_only=case.apogee_only or client.apogee_only(case.subject))
        for case in cases
        if client.runs(case.subject)
    ]


class Runners:
    """The clients' programs. Each runs one case at a time, so a client may have several."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._all: list[_Runner] = []
        self._idle: defaultdict[Client, list[_Runner]] = defaultdict(list)

    def run(self, case: Case, deployment: Deployment) -> str | None:
        """Runs a case, and returns why it failed if it did."""
        with self._lock:
            idle = self._idle[case.client]
            runner = idle.pop() if idle else self._add(case.client)
        try:
            failure = runner.run(case, deployment)
            return failure if failure is None else f"{failure} (the client's logs: {runner.name})"
        finally:
            idle.append(runner)

    def kill(self) -> None:
        for runner in self._all:
            runner.kill()

    def _add(self, client: Client) -> "_Runner":
        self._all.append(_Runner(client, self._folder / f"{client.name}-{len(self._all)}"))
        return self._all[-1]


class _Runner:
    """One client's program, started when needed and again if it dies. It logs under `home`."""

    def __init__(self, client: Client, home: Path) -> None:
        self.name = home.name
        self._client = client
        self._home = home
        self._process: subprocess.Popen[str] | None = None

    def run(self, case: Case, deployment: Deployment) -> str | None:
        process = self._started()
        watchdog = threading.Timer(_CASE_SECONDS, process.kill)
        watchdog.start()
        try:
            return _converse(process, case, deployment)
        except (HarnessError, BrokenPipeError) as error:
            self.kill()
            return str(error)
        finally:
            watchdog.cancel()

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def _started(self) -> subprocess.Popen[str]:
        if self._process is None or self._process.poll() is not None:
            self._home.mkdir(parents=True, exist_ok=True)
            with (self._home / "output.log").open("ab") as log:
                self._process = subprocess.Popen(
                    self._client.command(self._home),
                    cwd=self._home,
                    env={**os.environ, "HOME": str(self._home)},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    encoding="utf-8",
                    errors="replace",
                )
        return self._process


def _converse(process: subprocess.Popen[str], case: Case, deployment: Deployment) -> str | None:
    assert process.stdin and process.stdout
    cluster = deployment.cluster
    first = [it for it in cluster.brokers if it.home.name == it.config["brokerName"]]
    masters = ";".join(f"{broker.home.name}={broker.address}" for broker in first)
    fields = [case.name, cluster.namesrv_addr, masters, _listing(deployment)]
    print(*fields, sep="\t", file=process.stdin, flush=True)
    for line in process.stdout:
        verb, _, rest = line.rstrip("\n").partition("\t")
        if verb == "pass":
            return None
        if verb == "fail":
            return rest
        output: list[str] = []
        if verb == "mqadmin":
            mqadmin(cluster, *rest.split("\t"))
        elif verb in ERRANDS:
            output = ERRANDS[verb](cluster, *rest.split("\t")).splitlines()
        else:
            perform(deployment, verb, rest)
        print("done", _listing(deployment), *output, sep="\t", file=process.stdin, flush=True)
    raise HarnessError(f"the client died, or was killed after {_CASE_SECONDS} s")


def _listing(deployment: Deployment) -> str:
    addresses = _addresses(deployment.cluster)
    if west := deployment.west:
        addresses |= {f"west/{name}": it for name, it in _addresses(west.cluster).items()}
    return ";".join(f"{name}={address}" for name, address in addresses.items())


def _addresses(cluster: Cluster) -> dict[str, str]:
    addresses = {name: server.address for name, server in cluster.servers.items()}
    # Also for those inside name servers.
    addresses |= {f"controller-{n}": it for n, it in enumerate(cluster.controllers.values())}
    addresses |= {f"{name}-grpc": it for name, it in cluster.grpc_endpoints.items()}
    if cluster.gateway:
        addresses |= {f"{name}-outside": it for name, it in cluster.gateway.addresses.items()}
    return addresses
