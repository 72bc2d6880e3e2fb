"""The clusters that cases can ask for, by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from harness import Apogee, Cluster, Config, RocketMQ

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


@dataclass(frozen=True)
class Setup:
    """Name servers are called namesrv-0 and up. `config` goes to every broker."""

    # Whether cases may run side by side. If not, a case may disturb the servers.
    shared: bool
    config: Config = field(default_factory=dict)
    namesrvs: int = 1
    brokers: Mapping[str, Config] = field(default_factory=lambda: {"broker-a": {}})

    def start(self, cluster: Cluster) -> None:
        for _ in range(self.namesrvs):
            cluster.start_namesrv()
        for name, own in self.brokers.items():
            cluster.start_broker(name, {**_EVERY_BROKER[cluster.system.name], **self.config, **own})


# The cases know these values: see Quick.java and quick.go.
_QUICK: Config = {
    "messageDelayLevel": "1s 1s 1s 2s 3s",
    "transactionTimeOut": 1000,
    "transactionCheckInterval": 500,
    "transactionCheckMax": 6,
    "traceTopicEnable": True,
}

SETUPS = {
    "default": Setup(shared=True),
    "strict": Setup(
        shared=True,
        config={
            "autoCreateTopicEnable": False,
            "autoCreateSubscriptionGroup": False,
            "writePermissionGraceMillis": 500,
        },
    ),
    "quick": Setup(shared=True, config=_QUICK),
    "exclusive": Setup(shared=False),
    # A transaction stays open for as long as a restart may take.
    "quick-exclusive": Setup(shared=False, config={**_QUICK, "transactionCheckMax": 1000}),
    "two-masters": Setup(shared=False, namesrvs=2, brokers={"broker-a": {}, "broker-b": {}}),
    # Every segment but the one being written expires at once.
    "expiring": Setup(
        shared=False,
        config={
            "mappedFileSizeCommitLog": MIB,
            "maxMessageSize": MIB // 2,
            "fileReservedTime": 0,
            "deleteWhen": ";".join(f"{hour:02}" for hour in range(24)),
        },
    ),
}
