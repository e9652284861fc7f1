import os
from collections.abc import Iterator

import pytest
import torch

from tests.harness import Daemon

IS_LONG_RUN = "NEUTROND_TEST_LONG" in os.environ


@pytest.fixture(autouse=True)
def isolated(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Keeps the developer's settings out, and the models too small for threads on one."""
    for name in [name for name in os.environ if name.startswith("NEUTROND_")]:
        monkeypatch.delenv(name)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def server(session_daemon: Daemon, monkeypatch: pytest.MonkeyPatch, isolated: None) -> str:
    """Points the package at a running daemon."""
    monkeypatch.setenv("NEUTROND_SERVER", session_daemon.address)
    return session_daemon.address


@pytest.fixture
def long_run() -> None:
    if not IS_LONG_RUN:
        pytest.skip("belongs to the long run, tests/python/long-run")
