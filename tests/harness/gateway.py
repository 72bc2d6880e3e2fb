"""Port mappings on loopback, which stand for a NAT, a load balancer or a long way to a cluster."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue

from harness.ports import LOOPBACK, free_port

# What comes through the gateway comes from here, so that a server's view shows the way it took.
SOURCE = "127.0.0.2"


class Gateway:
    """Forwards TCP connections until it is closed. Bytes take `delay` seconds each way."""

    def __init__(self, delay: float = 0) -> None:
        self._delay = delay
        # By the name of the server behind each.
        self.addresses: dict[str, str] = {}
        self._mappings: list[_Mapping] = []

    def forward(self, name: str, inner: int, neighbours: Sequence[int] = ()) -> str:
        """Maps a free port to `inner`, and those at the given distances likewise."""
        outer = free_port(neighbours)
        for step in (0, *neighbours):
            self._mappings.append(_Mapping(outer + step, [inner + step], self._delay))
        self.addresses[name] = f"{LOOPBACK}:{outer}"
        return self.addresses[name]

    def balance(self, name: str, inners: Sequence[int]) -> str:
        """Maps a free port to the first of `inners` that takes each connection."""
        outer = free_port()
        self._mappings.append(_Mapping(outer, inners, self._delay))
        self.addresses[name] = f"{LOOPBACK}:{outer}"
        return self.addresses[name]

    def close(self) -> None:
        while self._mappings:
            with self._mappings.pop() as mapping:
                mapping.shutdown()


class _Mapping(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, outer: int, inners: Sequence[int], delay: float) -> None:
        super().__init__((LOOPBACK, outer), socketserver.BaseRequestHandler)
        self._inners, self._delay = inners, delay
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def finish_request(self, request: object, _client: object) -> None:
        assert isinstance(request, socket.socket)
        with suppress(OSError), self._connect() as server:
            replies = threading.Thread(target=self._copy, args=(server, request), daemon=True)
            replies.start()
            self._copy(request, server)
            replies.join()

    def _connect(self) -> socket.socket:
        for port in self._inners:
            with suppress(ConnectionError):
                return socket.create_connection((LOOPBACK, port), None, (SOURCE, 0))
        raise ConnectionRefusedError

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for data in _late(source, self._delay) if self._delay else _chunks(source):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def _chunks(source: socket.socket) -> Iterator[bytes]:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            yield data


def _late(source: socket.socket, delay: float) -> Iterator[bytes]:
    """It reads on meanwhile, so the delay limits no throughput."""
    line: SimpleQueue[tuple[float, bytes] | None] = SimpleQueue()

    def read() -> None:
        for data in _chunks(source):
            line.put((time.monotonic() + delay, data))
        line.put(None)

    threading.Thread(target=read, daemon=True).start()
    for due, data in iter(line.get, None):
        if (wait := due - time.monotonic()) > 0:
            time.sleep(wait)
        yield data
