"""The SDK, kept to loopback. It has no type hints, so all its names come through here."""

import logging
import sys
from typing import Any

from rocketmq import (  # type: ignore[import-not-found]
    ClientConfiguration,
    ConsumeResult,
    Credentials,
    FilterExpression,
    Message,
    Producer,
    PushConsumer,
    SimpleConsumer,
    TransactionResolution,
)
from rocketmq.grpc_protocol import Code, FilterType  # type: ignore[import-not-found]

__all__ = [
    "LOGGER",
    "ClientConfiguration",
    "Code",
    "ConsumeResult",
    "Credentials",
    "FilterExpression",
    "FilterType",
    "Message",
    "Producer",
    "PushConsumer",
    "SimpleConsumer",
    "TransactionResolution",
]

LOGGER = logging.getLogger("rocketmq-python-client")


def _refuse_other_hosts(event: str, arguments: tuple[Any, ...]) -> None:
    """To learn its own address, the SDK aims a socket at a public one. Refused, it uses ours."""
    if event == "socket.connect" and arguments[1][0] != "127.0.0.1":
        raise OSError("the tests keep to loopback")


sys.addaudithook(_refuse_other_hosts)
