"""The clusters that cases can ask for, by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from driver import migration, security
from driver.actions import Deployment
from driver.s3 import S3
from harness import ROCKETMQ_VERSION, Apogee, Cluster, Config, Gateway, Group, Replication, RocketMQ
from harness.ports import LOOPBACK, free_port

MIB = 1 << 20

_EVERY_BROKER: Mapping[str, Config] = {
    Apogee.name: {"mappedFileSizeCommitLog": 16 * MIB},
    RocketMQ.name: {
        "mappedFileSizeCommitLog": 16 * MIB,
        # Small files, short timers, and no "busy" refusals on a loaded machine.
        "mappedFileSizeConsumeQueue": 20_000,
        "maxHashSlotNum": 10_000,
        "maxIndexNum": 100_000,
        "flushConsumerOffsetInterval": 500,
        "registerNameServerPeriod": 10_000,
        "cleanResourceInterval": 1000,
        "brokerFastFailureEnable": False,
        "osPageCacheBusyTimeOutMills": 30_000,
        # Otherwise a name server can miss one of two topic changes made at the same moment.
        "enableSingleTopicRegister": True,
        # On by default in Apogee.
        "enablePropertyFilter": True,
        "recallMessageEnable": True,
        # Otherwise it checks a transaction for 3 s after its verdict.
        "transactionOpBatchInterval": 50,
    },
}

_PROXY: Config = {
    # RocketMQ's proxy would otherwise take 20 s to see a change, or to offer a producer for checks.
    "topicConfigCacheRefreshSeconds": 1,
    "transactionHeartbeatPeriodSecond": 1,
    # It would refuse to hide a message for less than 10 s, or to wait for less than 5 s.
    "minInvisibleTimeMillsForRecv": 100,
    "grpcClientConsumerMinLongPollingTimeoutMillis": 100,
}


class Use(Enum):
    """How the cases of a setup get at its servers."""

    # Side by side on one cluster, which they must not disturb.
    SHARED = auto()
    # In turn on one cluster. A case may disturb the servers, and leaves them all running.
    EXCLUSIVE = auto()
    # Side by side, each on a new cluster that it may leave in any state.
    PRIVATE = auto()
    # The same while nothing else runs, for a case that has a time limit.
    ALONE = auto()


@dataclass(frozen=True)
class Setup:
    """Servers are called namesrv-0 and controller-0 and up. `config` goes to every broker."""

    use: Use
    config: Config = field(default_factory=dict)
    namesrvs: int = 1
    brokers: Mapping[str, Config] = field(default_factory=lambda: {"broker-a": {}})
    # With this, broker-a is followed by broker-a-2 and so on, up to `replicas`.
    replication: Replication | None = None
    replicas: int = 2
    # Otherwise controller mode has one controller, as a process of its own.
    controllers_in_namesrvs: bool = False
    namesrv_config: Config = field(default_factory=dict)
    # Each broker and name server is also behind a port mapping, as NAME-outside.
    mapped: bool = False
    # Prepares the cluster before any server starts.
    secure: Callable[[Cluster], None] | None = None
    # Brokers with fixed roles get a controller too, for its catalog.
    catalog: bool = False
    # They archive to a server called s3.
    s3: bool = False
    # A second cluster, called west. So are its servers: west/broker-a, for one.
    west: "Setup | None" = None
    # Each broker has an address for gRPC, as NAME-grpc.
    grpc: bool = False
    # The address grpc-outside leads to the first of those that answers.
    balanced: bool = False
    # The brokers begin as this version of RocketMQ, until a case installs Apogee.
    moving_from: str | None = None
    # So do the name servers.
    moving_namesrvs: bool = False

    def start(self, cluster: Cluster) -> Deployment:
        own_system = cluster.system
        first_system = migration.rocketmq(self.moving_from) if self.moving_from else own_system
        cluster.system = first_system if self.moving_namesrvs else own_system
        s3 = S3(cluster) if self.s3 else None
        cluster.gateway = Gateway() if self.mapped else None
        cluster.grpc = self.grpc
        if self.secure:
            self.secure(cluster)
        if self.controllers_in_namesrvs:
            cluster.start_controllers(self.namesrvs, in_namesrv=True)
        else:
            for _ in range(self.namesrvs):
                cluster.start_namesrv(self.namesrv_config)
            if self.replication == "controller" or self.catalog:
                cluster.start_controllers(1)
        groups = []
        cluster.system = first_system
        common = {**_EVERY_BROKER[cluster.system.name], **self.config}
        common |= s3.broker_keys if s3 else {}
        common |= {"controllerAddr": cluster.controller_addr} if self.catalog else {}
        for name, own in self.brokers.items():
            config = {**common, **own}
            if self.replication is None:
                cluster.start_broker(name, config)
                continue
            if self.replication == "controller" and isinstance(cluster.system, RocketMQ):
                config["allAckInSyncStateSet"] = True  # The default in Apogee.
            groups.append(Group.start(cluster, name, self.replication, self.replicas, config))
        cluster.system = own_system
        if self.grpc:
            own_limit = {key: it for key, it in self.config.items() if key == "maxMessageSize"}
            cluster.start_grpc({**_PROXY, **own_limit})
        if self.balanced:
            cluster.gateway = Gateway()
            ports = [int(it.rpartition(":")[2]) for it in cluster.grpc_endpoints.values()]
            cluster.gateway.balance("grpc", ports)
        return Deployment(cluster, common, groups, s3, self._start_west(cluster))

    def _start_west(self, beside: Cluster) -> Deployment | None:
        if self.west is None:
            return None
        cluster = beside.on_exit.enter_context(Cluster(beside.system, beside.folder / "west"))
        config = {**self.west.config, "brokerClusterName": "west"}
        return replace(self.west, config=config).start(cluster)


# The cases know these values: see Quick.java and quick.go.
_QUICK: Config = {
    "messageDelayLevel": "1s 1s 1s 2s 3s",
    "transactionTimeOut": 1000,
    "transactionCheckInterval": 500,
    "transactionCheckMax": 6,
    "traceTopicEnable": True,
}

# Every segment but the one being written expires at once.
_EXPIRING: Config = {
    "fileReservedTime": 0,
    "deleteWhen": ";".join(f"{hour:02}" for hour in range(24)),
}

# The cases know these values: see Belongings.java. Only a segment that they backdate expires.
_MOVING: Config = {
    **_QUICK,
    "messageDelayLevel": "1s 1s 1s 80s 40s",
    "transactionCheckMax": 1000,
    "deleteWhen": _EXPIRING["deleteWhen"],
    "mappedFileSizeCommitLog": MIB,
    "mappedFileSizeTimerLog": MIB,
    "maxMessageSize": MIB // 2,
}
_FROM_5 = Setup(Use.PRIVATE, config=_MOVING, moving_from=ROCKETMQ_VERSION)
# Its timers use CPU time even when there are none.
_FROM_5_IDLE = replace(_FROM_5, config={**_MOVING, "timerWheelEnable": False})

SETUPS = {
    "default": Setup(Use.SHARED),
    "strict": Setup(
        Use.SHARED,
        config={
            "autoCreateTopicEnable": False,
            "autoCreateSubscriptionGroup": False,
            "writePermissionGraceMillis": 500,
        },
    ),
    "quick": Setup(Use.SHARED, config=_QUICK),
    "acl": Setup(Use.SHARED, config=_QUICK, secure=security.with_acl),
    "acl-private": Setup(Use.PRIVATE, secure=security.with_acl),
    "tls": Setup(
        Use.SHARED,
        brokers={
            "broker-a": {"brokerRole": "SYNC_MASTER"},
            "broker-a-2": {"brokerName": "broker-a", "brokerId": 1, "brokerRole": "SLAVE"},
        },
        secure=security.with_tls,
    ),
    "exclusive": Setup(Use.EXCLUSIVE),
    # A transaction stays open for as long as a restart may take.
    "quick-exclusive": Setup(Use.EXCLUSIVE, config={**_QUICK, "transactionCheckMax": 1000}),
    "two-masters": Setup(Use.EXCLUSIVE, namesrvs=2, brokers={"broker-a": {}, "broker-b": {}}),
    "expiring": Setup(
        Use.EXCLUSIVE,
        config={**_EXPIRING, "mappedFileSizeCommitLog": MIB, "maxMessageSize": MIB // 2},
    ),
    "catalog": Setup(
        Use.SHARED, config=_QUICK, brokers={"broker-a": {}, "broker-b": {}}, catalog=True
    ),
    "scaling": Setup(
        Use.PRIVATE, config={**_QUICK, "writePermissionGraceMillis": 1000}, catalog=True
    ),
    "s3": Setup(
        Use.PRIVATE,
        config={**_EXPIRING, "cleanResourceInterval": 200, "archiveCacheSize": "1MiB"},
        replication="controller",
        s3=True,
    ),
    "sync-slave": Setup(Use.PRIVATE, replication="sync"),
    "async-slave": Setup(Use.PRIVATE, replication="async"),
    # Whoever is behind at all counts as reading from the disk.
    "slave-reads": Setup(
        Use.PRIVATE,
        config={"slaveReadEnable": True, "accessMessageInMemoryMaxRatio": 0},
        replication="async",
    ),
    "two-groups": Setup(
        Use.PRIVATE, namesrvs=2, brokers={"broker-a": {}, "broker-b": {}}, replication="async"
    ),
    "controller": Setup(
        Use.PRIVATE, config={**_QUICK, "transactionCheckMax": 1000}, replication="controller"
    ),
    "mapped": Setup(Use.PRIVATE, replication="controller", mapped=True),
    "ipv6": Setup(
        Use.SHARED,
        config={"bindAddress": "::", "brokerIP1": "::1"},
        namesrv_config={"bindAddress": "::"},
    ),
    "three-controllers": Setup(
        Use.PRIVATE, namesrvs=3, replication="controller", replicas=3, controllers_in_namesrvs=True
    ),
    "regions": Setup(Use.PRIVATE, catalog=True, west=Setup(Use.PRIVATE, catalog=True)),
    "regions-with-slaves": Setup(
        Use.PRIVATE,
        brokers={"broker-a": {}, "broker-b": {}},
        replication="controller",
        west=Setup(Use.PRIVATE, replication="controller"),
    ),
    "grpc": Setup(
        Use.SHARED,
        config={**_QUICK, "transactionCheckMax": 1000},
        brokers={"broker-a": {}, "broker-b": {"grpcRenewedInvisibleMillis": 1500}},
        catalog=True,
        grpc=True,
    ),
    "grpc-acl": Setup(
        Use.SHARED,
        config={**_QUICK, "transactionCheckMax": 1000},
        brokers={"broker-a": {}, "broker-b": {}},
        secure=security.with_acl,
        grpc=True,
    ),
    "grpc-small": Setup(Use.PRIVATE, config={"maxMessageSize": MIB // 2}, grpc=True),
    "grpc-slave": Setup(Use.PRIVATE, config=_QUICK, replication="async", grpc=True),
    "grpc-failover": Setup(Use.ALONE, replication="controller", grpc=True, balanced=True),
    "from-4": replace(_FROM_5, moving_from="4.9.5"),
    "from-5": _FROM_5,
    "from-5-idle": _FROM_5_IDLE,
    "from-5-group": replace(_FROM_5, replication="async"),
    "from-5-cluster": replace(
        _FROM_5_IDLE, namesrvs=2, brokers={"broker-a": {}, "broker-b": {}}, moving_namesrvs=True
    ),
    "from-5-unsupported": replace(
        _FROM_5_IDLE,
        brokers={
            "broker-a": {"enableLmq": True, "enableMultiDispatch": True},
            "broker-b": {"storeType": "defaultRocksDB"},
            "broker-c": {
                "enableDLegerCommitLog": True,
                "dLegerGroup": "broker-c",
                "dLegerPeers": f"n0-{LOOPBACK}:{free_port()}",
                "dLegerSelfId": "n0",
            },
            "broker-d": {},
            "broker-e": {"compactionMappedFileSize": MIB, "compactionCqMappedFileSize": 46_000},
        },
    ),
}
