"""The .deb, the wheels and the git URL, each in a root that has never seen the project."""

import re
import shutil
import sys
import tomllib
import zipfile

import pytest

from tests.harness import free_port, wait_until
from tests.harness.paths import ROOT
from tests.packaging.commands import VERSION, require, run, serving
from tests.packaging.release.roots import volume
from tests.sdk_double import SdkDouble

DIST = volume(ROOT / "dist", "/dist")
EXAMPLES = volume(ROOT / "examples", "/examples")
DEB = f"/dist/neutrond_{VERSION}_*.deb"
UNIT = (ROOT / "deploy/systemd/neutrond.service").read_text()
NOBODY = ("--user", "65534:65534", "--env", "HOME=/tmp")

# The environment is not activated, so neutronc is not on the PATH.
USE_THE_PACKAGE = f"""
cd /tmp
trap 'venv/bin/neutronc daemon stop' EXIT
venv/bin/python -c '
import neutrond
assert neutrond.__version__ == "{VERSION}"
neutrond.compile("/examples/shapes.pte").save("from-python.pte")'
compile venv/bin/neutronc /examples/shapes.pte
cmp from-python.pte out.pte
"""


def test_deb(buildah, base):
    root = buildah.start(base)
    root.install("systemd", DEB, flags=DIST)
    root.shell("compile neutronc /usr/share/neutrond/examples/shapes.pte", *NOBODY)

    assert root.shell("systemd-analyze verify neutrond.service 2>&1") == ""
    root.shell("systemd-analyze security --offline=true --threshold=20 neutrond.service")
    (command,) = re.findall(r"^ExecStart=(.*)", UNIT, re.MULTILINE)
    root.shell("install -d -o neutrond -g neutrond /var/cache/neutrond")
    root.shell(
        f"""
        export NEUTROND_LISTEN=127.0.0.1:{free_port()} NEUTROND_HTTP=127.0.0.1:{free_port()}
        {command} &
        trap "kill $!; wait" EXIT
        cd /usr/share/neutrond/examples
        neutronc compile shapes.pte -o /dev/null --server $NEUTROND_LISTEN --retry 30
        ls /var/cache/neutrond/entries/*
        """,
        *("--user", "neutrond"),
    )
    root.shell("dpkg --purge neutrond; test ! -e /var/cache/neutrond -a ! -e /etc/neutrond")


def test_deb_of_the_client(buildah, base):
    root = buildah.start(base)
    root.install("cmake", "g++", "make", DEB, f"/dist/neutrond-dev_{VERSION}_*.deb", flags=DIST)
    root.shell(
        """
        cmake -S /examples/client -B /tmp/client && cmake --build /tmp/client
        trap 'neutronc daemon stop' EXIT
        /tmp/client/compile_model /examples/shapes.pte /tmp/out.pte
        """,
        *EXAMPLES,
    )


def system_calls_in(group):
    words = [line.strip() for line in run("systemd-analyze", "syscall-filter", group).splitlines()[1:]]
    names = {word for word in words if re.fullmatch(r"\w+", word)}
    return names.union(*(system_calls_in(word) for word in words if word.startswith("@")))


def test_the_unit_allows_every_system_call_of_a_compile(example_model, tmp_path):
    require("strace", "systemd-analyze")
    allowed = set()
    for negated, group in re.findall(r"^SystemCallFilter=(~?)(\S+)$", UNIT, re.MULTILINE):
        allowed = allowed - system_calls_in(group) if negated else allowed | system_calls_in(group)
    run("dpkg-deb", "--extract", *ROOT.glob(f"dist/neutrond_{VERSION}_*.deb"), tmp_path)
    socket, programs = tmp_path / "s", tmp_path / "usr/bin"
    settings = [
        "--listen",
        f"unix:{socket}",
        "--http",
        f"127.0.0.1:{free_port()}",
        "--cache-dir",
        tmp_path / "cache",
    ]
    settings += ["--sdk", SdkDouble(tmp_path / "sdk").python, "--idle-exit", "10"]
    with serving(
        "strace", "-f", "-o", tmp_path / "trace", programs / "neutrond", *settings, log=tmp_path / "log"
    ) as daemon:
        wait_until(socket.exists, "the daemon")
        run(programs / "neutronc", "compile", example_model, "-o", "/dev/null", "--server", f"unix:{socket}")
        assert daemon.wait(120) == 0
    used = set(re.findall(r"^\d+ +(\w+)\(", (tmp_path / "trace").read_text(), re.MULTILINE))
    assert {"execve", "accept4"} <= used <= allowed


