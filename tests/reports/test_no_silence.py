"""An option or a check either has its effect, or says that it has none. The SDK is its test double."""

import json
import warnings

import pytest

import neutrond
from tests.e2e.models import chain, write_program
from tests.harness import Daemon
from tests.harness.paths import NEUTRONC
from tests.numerics.graph import UNIT
from tests.numerics.layers import view
from tests.numerics.quantized import call, q, sample
from tests.numerics.workbench import Workbench, graph_of, write_pte
from tests.sdk_double import SdkDouble


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    return SdkDouble(tmp_path_factory.mktemp("sdk"), "3.2.1")


@pytest.fixture(scope="module")
def sdk_daemon(sdk):
    with Daemon("--sdk", sdk.python) as running:
        yield running


@pytest.fixture
def cli(session_daemon):
    return session_daemon.cli


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return chain(tmp_path_factory.mktemp("model") / "model.pte", "mm", "mm")


@pytest.fixture
def board(tmp_path):
    pools = "".join(f'{pool}_bytes = "1 MiB"\n' for pool in ("program", "method_pool", "temp_pool"))
    (tmp_path / "board.toml").write_text(f'sdk = "3.2.1"\nexecutorch = "1.4.1"\n{pools}')
    return tmp_path / "board.toml"


def test_a_file_for_a_host_says_so_unless_it_was_asked_for(session_daemon, sdk_daemon, model, tmp_path):
    cli, output = session_daemon.cli, tmp_path / "out.pte"
    assert "not for the board" in cli.compile(model, output).stdout
    for flag in ("--quiet", "--format=json"):
        assert "only on a host" in cli.compile(model, output, flag).stderr
        assert cli.compile(model, output, flag, "--toolchain=reference").stderr == ""
        assert sdk_daemon.cli.compile(model, output, flag).stderr == ""

    with pytest.warns(UserWarning, match="only on a host") as caught:
        neutrond.compile(model, server=session_daemon.address).save(output)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        neutrond.compile(model, server=session_daemon.address, toolchain="reference").save(output)
        neutrond.compile(model, server=sdk_daemon.address).save(output)


def test_only_a_host_gets_the_copy_that_litert_needs(cli, sdk, sdk_daemon, tmp_path):
    x = sample(2, 6)
    total = q(call("add.Tensor", q(call("abs", x)), x))
    graph = graph_of([q(call("_softmax", view(total, [3, 4]), 1, False), UNIT), q(call("abs", total))])
    Workbench(cli, tmp_path).check(graph).assert_one_partition()

    path = write_pte(graph.text(), tmp_path / "model.pte")
    (partition,) = json.loads(cli.run("analyze", path, "--format=json").stdout)["partitions"]
    expected = ["ABS", "ADD", "RESHAPE", "SOFTMAX", "ABS"]
    assert [operator["name"] for operator in partition["operators"]] == expected
    sdk_daemon.cli.compile(path, tmp_path / "out.pte")
    assert len(sdk.runs[-1]["operators"]) == len(expected)


def test_a_header_needs_a_program_that_some_board_runs(cli, sdk_daemon, model, tmp_path):
    for_host, header = tmp_path / "host.pte", tmp_path / "model.h"
    cli.compile(model, for_host)
    error = sdk_daemon.cli.run("compile", for_host, "--header", header, status=3).stderr
    assert "comes from the reference toolchain" in error
    error = sdk_daemon.cli.run("compile", model, "--header", header, "--executorch=1.0", status=3).stderr
    assert "needs ExecuTorch 1.1" in error
    assert not header.exists()


def test_rules_and_a_toolchain_must_agree(cli, sdk_daemon, model, board, tmp_path):
    words = ["analyze", model, "--rules=3.1.3"]
    assert "unknown toolchain" in cli.run(*words, "--toolchain=nope", status=2).stderr
    assert "has none" in cli.run(*words, "--toolchain=neutron", status=1).stderr
    for flags in ([], ["--toolchain=reference"]):
        assert "rules of SDK 3.1.3" in sdk_daemon.cli.run(*words, *flags).stdout
    for command in ([*words, "--toolchain=neutron"], ["compile", *words[1:], "-o", tmp_path / "out.pte"]):
        assert "not those of the toolchain" in sdk_daemon.cli.run(*command, status=2).stderr
    sdk_daemon.cli.run("analyze", model, "--rules=3.2", "--toolchain=neutron")

    assert "--rules names 3.1.3" in cli.run(*words, "--board", board, status=2).stderr


