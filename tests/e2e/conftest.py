from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest

from tests.e2e.models import chain
from tests.harness import Daemon
from tests.sdk_double import SdkDouble


class HeldSdk(SdkDouble):
    """An SDK double whose runs wait until it is released."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._go_ahead = folder / "go_ahead"
        self.behave(wait_for=str(self._go_ahead))

    def release(self) -> None:
        self._go_ahead.touch()


@pytest.fixture
def held_sdk(tmp_path: Path) -> HeldSdk:
    return HeldSdk(tmp_path / "sdk")


@pytest.fixture(scope="session")
def whole(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A model that the NPU takes whole."""
    return chain(tmp_path_factory.mktemp("whole") / "whole.pte", "mm", "mm")


@pytest.fixture(scope="session")
def split(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Two partitions with sin_0 between them, and cos_0 at the end."""
    return chain(tmp_path_factory.mktemp("split") / "split.pte", "mm", "sin", "mm", "cos")


@pytest.fixture
def connect() -> Iterator[Callable[[Daemon], grpc.Channel]]:
    """Opens a plain channel to a daemon."""
    options = [
        ("grpc.enable_http_proxy", 0),
        ("grpc.enable_retries", 0),
        ("grpc.http2.bdp_probe", 0),  # A small window lets a client that does not read hold up the daemon.
        ("grpc.max_receive_message_length", -1),
    ]
    with ExitStack() as stack:
        yield lambda daemon: stack.enter_context(grpc.insecure_channel(daemon.address, options))
