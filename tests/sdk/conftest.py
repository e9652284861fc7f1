from collections.abc import Callable
from pathlib import Path

import pytest

from tests.harness import Daemon
from tests.sdk import bench as benches
from tests.sdk.bench import Bench, Model
from tests.sdk_double import SdkDouble


@pytest.fixture(scope="session")
def chain(tmp_path_factory: pytest.TempPathFactory) -> Model:
    return Model.of(benches.chain(), tmp_path_factory.mktemp("models") / "chain.pte")


@pytest.fixture(scope="session")
def many_ports(tmp_path_factory: pytest.TempPathFactory) -> Model:
    return Model.of(benches.many_ports(), tmp_path_factory.mktemp("models") / "ports.pte")


@pytest.fixture
def start_bench(start_daemon: Callable[..., Daemon], tmp_path: Path) -> Callable[..., Bench]:
    """Takes the daemon's further flags."""

    def start(*flags: str, version: str = "3.2.0", **options: object) -> Bench:
        sdk = SdkDouble(tmp_path / "sdk", version)
        return Bench(
            sdk,
            start_daemon("--sdk", sdk.python, "--work-dir", tmp_path / "work", *flags, **options),
            tmp_path,
        )

    return start


@pytest.fixture
def bench(start_bench: Callable[..., Bench]) -> Bench:
    return start_bench()
