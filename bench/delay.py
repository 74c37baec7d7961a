"""A relay on loopback that delays what passes, for kernels without netem."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Callable

Pending = queue.SimpleQueue[tuple[float, bytes]]


def start(target: Callable[..., None], *args: object) -> None:
    threading.Thread(target=target, args=args, daemon=True).start()


class DelayingRelay:
    """Connections to `port` reach `to_port`, and a round trip takes `seconds` longer."""

    def __init__(self, to_port: int, seconds: float) -> None:
        self.to_port, self.one_way = to_port, seconds / 2
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        start(self.accept)

    def accept(self) -> None:
        while True:
            near, _ = self.listener.accept()
            try:
                far = socket.create_connection(("127.0.0.1", self.to_port))
            except OSError:
                near.close()
                continue

            for source, sink in [(near, far), (far, near)]:
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                pending: Pending = queue.SimpleQueue()
                start(self.take, source, pending)
                start(self.give, pending, sink)

    def take(self, source: socket.socket, pending: Pending) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                pending.put((time.monotonic() + self.one_way, data))
        pending.put((0, b""))

    def give(self, pending: Pending, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            for due, data in iter(pending.get, (0, b"")):
                time.sleep(max(due - time.monotonic(), 0))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
