"""`cmake --install`, and the examples that build against it. Firmware comes from the SDK's test double."""

import re
import shutil

import pytest
import yaml

import neutrond
from tests.harness.paths import ROOT
from tests.packaging.commands import CHART, VERSION, run
from tests.sdk_double import SdkDouble


def test_everything_has_one_version(prefix):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert {chart["version"], chart["appVersion"], neutrond.__version__} == {VERSION}
    for program in ("neutrond", "neutronc"):
        assert run(prefix / "bin" / program, "--version").split() == [program, VERSION]


def test_the_services_settings_start_a_daemon(start_daemon):
    """The harness's flags replace the file's addresses and folder."""
    start_daemon("--config", ROOT / "deploy/systemd/neutrond.toml").cli.run("status")


def test_the_cpp_client_builds_and_compiles(prefix, session_daemon, example_model, tmp_path):
    run(
        "cmake",
        "-S",
        ROOT / "examples/client",
        "-B",
        tmp_path,
        "-G",
        "Ninja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run("cmake", "--build", tmp_path)
    run(
        tmp_path / "compile_model",
        example_model,
        tmp_path / "a.pte",
        env={"NEUTROND_SERVER": session_daemon.address},
    )
    session_daemon.cli.compile(example_model, tmp_path / "b.pte")
    assert (tmp_path / "a.pte").read_bytes() == (tmp_path / "b.pte").read_bytes()


@pytest.fixture
def firmware(tmp_path, example_model):
    """A copy of the example, in a path that needs quoting."""
    folder = shutil.copytree(ROOT / "examples/firmware", tmp_path / "my project/firmware")
    shutil.copy(example_model, folder.parent)
    return folder


def configure(firmware, prefix, generator="Ninja", fails=False):
    return run(
        "cmake", "-B", "out", "-G", generator, f"-DCMAKE_PREFIX_PATH={prefix}", cwd=firmware, fails=fails
    )


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_firmware_follows_its_model_profile_and_gates(prefix, sdk_daemon, firmware, generator):
    def build(fails=False):
        return run(
            "cmake", "--build", "out", cwd=firmware, env={"NEUTROND_SERVER": sdk_daemon.address}, fails=fails
        )

    configure(firmware, prefix, generator)
    assert "Compiling the model" in build()
    size = (firmware / "out/neutrond/shapes/shapes.pte").stat().st_size
    assert re.match(
        rf"program: {size} bytes at 0x\w+0, .*\ninput: 3 channels of 32x32", run(firmware / "out/firmware")
    )
    assert "Compiling the model" not in build()
    (firmware.parent / "shapes.pte").touch()
    assert "Compiling the model" in build()

    edit(firmware / "evk.toml", '"2 MiB"', '"2 KiB"')
    for _ in range(2):
        assert "gate.board" in build(fails=True)
    edit(firmware / "evk.toml", '"2 KiB"', '"2 MiB"')
    build()
    edit(firmware / "CMakeLists.txt", "MAX_PARTITIONS 1", "MAX_PARTITIONS 0")
    assert "partition" in build(fails=True)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_model_follows_the_daemons_sdk_and_any_path(prefix, start_daemon, firmware, tmp_path, generator):
    model = (firmware.parent / "shapes.pte").rename(firmware / "a;b.pte")
    (firmware / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(firmware NONE)\nfind_package(neutrond REQUIRED)\n"
        'neutrond_add_model(net MODEL "a;b.pte" OPTIONS --label "x;y")\n'
    )
    configure(firmware, prefix, generator)

    def compiles(server):
        words = ["sh", "-c", "cmake --build out --target net_pte 2>&1"]
        return run(*words, cwd=firmware, env={"NEUTROND_SERVER": server})

    for version in ("3.1.3", "3.2.1"):
        daemon = start_daemon("--sdk", SdkDouble(tmp_path / version, version).python)
        assert "Compiling the model" in compiles(daemon.address)
        assert f'NET_SDK_VERSION "{version}"' in (firmware / "out/neutrond/net/net_pte.h").read_text()
        assert "Compiling the model" not in compiles(daemon.address)
    assert '"label": "x;y"' in (firmware / "out/neutrond/net/net.json").read_text()
    model.touch()
    assert "Compiling the model" in compiles(daemon.address)

    offline = compiles(f"unix:{tmp_path}/absent")
    assert "Could not check" in offline and "Compiling the model" not in offline


def test_the_gates_and_the_server_reach_neutronc(prefix, sdk_daemon, firmware):
    (firmware / "evk.toml").rename(firmware / "e;k.toml")
    edit(
        firmware / "CMakeLists.txt",
        "BOARD evk.toml",
        f'BOARD "e;k.toml" MIN_SNR 20 SERVER {sdk_daemon.address}',
    )
    configure(firmware, prefix)
    assert "no measured accuracy" in run("cmake", "--build", "out", cwd=firmware, fails=True)
    assert "neutron" in (firmware / "out/neutrond/shapes/sdks.stamp").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("MAX_PARTITIONS 1", "MAX_PARTITIONS ${unset}", "MAX_PARTITIONS has no value"),
        ("BOARD evk.toml", 'BOARD "${unset}"', "BOARD has no value"),
        ("REQUIRE_FULL_NPU", "REQUIRE_NPU", "unknown arguments: REQUIRE_NPU"),
        ("MODEL ../shapes.pte", "", "MODEL <file.pte> is missing"),
    ],
)
def test_a_mistaken_call_fails_at_once(prefix, firmware, old, new, cause):
    edit(firmware / "CMakeLists.txt", old, new)
    edit(firmware / "CMakeLists.txt", "project(firmware C)", "project(firmware NONE)")
    assert cause in " ".join(configure(firmware, prefix, fails=True).split())
