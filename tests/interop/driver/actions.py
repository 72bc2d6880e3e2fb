"""What a case may have done to a server."""

import time
from contextlib import suppress
from dataclasses import dataclass

from driver import migration
from driver.s3 import S3
from harness import (
    Apogee,
    Cluster,
    Config,
    Group,
    HarnessError,
    Server,
    client_class_path,
    java_command,
    run_tool,
)

_MQADMIN = "org.apache.rocketmq.tools.command.MQAdminStartup"


@dataclass(frozen=True)
class Deployment:
    """A setup that is running."""

    cluster: Cluster
    # The keys that all its brokers have.
    broker_config: Config
    groups: list[Group]
    s3: S3 | None
    west: "Deployment | None"

    def group_of(self, server: Server) -> Group:
        for group in self.groups:
            if server in group.replicas:
                return group
        raise HarnessError(f"{server.home.name} is not a replica")


def perform(deployment: Deployment, action: str, name: str) -> None:
    if deployment.west and name.startswith("west/"):
        perform(deployment.west, action, name.removeprefix("west/"))
        return
    cluster = deployment.cluster
    match action, cluster.servers.get(name):
        case "kill", Server() as server:
            server.kill()
        case "stop", Server() as server:
            server.stop()
        case "start", Server() as server:
            server.start()
        case "restart", Server() as server:
            server.restart()
        case "pause", Server() as server:
            server.pause()
        case "resume", Server() as server:
            server.resume()
        case "elect", Server() as server:
            deployment.group_of(server).elect(server)
        case "await-caught-up", Server() as server:
            deployment.group_of(server).await_caught_up()
        case "await-topics", Server() as server:
            deployment.group_of(server).await_topics()
        case "kill", None if name == "s3" and deployment.s3:
            deployment.s3.kill()
        case "start", None if name == "s3" and deployment.s3:
            deployment.s3.start()
        case "add", None if name == f"namesrv-{len(cluster.namesrvs)}":
            cluster.start_namesrv()
            for broker in cluster.brokers:  # Each learns of it at its next start.
                broker.config["namesrvAddr"] = cluster.namesrv_addr
        case "add", None if name.startswith("broker-"):
            cluster.start_broker(name, deployment.broker_config)
        case "install-apogee", Server() as server:
            server.system = cluster.system
        case "interrupt-adoption", Server() as server:
            migration.interrupt(server)
        case "use-controller", Server() as server:
            migration.use_controller(cluster, deployment.groups, deployment.group_of(server))
        case "await-saved-offsets", Server() as server if isinstance(server.system, Apogee):
            # Apogee promises to write a commit within 100 ms, and gives no sign when it has.
            time.sleep(1)
        case "await-saved-acks", Server() as server if isinstance(server.system, Apogee):
            pass  # It saves an ack before it answers.
        case "await-saved-offsets" | "await-saved-acks", Server() as server:
            _await_rocketmq_offsets(server)
        case _:
            raise HarnessError(f"the client asked for the unknown action {action!r} on {name!r}")


def mqadmin(cluster: Cluster, command: str, *arguments: str) -> None:
    """The official tool, for clients that have none. Only its effect shows whether it worked."""
    home = cluster.folder / "mqadmin"
    cluster.install(home)
    java = java_command(client_class_path(), _MQADMIN, home, ["-XX:TieredStopAtLevel=1"])
    env = {"ROCKETMQ_HOME": str(home), "NAMESRV_ADDR": cluster.namesrv_addr}
    run_tool([*java, command, "-n", cluster.namesrv_addr, *arguments], env=env)


def _await_rocketmq_offsets(broker: Server) -> None:
    """RocketMQ saves offsets on a timer. The first save that we see may hold older ones."""
    file = broker.home / "store" / "config" / "consumerOffset.json"
    versions: set[int] = set()
    deadline = time.monotonic() + 60
    while len(versions) < 4:
        if time.monotonic() > deadline:
            raise HarnessError(f"RocketMQ does not write {file}")
        with suppress(FileNotFoundError):
            versions.add(file.stat().st_mtime_ns)
        time.sleep(0.05)
