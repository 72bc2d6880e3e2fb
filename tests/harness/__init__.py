"""Runs Apogee or Apache RocketMQ as real processes on loopback, for tests and benchmarks.

`systems` knows how to launch each of the two, `cluster` starts and stops their servers,
`groups` joins brokers as master and slaves, `wire` sends single requests, `maven` fetches
RocketMQ's jars, `ports` finds free ports and `gateway` maps them. With `tests/` on the import path:

    with Cluster(Apogee.build(), folder) as cluster:
        cluster.start_namesrv()
        broker = cluster.start_broker("broker-a", {"flushDiskType": "SYNC_FLUSH"})
        print(cluster.namesrv_addr, broker.address, broker.pid)
        broker.kill()
        broker.start()

        cluster.start_controllers(3)
        group = Group.start(cluster, "broker-b", "controller", size=2, config={})
        group.master().pause()

    with Cluster(RocketMQ(), folder, grpc=True) as cluster:
        cluster.start_namesrv()
        cluster.start_broker()
        print(cluster.start_grpc(), [proxy.pid for proxy in cluster.proxies])
"""

from harness.cluster import Cluster, Config, Server
from harness.gateway import Gateway
from harness.groups import Group, Replication, await_condition
from harness.maven import (
    ROCKETMQ_VERSION,
    client_class_path,
    grpc_client_class_path,
    server_class_path,
)
from harness.project import ROOT, TARGET, HarnessError, run_tool
from harness.systems import Apogee, RocketMQ, System, java_command
from harness.wire import RequestError, ask

__all__ = [
    "ROCKETMQ_VERSION",
    "ROOT",
    "TARGET",
    "Apogee",
    "Cluster",
    "Config",
    "Gateway",
    "Group",
    "HarnessError",
    "Replication",
    "RequestError",
    "RocketMQ",
    "Server",
    "System",
    "ask",
    "await_condition",
    "client_class_path",
    "grpc_client_class_path",
    "java_command",
    "run_tool",
    "server_class_path",
]
