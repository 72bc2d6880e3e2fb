"""What a case works with: new topics and groups, and clients that end with it."""

import os
import subprocess
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import count
from types import SimpleNamespace
from typing import Any

import sdk
from checks import PATIENCE_SECONDS, until
from listener import Listener
from protocol import errand

# That of every account in driver/security.py.
SECRET = "012345678"

_NAMES = count()


def unique(prefix: str) -> str:
    return f"{prefix}-{os.getpid()}-{next(_NAMES)}"


class Env:
    """Every client enters at broker-a."""

    def __init__(self, namesrv: str, addresses: str) -> None:
        self._namesrv = namesrv
        self._endpoint = dict(it.split("=") for it in addresses.split(";"))["broker-a-grpc"]
        self._credentials = sdk.Credentials()
        self._clients = ExitStack()

    def close(self) -> None:
        self._clients.close()

    def sign_as(self, account: str, secret: str = SECRET) -> None:
        """For the clients made from now on."""
        self._credentials = sdk.Credentials(account, secret)

    def topic(self, kind: str, queues: int = 1, brokers: Sequence[str] = ("broker-a",)) -> str:
        topic = unique("topic")
        errand("topic", topic, kind, str(queues), *brokers)
        return topic

    def group(self, *options: str) -> str:
        """Takes options of `updateSubGroup`. Its push consumers retry after a second."""
        group = unique("group")
        errand("group", group, *options)
        return group

    def mqadmin(self, command: str, *arguments: str) -> str:
        """What it prints, which is nothing if it fails."""
        line = [os.environ["OWN_MQADMIN"], command, "-n", self._namesrv, *arguments]
        done = subprocess.run(line, stdout=subprocess.PIPE, text=True, timeout=PATIENCE_SECONDS)
        return done.stdout if done.returncode == 0 else ""

    def producer(
        self, *topics: str, check: Callable[[sdk.Message], int] | None = None
    ) -> sdk.Producer:
        checker = SimpleNamespace(check=check) if check else None
        return self._start(sdk.Producer, topics, checker)

    def simple_consumer(
        self, topic: str, group: str = "", wanted: sdk.FilterExpression = None
    ) -> sdk.SimpleConsumer:
        subscription = {topic: wanted or sdk.FilterExpression()}
        return self._start(sdk.SimpleConsumer, group or self.group(), subscription)

    def push_consumer(
        self, topic: str, listener: Listener, group: str = "", wanted: sdk.FilterExpression = None
    ) -> sdk.PushConsumer:
        subscription = {topic: wanted or sdk.FilterExpression()}
        return self._start(sdk.PushConsumer, group or self.group(), listener, subscription)

    def dead_letters(self, group: str) -> sdk.SimpleConsumer:
        topic = f"%DLQ%{group}"
        until(lambda: self.mqadmin("topicRoute", "-t", topic), topic)
        return self.simple_consumer(topic)

    def _start(self, kind: Any, *arguments: object) -> Any:
        client = kind(sdk.ClientConfiguration(self._endpoint, self._credentials), *arguments)
        client.startup()
        self._clients.callback(client.shutdown)
        return client
