"""A master and its slaves, and what name servers and controllers say of them."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

from harness.cluster import Cluster, Config, Server
from harness.project import HarnessError
from harness.systems import RocketMQ
from harness.wire import RequestError, ask

Replication = Literal["async", "sync", "controller"]

_GET_TOPICS, _GET_ROUTE, _GET_HA_STATUS = 21, 105, 907
_ELECT_MASTER, _GET_CONTROLLER_LEADER, _GET_IN_SYNC_SETS = 1002, 1005, 1006
_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Group:
    """The first replica starts as the master, and has the group's name. The second is NAME-2."""

    cluster: Cluster
    name: str
    replication: Replication
    replicas: list[Server]

    @classmethod
    def start(
        cls, cluster: Cluster, name: str, replication: Replication, size: int, config: Config
    ) -> Self:
        """Returns once all slaves follow. A controller numbers the replicas in order, from 1."""
        group = cls(cluster, name, replication, [])
        for index in range(size):
            folder = f"{name}-{index + 1}" if index else name
            keys = {"brokerName": name, **group._role(index, size), **config}
            group.replicas.append(cluster.start_broker(folder, keys))
            group.await_caught_up()
        return group

    def master(self) -> Server:
        """The replica that the first live name server lists as the master."""
        namesrv = _first_running(self.cluster.namesrvs)
        # Every master has a topic that is named after its group.
        fields = {"topic": self.name, "acceptStandardJsonOnly": "true"}
        route = json.loads(ask(namesrv.address, _GET_ROUTE, fields).body)
        addresses = [it["brokerAddrs"].get("0") for it in route["brokerDatas"]]
        for replica in self.replicas:
            if replica.address in addresses:
                return replica
        raise RequestError(f"{namesrv.home.name} lists no master of {self.name}")

    def await_caught_up(self) -> None:
        """Waits until every running slave holds what the master holds now, and could be elected."""
        end: int | None = None

        def holds() -> bool:
            nonlocal end
            status = json.loads(ask(self.master().address, _GET_HA_STATUS).body)
            if end is None:
                end = status["masterCommitLogMaxOffset"]
            level = sum(it["slaveAckOffset"] >= end for it in status["haConnectionInfo"])
            running = {replica.address for replica in self.replicas if replica.running}
            return level >= len(running) - 1 and self._counts_on(running)

        await_condition(holds, f"the slaves of {self.name} have not caught up")

    def await_topics(self) -> None:
        """Waits until running slaves have the master's topics: up to a minute in RocketMQ."""
        wanted = _topics(self.master())
        await_condition(
            lambda: all(wanted <= _topics(it) for it in self.replicas if it.running),
            f"the slaves of {self.name} lack topics",
        )

    def in_sync_set(self) -> Any:
        """The controller's entry for the group, as `getSyncStateSet` gets it."""
        reply = ask(self._leader(), _GET_IN_SYNC_SETS, body=json.dumps([self.name]).encode())
        return json.loads(reply.body)["replicasInfoTable"].get(self.name, {})

    def elect(self, replica: Server) -> None:
        """Sends the request of `mqadmin electMaster`."""
        fields = {
            "clusterName": str(replica.config.get("brokerClusterName", "DefaultCluster")),
            "brokerName": self.name,
            "brokerId": str(self.replicas.index(replica) + 1),
            "designateElect": "true",
        }
        ask(self._leader(), _ELECT_MASTER, fields)

    def _role(self, index: int, size: int) -> Config:
        if self.replication == "controller":
            if not self.cluster.controller_addr:
                raise HarnessError("start the controllers before a group that needs them")
            keys: Config = {"controllerAddr": self.cluster.controller_addr}
            return {**keys, "enableControllerMode": True, "brokerId": -1, "brokerRole": "SLAVE"}
        if index:
            return {"brokerId": index, "brokerRole": "SLAVE"}
        if self.replication == "async":
            return {"brokerRole": "ASYNC_MASTER"}
        if isinstance(self.cluster.system, RocketMQ):
            # Without these, its sync master waits for nobody.
            return {"brokerRole": "SYNC_MASTER", "totalReplicas": size, "inSyncReplicas": 2}
        return {"brokerRole": "SYNC_MASTER"}

    def _counts_on(self, addresses: set[str]) -> bool:
        if self.replication != "controller":
            return True
        members = self.in_sync_set().get("inSyncReplicas", [])
        return addresses <= {member["brokerAddress"] for member in members}

    def _leader(self) -> str:
        nodes = self.cluster.controllers
        address = nodes[_first_running(list(nodes))]
        if leader := ask(address, _GET_CONTROLLER_LEADER).fields.get("controllerLeaderAddress"):
            return leader
        raise RequestError(f"the controller at {address} knows no leader")


def _topics(broker: Server) -> set[str]:
    return set(json.loads(ask(broker.address, _GET_TOPICS).body)["topicConfigTable"])


def _first_running(servers: list[Server]) -> Server:
    for server in servers:
        if server.running:
            return server
    raise HarnessError(f"none of {[server.home.name for server in servers]} is running")


def await_condition(holds: Callable[[], bool], failure: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            if holds():
                return
            cause = ""
        except RequestError as error:
            cause = f": {error}"
        if time.monotonic() > deadline:
            raise HarnessError(failure + cause)
        time.sleep(_POLL_SECONDS)