@pytest.fixture(scope="module")
def python_image(buildah, base):
    root = buildah.start(base)
    root.install("python3-venv")
    buildah("commit", "--rm", root.name, "localhost/python")
    return "localhost/python"


@pytest.fixture(scope="module")
def pip_flags(tmp_path_factory):
    """The host fetches what pip will want, since only it has the settings to reach an index."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"], "cmake", "ninja"]
    folder = tmp_path_factory.mktemp("wheels")
    folder.chmod(0o755)
    run(sys.executable, "-m", "pip", "download", "--dest", folder, *wanted)
    return (*volume(folder, "/wheels"), "--env", "PIP_NO_INDEX=1", "--env", "PIP_FIND_LINKS=/wheels")


def test_wheel(buildah, python_image, pip_flags):
    install = f"python3 -m venv /tmp/venv; /tmp/venv/bin/pip install /dist/neutrond-{VERSION}-*.whl\n"
    buildah.start(python_image).shell(install + USE_THE_PACKAGE, *pip_flags, *DIST, *EXAMPLES, *NOBODY)


def test_wheel_of_the_client_alone_has_the_whole_package():
    with zipfile.ZipFile(ROOT / f"dist/client-only/neutrond-{VERSION}-py3-none-any.whl") as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert names == set(run("git", "ls-files", cwd=ROOT / "client/python/src").splitlines())


def test_git_url(buildah, python_image, pip_flags, tmp_path):
    """Installs the last commit, without root and without the daemon's libraries."""
    root = buildah.start(python_image)
    root.install("g++", "git")
    run("git", "clone", "--no-local", "--bare", "--no-hardlinks", ROOT, tmp_path / "repository")
    run("chown", "-R", "65534", tmp_path / "repository")
    # A third of the time. The wheel's test has the optimised build.
    quickly = {
        "CMAKE_CXX_FLAGS_RELEASE": "-O0",
        "CMAKE_UNITY_BUILD": "ON",
        "CMAKE_UNITY_BUILD_BATCH_SIZE": "0",
    }
    settings = " ".join(f"--config-settings cmake.define.{name}={value}" for name, value in quickly.items())
    install = f"python3 -m venv /tmp/venv; /tmp/venv/bin/pip install {settings} git+file:///repository\n"
    flags = (*pip_flags, *volume(tmp_path / "repository", "/repository"), *EXAMPLES, *NOBODY)
    root.shell(install + USE_THE_PACKAGE, *flags, "--env", "CMAKE_BUILD_PARALLEL_LEVEL=2")


def test_firmware_for_a_cortex_m33(prefix, sdk_daemon, tmp_path):
    require("arm-none-eabi-gcc")
    (tmp_path / "toolchain.cmake").write_text(
        """
        set(CMAKE_SYSTEM_NAME Generic)
        set(CMAKE_C_COMPILER /usr/bin/arm-none-eabi-gcc)
        set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m33 -Wall -Wextra -Werror --specs=nosys.specs")
        set(CMAKE_FIND_ROOT_PATH /usr/lib/arm-none-eabi)
        set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
        set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)
        """
    )
    environment = {"PATH": f"{prefix}/bin:/usr/bin", "NEUTROND_SERVER": sdk_daemon.address}
    flags = ["--toolchain", tmp_path / "toolchain.cmake", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"]
    run("cmake", "-S", ROOT / "examples/firmware", "-B", tmp_path, "-G", "Ninja", *flags, env=environment)
    run("cmake", "--build", tmp_path, env=environment)
    run(
        "arm-none-eabi-objcopy",
        "-O",
        "binary",
        "--only-section",
        ".modeldata",
        "firmware",
        "data",
        cwd=tmp_path,
    )
    assert (tmp_path / "data").read_bytes() == (tmp_path / "neutrond/shapes/shapes.pte").read_bytes()
