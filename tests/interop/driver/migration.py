"""The operator's part in moving from RocketMQ, as docs/migration.md has it."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from harness import Cluster, Group, HarnessError, RocketMQ, Server
from harness.ports import free_port


def rocketmq(version: str) -> RocketMQ:
    logging = f"-Drmq.logback.configurationFile={Path(__file__).with_name('logback.xml')}"
    unverified = ("-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote")
    return RocketMQ.small(version, [logging, *unverified])


def store(cluster: Cluster, name: str) -> str:
    return str(cluster.servers[name].config["storePathRootDir"])


def refusal(cluster: Cluster, name: str) -> str:
    """Starts Apogee with this broker's config, and returns why it did not serve."""
    broker = cluster.servers[name]
    config = dict(broker.config)
    if broker.running:  # Or it would stop at the ports, before it looks at the directory.
        config |= {"listenPort": free_port(neighbours=(-2,)), "haListenPort": free_port()}
    second = Server(cluster.system, "mqbroker", broker.home / "second", config)
    try:
        second.start()
    except HarnessError as error:
        return str(error).replace("\t", " ")
    second.kill()
    raise HarnessError(f"Apogee started on the data of {name}")


def interrupt(broker: Server) -> None:
    """Kills it while it reads RocketMQ's log, writes its own files, and builds its queues."""
    root = broker.home / "store"
    stages: list[Callable[[], bool]] = [
        lambda: b"adopting RocketMQ's data" in broker.log.read_bytes(),
        (root / "apogee").exists,
        (root / "apogee.toml").exists,
    ]
    for has_begun in stages:
        broker.launch()
        deadline = time.monotonic() + 60
        while not has_begun():
            if not broker.running or time.monotonic() > deadline:
                raise HarnessError(f"{broker.home.name} does not adopt; see {broker.log}")
            time.sleep(0.001)
        broker.kill()


def use_controller(cluster: Cluster, groups: list[Group], group: Group) -> None:
    """Starts a controller, and gives the group's replicas its keys for their next start."""
    cluster.start_controllers(1)
    for replica in group.replicas:
        replica.config |= {"enableControllerMode": True, "controllerAddr": cluster.controller_addr}
    groups[groups.index(group)] = replace(group, replication="controller")
