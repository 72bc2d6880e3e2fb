"""A push consumer's listener that records what it is given.

Unless a server asks for metrics, this SDK's push consumer stops reading its stream after the first
settings, with an error about `get_meter` in its log. So no case can change its settings later.
"""

import time
from collections.abc import Callable

from checks import until
from sdk import ConsumeResult, Message


class Listener:
    def __init__(self, accepts: Callable[[Message], bool] = lambda _: True) -> None:
        self.messages: list[Message] = []
        self.times: list[float] = []
        self._accepts = accepts

    def consume(self, message: Message) -> ConsumeResult:
        self.times.append(time.monotonic())
        self.messages.append(message)
        return ConsumeResult.SUCCESS if self._accepts(message) else ConsumeResult.FAILURE

    def wait_for(self, count: int) -> list[Message]:
        until(lambda: len(self.messages) >= count, f"{count} deliveries")
        return list(self.messages)
