"""Builds both Dockerfiles, and compiles through the images."""

import json
import shutil
import zipfile
from contextlib import contextmanager

import pytest

from tests.harness import Cli, free_port, wait_until
from tests.harness.paths import ROOT
from tests.packaging.commands import run, serving
from tests.packaging.release.roots import volume
from tests.sdk_double import SdkDouble

# What `docker run --read-only --tmpfs /tmp -v CACHE:/var/cache/neutrond` does to the file system.
READ_ONLY = """
root=$1 cache=$2 user=$3; shift 3
mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
mount -t tmpfs tmpfs "$root/tmp"
mount --bind "$cache" "$root/var/cache/neutrond"
mount -o remount,bind,ro "$root"
exec chroot --userspec "$user" "$root" "$@"
"""


@pytest.fixture(scope="module")
def image(buildah, base):
    ccache = run("ccache", "--get-config", "cache_dir").strip()
    flags = ["--format", "docker", "--pull-never", "--volume", f"{ccache}:/root/.cache/ccache"]
    buildah(
        "bud", *flags, "--build-arg", f"BASE={base}", "-f", ROOT / "docker/Dockerfile", "-t", "neutrond", ROOT
    )
    return "localhost/neutrond"


@contextmanager
def served(buildah, image, folder):
    """Runs the image's own command and health check, at loopback addresses, and gives a client."""
    settings = json.loads(buildah("inspect", "--type", "image", image))["Docker"]["config"]
    root, cache = buildah.start(image).path, folder / "cache"
    if not cache.exists():
        run("cp", "-a", root / "var/cache/neutrond", cache)
    environment = dict(entry.split("=", 1) for entry in settings["Env"])
    environment |= {name: f"127.0.0.1:{free_port()}" for name in ("NEUTROND_LISTEN", "NEUTROND_HTTP")}
    inside = ["unshare", "--mount", "sh", "-ec", READ_ONLY, "sh", root, cache, settings["User"]]
    health_check = [*inside, *settings["Healthcheck"]["Test"][1:]]
    client = Cli(environment["NEUTROND_LISTEN"])

    with serving(
        *inside, *settings["Entrypoint"], *settings["Cmd"], log=folder / "log", env=environment
    ) as daemon:
        wait_until(
            lambda: daemon.poll() is not None or '"listening"' in (folder / "log").read_text(), "a start"
        )
        assert daemon.poll() is None, (folder / "log").read_text()
        run(*health_check, env=environment)
        yield client
    assert daemon.returncode == 0
    run(*health_check, env=environment, fails=True)


def test_image_serves_and_keeps_its_cache(buildah, image, example_model, tmp_path):
    for outcome in ("MISS", "HIT"):
        with served(buildah, image, tmp_path) as client:
            report = json.loads(
                client.compile(example_model, tmp_path / "out.pte", "--format", "json").stdout
            )
        assert report["run"]["cache"] == f"CACHE_OUTCOME_{outcome}"


def test_image_compiles_once_for_any_user(buildah, image):
    flags = ["--user", "1234", "--env", "NEUTROND_CACHE_DIR=/tmp/cache", *volume(ROOT / "examples", "/work")]
    buildah.start(image).shell("compile neutronc /work/shapes.pte", *flags)


def test_image_is_small_and_not_root(buildah, base, image):
    root = buildah.start(image)
    assert root.shell("id -u; command -v python3 g++ || true") == "65532"
    before, after = (int(run("du", "-sm", path).split()[0]) for path in (buildah.start(base).path, root.path))
    print(f"The image adds {after - before} MiB to a base of {before} MiB")
    assert after - before < 50


def test_image_with_an_sdk(buildah, image, example_model, tmp_path):
    sdk = SdkDouble(tmp_path / "double")
    behaviour = sdk.package / "_behaviour.py"  # Its own folder will be read-only.
    behaviour.write_text(behaviour.read_text().replace('"journal"', '"/tmp/journal"'))
    (tmp_path / "context").mkdir()
    (sdk.record.parent / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    shutil.rmtree(sdk.package / "__pycache__", ignore_errors=True)
    with zipfile.ZipFile(tmp_path / f"context/eiq_neutron_sdk-{sdk.version}-py3-none-any.whl", "w") as wheel:
        for file in [*sdk.package.iterdir(), *sdk.record.parent.iterdir()]:
            wheel.write(file, file.relative_to(sdk.package.parent))
    flags = ["--format", "docker", "--pull-never", "--build-arg", f"IMAGE={image}", "-t", "neutrond-sdk"]
    buildah("bud", *flags, "-f", ROOT / "docker/Dockerfile.sdk", tmp_path / "context")

    with served(buildah, "localhost/neutrond-sdk", tmp_path) as client:
        client.compile(example_model, tmp_path / "out.pte", "--header", tmp_path / "model.h")
    assert f'SDK_VERSION "{sdk.version}' in (tmp_path / "model.h").read_text()
