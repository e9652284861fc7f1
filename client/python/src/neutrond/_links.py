"""The process's open channels. They are not a Client's, since `compile(server="...")` makes one each time."""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from neutrond._address import Address
from neutrond._connection import Credentials, open_channel

_MAX_SERVERS = 8
# Only a new channel looks a name up again, and so finds the replicas that were added.
_MAX_AGE_SECONDS = 300.0
_SHUTDOWN_SECONDS = 1.0


@dataclass
class Link:
    channel: grpc.Channel
    is_socket: bool
    opened: float = field(default_factory=time.monotonic)
    has_served: bool = False
    is_stuck: bool = False  # In a write, for which closing it would wait.
    users: int = 0
    is_retired: bool = False


class Server:
    """What the process knows of one server. Thread-safe."""

    def __init__(self, address: Address, credentials: Credentials) -> None:
        self.address = address
        self.has_answered = False
        self.credentials = credentials
        self._link: Link | None = None

    @contextmanager
    def borrow(self) -> Iterator[Link]:
        with _lock:
            if self._link and time.monotonic() - self._link.opened > _MAX_AGE_SECONDS:
                self.retire()
            if not self._link:
                self._link = Link(
                    open_channel(self.address, self.credentials), bool(self.address.socket_path)
                )
            link = self._link
            link.users += 1
        try:
            yield link
        finally:
            with _lock:
                link.users -= 1
                _close_if_unused(link)

    def retire(self, link: Link | None = None) -> None:
        """Makes the next call connect anew, and so perhaps reach another replica. Open calls go on."""
        with _lock:
            if self._link and (link is None or link is self._link):
                link, self._link = self._link, None
                link.is_retired = True
                _close_if_unused(link)


_lock = threading.RLock()
_servers: dict[tuple[Address, str, Credentials], Server] = {}  # The latest last.


def server_at(address: Address, credentials: Credentials) -> Server:
    # A relative path names another socket after a change of directory.
    key = (address, address.socket_path and os.path.abspath(address.socket_path), credentials)
    with _lock:
        server = _servers.pop(key) if key in _servers else Server(address, credentials)
        _servers[key] = server
        if len(_servers) > _MAX_SERVERS:
            _servers.pop(next(iter(_servers))).retire()
    return server


def _close_if_unused(link: Link) -> None:
    if link.is_retired and link.users == 0:
        if link.is_stuck:
            threading.Thread(target=link.channel.close, daemon=True).start()
        else:
            link.channel.close()


def _retire_all() -> None:
    with _lock:
        for server in _servers.values():
            server.retire()


def _grpc_has_threads() -> bool:
    try:
        names = [path.read_bytes() for path in Path("/proc/self/task").glob("*/comm")]
    except OSError:  # One has just ended.
        return True
    return any(name.startswith((b"grpc_", b"event_engine")) for name in names)


def _before_fork() -> None:
    """A channel does not survive a fork, such as a DataLoader's.

    gRPC shuts down some milliseconds after its last channel has closed, on a thread of its own, and a child
    that is forked meanwhile inherits its lock. It stays up if the program has other channels.
    """
    _lock.acquire()
    if _servers:
        _retire_all()
        _servers.clear()
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        while _grpc_has_threads() and time.monotonic() < deadline:
            time.sleep(0.001)


atexit.register(_retire_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release)
