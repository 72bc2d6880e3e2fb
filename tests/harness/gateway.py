"""Port mappings on loopback, which stand for a NAT in front of a cluster."""

import socket
import socketserver
import threading
from collections.abc import Sequence
from contextlib import suppress

from harness.ports import LOOPBACK, free_port

# What comes through the gateway comes from here, so that a server's view shows the way it took.
SOURCE = "127.0.0.2"


class Gateway:
    """Forwards TCP connections until it is closed."""

    def __init__(self) -> None:
        # By the name of the server behind each.
        self.addresses: dict[str, str] = {}
        self._mappings: list[_Mapping] = []

    def forward(self, name: str, inner: int, neighbours: Sequence[int] = ()) -> str:
        """Maps a free port to `inner`, and those at the given distances likewise."""
        outer = free_port(neighbours)
        self._mappings += [_Mapping(outer + step, inner + step) for step in (0, *neighbours)]
        self.addresses[name] = f"{LOOPBACK}:{outer}"
        return self.addresses[name]

    def close(self) -> None:
        while self._mappings:
            with self._mappings.pop() as mapping:
                mapping.shutdown()


class _Mapping(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, outer: int, inner: int) -> None:
        super().__init__((LOOPBACK, outer), socketserver.BaseRequestHandler)
        self._inner = (LOOPBACK, inner)
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def finish_request(self, request: object, _client: object) -> None:
        assert isinstance(request, socket.socket)
        with suppress(OSError), socket.create_connection(self._inner, None, (SOURCE, 0)) as server:
            replies = threading.Thread(target=_copy, args=(server, request), daemon=True)
            replies.start()
            _copy(request, server)
            replies.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
