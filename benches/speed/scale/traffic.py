"""The Java client's requests, encoded ahead of time so that Python can keep a server busy."""

import itertools
import json
import re
import selectors
import socket
import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack

from harness import HarnessError
from harness.wire import encode_frame

PATIENCE_SECONDS = 60
LOOK_UP, _SEND = 105, 310
_CLIENT_VERSION = 513
_KEY_PREFIX, _KEY_GAP = "7F00000100002A9F", "#" * 16
_SUCCESS = re.compile(rb'"code":0[,}]')
_LENGTH = struct.Struct(">I")


def request(
    code: int, fields: Mapping[str, object], body: bytes = b"", opaque: int = 0, flag: int = 0
) -> bytes:
    head = {
        "code": code,
        "extFields": {name: str(value) for name, value in fields.items()},
        "flag": flag,
        "language": "JAVA",
        "opaque": opaque,
        "serializeTypeCurrentRPC": "JSON",
        "version": _CLIENT_VERSION,
    }
    return encode_frame(head, body)


def json_body(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def connect(address: str) -> socket.socket:
    host, port = address.rsplit(":", 1)
    connection = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def sends(queues: Iterable[tuple[str, int]]) -> Iterator[bytes]:
    """To each queue in turn and without end: 128 bytes, with a tag and a unique key."""
    properties = f"UNIQ_KEY\x01{_KEY_PREFIX}{_KEY_GAP}\x02WAIT\x01true\x02TAGS\x01bench\x02"
    shared = {"a": "bench", "c": "TBW102", "d": 4, "f": 0, "g": int(time.time() * 1000), "h": 0}
    rest = {"i": properties, "j": 0, "k": "false", "m": "false", "n": "broker-a"}
    halves = [
        request(_SEND, {**shared, "b": topic, "e": queue, **rest}, bytes(128), opaque).split(
            _KEY_GAP.encode()
        )
        for opaque, (topic, queue) in enumerate(queues)
    ]
    return (
        b"%b%016X%b" % (before, key, after)
        for key, (before, after) in enumerate(itertools.cycle(halves))
    )


def during(seconds: float, requests: Iterator[bytes]) -> Iterator[bytes]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield from itertools.islice(requests, 64)


def pump(address: str, requests: Iterator[bytes], connections: int = 4, in_flight: int = 64) -> int:
    """Makes the requests as fast as they are answered, and counts them. All must succeed."""
    made = answered = 0

    def write(connection: socket.socket, count: int) -> int:
        batch = list(itertools.islice(requests, count))
        if batch:
            connection.sendall(b"".join(batch))
        return len(batch)

    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        for _ in range(connections):
            connection = stack.enter_context(connect(address))
            selector.register(connection, selectors.EVENT_READ, (connection, bytearray()))
            made += write(connection, in_flight)
        while answered < made:
            if not (ready := selector.select(PATIENCE_SECONDS)):
                raise HarnessError(f"no reply for {PATIENCE_SECONDS} s after {answered:,} requests")
            for key, _ in ready:
                connection, unread = key.data
                try:
                    count = receive(connection, unread)
                except (HarnessError, OSError) as error:
                    raise HarnessError(f"after {answered:,} requests, {error}") from error
                answered += count
                made += write(connection, count)
    return answered


def call(connection: socket.socket, frame: bytes) -> None:
    """Makes one request, which must succeed."""
    connection.sendall(frame)
    unread = bytearray()
    while not receive(connection, unread):
        pass


def receive(connection: socket.socket, unread: bytearray) -> int:
    """Reads once, and counts the replies that are then whole. The rest stays in `unread`."""
    if not (data := connection.recv(1 << 16)):
        raise HarnessError("the server closed the connection")
    unread += data
    count = start = 0
    while start + 4 <= len(unread):
        end = start + 4 + _LENGTH.unpack_from(unread, start)[0]
        if end > len(unread):
            break
        if not _SUCCESS.search(unread, start, end):
            header = json.loads(unread[start + 8 :][: _LENGTH.unpack_from(unread, start + 4)[0]])
            raise HarnessError(f"code {header['code']}: {header.get('remark')}")
        count, start = count + 1, end
    del unread[:start]
    return count
