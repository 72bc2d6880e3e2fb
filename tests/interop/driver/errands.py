"""What cases cannot do themselves, mostly those of the gRPC SDKs. Each returns its output."""

import json
import os
from collections.abc import Callable, Mapping

from driver import migration
from driver.clients import JAVA_VERSIONS, Java
from harness import Cluster, HarnessError, ask, await_condition, run_tool

# The Python SDK drops fractions of a second.
_RETRY_EVERY_SECOND = {"type": "CUSTOMIZED", "customizedRetryPolicy": {"next": [1000]}}
_GET_CATALOG = 7051


def _topic(cluster: Cluster, topic: str, kind: str, queues: str, *brokers: str) -> str:
    """Creates or changes a topic, and waits for its route. `kind` may be empty."""
    options = ["-t", topic, "-r", queues, "-w", queues]
    options += ["-a", f"+message.type={kind}"] if kind else []
    for broker in brokers:
        _own_mqadmin(cluster, "updateTopic", "-b", cluster.servers[broker].address, *options)

    def is_routed() -> bool:
        try:
            route = _own_mqadmin(cluster, "topicRoute", "-t", topic)
        except HarnessError:
            return False
        return all(broker in route for broker in brokers)

    await_condition(is_routed, f"{topic} has no route")
    return ""


def _group(cluster: Cluster, group: str, *options: str) -> str:
    """Creates a group on every broker, with more options of `updateSubGroup`."""
    own = ["-c", "DefaultCluster", "-g", group, "-p", json.dumps(_RETRY_EVERY_SECOND)]
    _own_mqadmin(cluster, "updateSubGroup", *own, *options)
    return ""


def _remoting(cluster: Cluster, *arguments: str) -> str:
    """Sends or reads with the remoting client: see RemotingPeer.java."""
    peer = Java(JAVA_VERSIONS[-1], "JSON").command(cluster.folder / "peer", "interop.RemotingPeer")
    output = run_tool([*peer, cluster.namesrv_addr, *arguments])
    return "\n".join(line[2:] for line in output.splitlines() if line.startswith("> "))


def _catalog(_cluster: Cluster, broker_address: str) -> str:
    """Returns when the broker has the controller's catalog: asking for it makes it catch up."""
    await_condition(lambda: bool(ask(broker_address, _GET_CATALOG)), "there is no catalog")
    return ""


def _note(_cluster: Cluster, line: str) -> str:
    """For a figure that is of interest also when the case passes."""
    print(f"note  {line}", flush=True)
    return ""


def _own_mqadmin(cluster: Cluster, command: str, *arguments: str) -> str:
    # A name server's folder has the account for tools, if the cluster has one.
    env = {"ROCKETMQ_HOME": str(cluster.namesrvs[0].home)}
    tool = os.environ["OWN_MQADMIN"]
    return run_tool([tool, command, "-n", cluster.namesrv_addr, *arguments], env=env)


ERRANDS: Mapping[str, Callable[..., str]] = {
    "topic": _topic,
    "group": _group,
    "remoting": _remoting,
    "catalog": _catalog,
    "note": _note,
    "store": migration.store,
    "refusal": migration.refusal,
}
