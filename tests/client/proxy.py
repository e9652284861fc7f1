"""Go-betweens on loopback or a private socket. They lead only to the test's own daemon."""

import math
import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field


@dataclass
class Proxy:
    url: str
    asked_for: list[str] = field(default_factory=list)

    @property
    def variables(self) -> dict[str, str]:
        return {"http_proxy": self.url, "https_proxy": self.url}


@contextmanager
def proxy_to(port: int) -> Iterator[Proxy]:
    """An HTTP proxy."""

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            proxy.asked_for.append(self.rfile.readline().decode().split()[1])
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as daemon:
                _relay(self.connection, daemon)

    with _serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel)) as server:
        proxy = Proxy(f"http://127.0.0.1:{server.socket.getsockname()[1]}")
        yield proxy


@contextmanager
def freezing_relay(address: str, after_bytes: int) -> Iterator[str]:
    """Gives a Unix socket's address. Each connection to it stops reading in mid-stream, and stays open."""
    path, thawed = address.removeprefix("unix:"), threading.Event()

    class Freezing(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError), socket.socket(socket.AF_UNIX) as daemon:
                daemon.connect(path)
                _relay(self.request, daemon, after_bytes)
                thawed.wait()

    with _serving(socketserver.ThreadingUnixStreamServer(f"{path}-frozen", Freezing)):
        try:
            yield f"{address}-frozen"
        finally:
            thawed.set()


@contextmanager
def _serving(
    server: socketserver.ThreadingTCPServer | socketserver.ThreadingUnixStreamServer,
) -> Iterator[socketserver.TCPServer]:
    with server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def _relay(first: socket.socket, second: socket.socket, budget: float = math.inf) -> None:
    while budget > 0:
        for source in select.select([first, second], [], [])[0]:
            if not (data := source.recv(1 << 16)):
                return
            (second if source is first else first).sendall(data)
            budget -= len(data)
