import zlib
from pathlib import Path

import pytest
import torch

from tests.harness import Daemon
from tests.numerics.workbench import Workbench


@pytest.fixture(autouse=True)
def _seed_from_the_test_name(request: pytest.FixtureRequest) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def workbench(session_daemon: Daemon, tmp_path: Path) -> Workbench:
    return Workbench(session_daemon.cli, tmp_path)
