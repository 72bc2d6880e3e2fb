"""Single requests to a server, for when starting a client would take longer than the answer."""

import json
import socket
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from harness.project import HarnessError

_SUCCESS = 0


class RequestError(HarnessError):
    """The server could not be reached, or refused."""


@dataclass(frozen=True)
class Reply:
    fields: Mapping[str, str]
    body: bytes


def ask(
    address: str,
    code: int,
    fields: Mapping[str, str] | None = None,
    body: bytes = b"",
    seconds: float = 10,
) -> Reply:
    """Sends a request on a connection of its own."""
    head = {"code": code, "extFields": fields or {}, "flag": 0, "language": "JAVA", "opaque": 1}
    header = json.dumps(head).encode()
    frame = struct.pack(">II", 4 + len(header) + len(body), len(header)) + header + body
    host, port = address.rsplit(":", 1)
    try:
        with socket.create_connection((host, int(port)), seconds) as connection:
            connection.sendall(frame)
            with connection.makefile("rb") as replies:
                length, header_length = struct.unpack(">II", replies.read(8))
                reply = json.loads(replies.read(header_length))
                reply_body = replies.read(length - 4 - header_length)
    except (OSError, struct.error, ValueError) as error:
        raise RequestError(f"request {code} to {address}: {error}") from error
    if reply["code"] != _SUCCESS:
        refusal = f"code {reply['code']}, {reply.get('remark')!r}"
        raise RequestError(f"request {code} to {address}: {refusal}")
    return Reply(reply.get("extFields") or {}, reply_body)
