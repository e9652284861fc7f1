from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.harness import Daemon
from tests.harness.paths import BUILD
from tests.packaging.commands import run
from tests.sdk_double import SdkDouble


@pytest.fixture(scope="session")
def sdk_daemon(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Daemon]:
    """A daemon whose `neutron` toolchain is the test double."""
    with Daemon("--sdk", SdkDouble(tmp_path_factory.mktemp("sdk")).python) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """An installation that has moved since `cmake --install`."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")
