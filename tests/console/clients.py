"""Producers and consumers that do exactly what a case says, such as never finish a message."""

import json
import queue
import socket
import struct
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from harness import RequestError
from harness.wire import Reply, encode_frame, read_frame

_SEND, _PULL, _COMMIT, _HEARTBEAT, _SEND_BACK, _LOCK = 10, 11, 15, 34, 36, 41
_DESCRIBE, _POP, _ACK = 307, 200_050, 200_051
# Success, and the ways of having no message to give.
_ACCEPTED = (0, 19, 20, 210)
_IS_REPLY = 1
_HAS_SUBSCRIPTION = 4
TRANSACTIONAL = 4
_PATIENCE_SECONDS = 60


class Connection:
    """Stays open to one broker, which counts a consumer as a member for that long."""

    def __init__(self, broker: str, address: str) -> None:
        self.broker = broker
        # What it says when it is asked for its running info.
        self.description: Mapping[str, object] = {}
        host, port = address.rsplit(":", 1)
        self._socket = socket.create_connection((host, int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies: queue.Queue[tuple[Any, bytes]] = queue.Queue()
        self._turn = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, code: int, fields: Mapping[str, object], body: bytes = b"") -> Reply:
        texts = {key: str(value) for key, value in fields.items()}
        with self._turn:
            self._write({"code": code, "extFields": texts, "flag": 0, "opaque": 1}, body)
            head, reply_body = self._replies.get(timeout=_PATIENCE_SECONDS)
        if head["code"] not in _ACCEPTED:
            raise RequestError(f"request {code} to {self.broker}: {head}")
        return Reply(head.get("extFields") or {}, reply_body)

    def _write(self, head: Mapping[str, object], body: bytes) -> None:
        self._socket.sendall(encode_frame({**head, "language": "JAVA", "version": 475}, body))

    def _listen(self) -> None:
        with suppress(OSError, struct.error), self._socket, self._socket.makefile("rb") as frames:
            while True:
                head, body = read_frame(frames)
                if head["flag"] & _IS_REPLY:
                    self._replies.put((head, body))
                elif head["code"] == _DESCRIBE:
                    reply = {"code": 0, "flag": _IS_REPLY, "opaque": head["opaque"]}
                    self._write(reply, json.dumps(self.description).encode())


@dataclass(frozen=True)
class Sent:
    id: str
    offset_id: str


def send(
    to: Connection, topic: str, body: bytes, queue_id: int = 0, flags: int = 0, **properties: str
) -> Sent:
    unique = uuid.uuid4().hex.upper()
    listed = "".join(f"{key}\1{it}\2" for key, it in {"UNIQ_KEY": unique, **properties}.items())
    fields = {"producerGroup": "shop", "topic": topic, "queueId": queue_id, "properties": listed}
    fields |= {"sysFlag": flags, "flag": 0, "bornTimestamp": int(time.time() * 1000)}
    return Sent(unique, to.ask(_SEND, fields, body).fields["msgId"])


@dataclass
class Consumer:
    """One member of a group, on one broker."""

    connection: Connection
    group: str
    client_id: str
    topic: str
    expression: str = "*"
    kind: Literal["CONSUME_PASSIVELY", "CONSUME_POP"] = "CONSUME_PASSIVELY"

    def join(self) -> None:
        subscription = {"topic": self.topic, "subString": self.expression, "subVersion": 1}
        member = {
            "groupName": self.group,
            "consumeType": self.kind,
            "messageModel": "CLUSTERING",
            "subscriptionDataSet": [{**subscription, "expressionType": "TAG"}],
        }
        beat = {"clientID": self.client_id, "consumerDataSet": [member]}
        self.connection.ask(_HEARTBEAT, {}, json.dumps(beat).encode())

    def own(self, brokers: list[str], queue_ids: range) -> None:
        """A member is asked through one broker about its queues on all."""
        queues = [{**self._queue(it), "brokerName": name} for name in brokers for it in queue_ids]
        table = {json.dumps(it): {"locked": False} for it in queues}
        self.connection.description = {"mqTable": table}

    def lock(self, queue_ids: range) -> None:
        queues = [self._queue(it) for it in queue_ids]
        request = {"consumerGroup": self.group, "clientId": self.client_id, "mqSet": queues}
        self.connection.ask(_LOCK, {}, json.dumps(request).encode())

    def pull(self, queue_id: int, offset: int) -> int:
        """Returns the next offset."""
        fields = {"queueOffset": offset, "maxMsgNums": 256, "sysFlag": _HAS_SUBSCRIPTION}
        reply = self._ask(_PULL, queue_id, {**fields, "subscription": self.expression})
        return int(reply.fields["nextBeginOffset"])

    def commit(self, queue_id: int, offset: int) -> None:
        self._ask(_COMMIT, queue_id, {"commitOffset": offset})

    def fail(self, message: Sent, delay_level: int) -> None:
        """Level -1 makes it a dead letter."""
        fields = {"offset": int(message.offset_id[-16:], 16), "delayLevel": delay_level}
        self.connection.ask(_SEND_BACK, {"group": self.group, **fields})

    def pop(self, queue_id: int) -> list[tuple[int, str]]:
        """Returns each message's offset and handle. They stay invisible for an hour."""
        fields = {"maxMsgNums": 32, "invisibleTime": 3_600_000, "pollTime": 0, "initMode": 0}
        reply = self._ask(_POP, queue_id, fields)
        popped, start = [], 0
        while start < len(reply.body):
            size, offset = struct.unpack_from(">I16xQ", reply.body, start)
            lease = " ".join(reply.fields[it] for it in ("popTime", "invisibleTime", "reviveQid"))
            popped.append((offset, f"{offset} {lease} 0 {self.connection.broker} {queue_id}"))
            start += size
        return popped

    def ack(self, queue_id: int, offset: int, handle: str) -> None:
        self._ask(_ACK, queue_id, {"offset": offset, "extraInfo": handle})

    def _queue(self, queue_id: int) -> Mapping[str, object]:
        return {"topic": self.topic, "brokerName": self.connection.broker, "queueId": queue_id}

    def _ask(self, code: int, queue_id: int, fields: Mapping[str, object]) -> Reply:
        place = {"consumerGroup": self.group, "topic": self.topic, "queueId": queue_id}
        return self.connection.ask(code, {**place, **fields})
