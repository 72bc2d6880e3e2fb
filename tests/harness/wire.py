"""Single requests to a server, for when starting a client would take longer than the answer."""

import json
import socket
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

from harness.project import HarnessError

_SUCCESS = 0


class RequestError(HarnessError):
    """The server could not be reached, or refused."""


@dataclass(frozen=True)
class Reply:
    fields: Mapping[str, str]
    body: bytes


def encode_frame(head: Mapping[str, object], body: bytes) -> bytes:
    header = json.dumps(head).encode()
    return struct.pack(">II", 4 + len(header) + len(body), len(header)) + header + body


def read_frame(stream: IO[bytes]) -> tuple[Any, bytes]:
    """Returns its header, which must be in JSON, and its body."""
    length, header_length = struct.unpack(">II", stream.read(8))
    return json.loads(stream.read(header_length)), stream.read(length - 4 - header_length)


def ask(
    address: str,
    code: int,
    fields: Mapping[str, str] | None = None,
    body: bytes = b"",
    seconds: float = 10,
) -> Reply:
    """Sends a request on a connection of its own."""
    head = {"code": code, "extFields": fields or {}, "flag": 0, "language": "JAVA", "opaque": 1}
    host, port = address.rsplit(":", 1)
    try:
        with socket.create_connection((host, int(port)), seconds) as connection:
            connection.sendall(encode_frame(head, body))
            with connection.makefile("rb") as replies:
                reply, reply_body = read_frame(replies)
    except (OSError, struct.error, ValueError) as error:
        raise RequestError(f"request {code} to {address}: {error}") from error
    if reply["code"] != _SUCCESS:
        refusal = f"code {reply['code']}, {reply.get('remark')!r}"
        raise RequestError(f"request {code} to {address}: {refusal}")
    return Reply(reply.get("extFields") or {}, reply_body)
