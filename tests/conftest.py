"""Fixtures that every folder of tests shares."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness import EXAMPLE_MODEL, SHARED, Cli, Daemon
from tests.harness.certificates import Authority


@pytest.fixture
def start_daemon() -> Iterator[Callable[..., Daemon]]:
    """Starts daemons, given Daemon's arguments, and stops them after the test."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Daemon(*flags, **options))


@pytest.fixture
def daemon(start_daemon: Callable[..., Daemon]) -> Daemon:
    """A daemon with an empty cache and no SDK."""
    return start_daemon()


@pytest.fixture
def cli(daemon: Daemon) -> Cli:
    """neutronc, pointed at `daemon`."""
    return daemon.cli


@pytest.fixture
def authority(tmp_path: Path) -> Authority:
    return Authority(tmp_path / "authority")


@pytest.fixture(scope="session")
def session_daemon() -> Iterator[Daemon]:
    """One daemon for all tests that care neither for its counters nor for its cache."""
    with Daemon() as running:
        yield running


@pytest.fixture(scope="session")
def example_model() -> Path:
    return EXAMPLE_MODEL


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder with the corpus and real converter outputs. Skips the test if it is absent."""
    if not SHARED.is_dir():
        pytest.skip("needs the folder ../shared beside the checkout")
    return SHARED
