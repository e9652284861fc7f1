"""Fixtures of a build farm. Its SDK is the test double, which makes no microcode."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from tests.farm.calls import compile_once
from tests.farm.models import Models
from tests.farm.servers import Redis
from tests.harness import Daemon
from tests.sdk_double import SdkDouble


@pytest.fixture(scope="session")
def small(tmp_path_factory: pytest.TempPathFactory) -> Models:
    return Models(tmp_path_factory.mktemp("small"), 64)


@pytest.fixture(scope="session")
def large(tmp_path_factory: pytest.TempPathFactory) -> Models:
    """16 MiB each."""
    return Models(tmp_path_factory.mktemp("large"), 4096)


@pytest.fixture(scope="session")
def sdk_installation(tmp_path_factory: pytest.TempPathFactory) -> SdkDouble:
    return SdkDouble(tmp_path_factory.mktemp("sdk"))


@pytest.fixture
def sdk(sdk_installation: SdkDouble) -> SdkDouble:
    sdk_installation.behave()
    return sdk_installation


@pytest.fixture
def go_ahead(sdk: SdkDouble, tmp_path: Path) -> Iterator[Path]:
    """Converter runs begin, and then wait until this file exists."""
    path = tmp_path / "go_ahead"
    sdk.behave(wait_for=str(path))
    yield path
    path.touch()


@pytest.fixture(scope="session")
def expected(sdk_installation: SdkDouble) -> Iterator[Callable[..., str]]:
    """The digest of a model's program, from a daemon that caches nothing. `neutron` runs the double."""

    def digest(model: bytes, toolchain: str = "reference") -> str:
        return compile_once(witness.address, model, no_cache=True, options={"toolchain": toolchain}).digest

    with Daemon("--sdk", sdk_installation.python) as witness:
        yield digest


@pytest.fixture
def redis(tmp_path: Path) -> Iterator[Redis]:
    server = Redis(tmp_path)
    yield server
    server.kill()


@pytest.fixture
def signing_key(tmp_path: Path) -> Path:
    path = tmp_path / "signing-key"
    path.write_text("0123456789abcdef" * 4 + "\n")
    return path
