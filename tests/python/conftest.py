import os
from collections.abc import Iterator

import pytest
import torch

from tests.harness import Daemon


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
