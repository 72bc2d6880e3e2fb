"""What a case may have done to a server."""

import time
from contextlib import suppress

from harness import Apogee, Cluster, HarnessError, Server, client_class_path, java_command, run_tool

_MQADMIN = "org.apache.rocketmq.tools.command.MQAdminStartup"


def perform(cluster: Cluster, action: str, name: str) -> None:
    servers = {server.home.name: server for server in cluster.namesrvs + cluster.brokers}
    match action, servers.get(name):
        case "kill", Server() as server:
            server.kill()
        case "stop", Server() as server:
            server.stop()
        case "start", Server() as server:
            server.start()
        case "await-saved-offsets", Server() if isinstance(cluster.system, Apogee):
            # Apogee promises to write a commit within 100 ms, and gives no sign when it has.
            time.sleep(1)
        case "await-saved-acks", Server() if isinstance(cluster.system, Apogee):
            pass  # It saves an ack before it answers.
        case "await-saved-offsets" | "await-saved-acks", Server() as server:
            _await_rocketmq_offsets(server)
        case _:
            raise HarnessError(f"the client asked for the unknown action {action!r} on {name!r}")


def mqadmin(cluster: Cluster, command: str, *arguments: str) -> None:
    """The official tool, for clients that have none. Only its effect shows whether it worked."""
    home = cluster.folder / "mqadmin"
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
