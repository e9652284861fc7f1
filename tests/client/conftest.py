from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from tests.client.drivers import Clients, bundle_vscode_driver
from tests.e2e.models import chain


@pytest.fixture(scope="session")
def model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return chain(tmp_path_factory.mktemp("model") / "model.pte", "mm")


@pytest.fixture(scope="session")
def vscode_script(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return bundle_vscode_driver(tmp_path_factory.mktemp("vscode"))


@pytest.fixture(scope="module")
def clients(vscode_script: Path) -> Iterator[Clients]:
    with closing(Clients(vscode_script)) as started:
        yield started