@pytest.mark.parametrize(
    ("flag", "keyword"),
    [("--executorch=1.6", {"executorch": "1.6"}), ("--extra-kernel=sort", {"extra_kernels": ["sort"]})],
)
def test_only_the_profile_describes_a_boards_firmware(sdk_daemon, model, board, monkeypatch, flag, keyword):
    monkeypatch.setenv("NEUTROND_BIN_DIR", str(NEUTRONC.parent))
    for command in (["analyze"], ["compile", "-o", board.with_name("out.pte")]):
        error = sdk_daemon.cli.run(*command, model, "--board", board, flag, status=2).stderr
        assert "--board describes the firmware" in error
    with pytest.raises(neutrond.OptionError, match="`board` describes the firmware"):
        neutrond.compile(model, server=sdk_daemon.address, board=board, **keyword)
    neutrond.compile(model, server=sdk_daemon.address, board=board, **dict.fromkeys(keyword))


@pytest.mark.parametrize(
    ("types", "flag", "warning"),
    [
        (["u8[4]"], "--int8-inputs", "input 0 of forward stays u8"),
        (["i8[4]", "f16[4]"], "--int8-outputs", "output 1 of forward stays f16"),
        (["i64[4]"], "--int8-inputs", "no input becomes int8"),
        (["i64[4]", "i8[4]"], "--int8-inputs", None),
        (["f32[2,3,4]"], "--channels-last-inputs", "no input becomes channels-last"),
        (["f32[2,3,4]"], "--channels-last-outputs", "no output becomes channels-last"),
        (["f32[4]", "f32[1,2,3,4]"], "--channels-last-inputs", None),
        (["f32[4]"], "--exclude-operator=nope", "the excluded operator 'nope' is not in the model"),
    ],
)
def test_an_option_without_effect_warns(cli, tmp_path, types, flag, warning):
    names = [f"%x{i}" for i in range(len(types))]
    lines = [f"{name} = input {kind}" for name, kind in zip(names, types, strict=True)]
    path = write_program(tmp_path / "model.pte", "\n".join([*lines, f"return {', '.join(names)}\n"]))
    *found, last = json.loads(cli.run("analyze", path, flag, "--format=json").stdout)["warnings"]
    assert "nothing runs on the NPU" in last
    assert [text[: len(warning or "")] for text in found] == ([warning] if warning else [])


def test_a_quiet_analysis_prints_only_what_is_wrong(cli, model):
    outcome = cli.run("analyze", model, "-q", "--max-partitions=0", status=3)
    assert outcome.stdout == "" and "gate.partitions" in outcome.stderr


@pytest.mark.parametrize("failing", ["--report", "--html", "-o"])
def test_a_failed_rename_puts_the_other_outputs_back(cli, model, tmp_path, failing):
    names = {"--report": "old.json", "--html": "new.html", "-o": "old.pte"} | {failing: "x" * 300}
    for name in ("old.json", "old.pte"):
        (tmp_path / name).write_text("old")
    flags = [word for pair in names.items() for word in pair]
    assert "too long" in cli.run("compile", model, *flags, status=1, cwd=tmp_path).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "old.json": "old",
        "old.pte": "old",
    }

    cli.run("compile", model, "--report=old.json", "-o", "old.pte", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.json", "old.pte"]


def test_an_oversized_model_or_baseline_is_refused(session_daemon, model, tmp_path):
    huge = tmp_path / "huge"
    with huge.open("wb") as file:
        file.truncate(1 << 40)
    for path in (huge, "/dev/zero"):
        for words, status in [([path], 1), ([model, "--baseline", path], 2)]:
            assert "larger than the limit" in session_daemon.cli.run("analyze", *words, status=status).stderr
    with pytest.raises(neutrond.LimitError):
        neutrond.analyze(huge, server=session_daemon.address)
    with pytest.raises(neutrond.OptionError, match="larger than the limit"):
        neutrond.analyze(model, baseline=huge, server=session_daemon.address)
