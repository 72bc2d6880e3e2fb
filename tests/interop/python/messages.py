"""Making messages, and taking them from a simple consumer."""

import time
from collections.abc import Iterable

from checks import PATIENCE_SECONDS
from sdk import Message, SimpleConsumer

# An invisible time in seconds that no case outlasts.
FOR_GOOD = 600


def message(topic: str, body: str | bytes, **fields: object) -> Message:
    made = Message()
    made.topic = topic
    made.body = body.encode() if isinstance(body, str) else body
    for name, value in fields.items():
        setattr(made, name, value)
    return made


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}-{n}" for n in range(count)]


def bodies(messages: Iterable[Message]) -> list[str]:
    return [it.body.decode() for it in messages]


def receive(
    consumer: SimpleConsumer, count: int, invisible_seconds: int = FOR_GOOD, ack: bool = False
) -> list[Message]:
    """At least `count` messages. It asks for more, so that one too many shows."""
    received: list[Message] = []
    deadline = time.monotonic() + PATIENCE_SECONDS
    while len(received) < count:
        assert time.monotonic() < deadline, f"only {len(received)} of {count} messages came"
        for it in _poll(consumer, invisible_seconds):
            received.append(it)
            if ack:
                consumer.ack(it)
    return received


def drain(consumer: SimpleConsumer, count: int) -> list[Message]:
    return receive(consumer, count, ack=True)


def _poll(consumer: SimpleConsumer, invisible_seconds: int) -> list[Message]:
    try:
        return list(consumer.receive(32, invisible_seconds))
    except Exception as failure:
        # The SDK may ask before its settings have arrived, which RocketMQ's proxy cannot bear.
        if '"settings" is null' not in str(failure):
            raise
        time.sleep(0.05)
        return []
