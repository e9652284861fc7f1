import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.packaging.commands import require, run
from tests.packaging.release.roots import Buildah


@pytest.fixture(scope="session", autouse=True)
def _only_on_request() -> None:
    if not os.environ.get("CHECK_PACKAGES"):
        pytest.skip("slow; scripts/check-packages runs it")


@pytest.fixture(scope="session")
def buildah(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Buildah]:
    require("buildah")
    tool = Buildah(tmp_path_factory.mktemp("buildah"))
    yield tool
    tool("rm", "--all")
    tool("rmi", "--all", "--force")


@pytest.fixture(scope="session")
def base(buildah: Buildah) -> str:
    """The image of a minimal Debian 12."""
    archive = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "neutrond/bookworm.tar")
    if not archive.exists():
        require("mmdebstrap")
        archive.parent.mkdir(parents=True, exist_ok=True)
        unfinished = archive.with_name("unfinished.tar")
        run("mmdebstrap", "--variant=minbase", "bookworm", unfinished)
        unfinished.rename(archive)
    empty = buildah("from", "scratch")
    buildah("add", empty, archive, "/")
    buildah("config", "--env", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", empty)
    # ccache hashes the locale, and the image's build shares the host's ccache.
    for name in {"LANG", "LC_ALL", "LC_CTYPE", "LC_MESSAGES"} & os.environ.keys():
        buildah("config", "--env", f"{name}={os.environ[name]}", empty)
    buildah("commit", "--rm", empty, "localhost/base")
    return "localhost/base"
