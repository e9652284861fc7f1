"""Board profiles refuse a program before anyone flashes it."""

import json
import re

import pytest

import neutrond
from tests.harness import NEUTRONC, ROOT, Cli
from tests.numerics.workbench import write_pte
from tests.sdk_double import SdkDouble

NO_DAEMON = Cli("unix:/nonexistent/socket")
ROOMY = {
    "format": 1,
    "sdk": "3.2.0",
    "executorch": "1.4.1",
    "program_bytes": "1 MiB",
    "method_pool_bytes": "512 KiB",
    "temp_pool_bytes": 524288,
}


def profile_text(**changes):
    return "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in (ROOMY | changes).items() if value is not None
    )


def profile(folder, **changes):
    (folder / "evk.toml").write_text(profile_text(**changes))
    return folder / "evk.toml"


def verdict(path, board):
    outcome = NO_DAEMON.run("inspect", "--format=json", "--board", board, path, status=None)
    seen = json.loads(outcome.stdout)["board"]
    assert outcome.status == (0 if seen["fits"] else 3)
    return seen


def mismatches(path, **changes):
    return "\n".join(verdict(path, profile(path.parent, **changes))["mismatches"])


def test_each_budget_holds_to_the_byte(bench, chain):
    bench.compile(chain)
    seen = json.loads(NO_DAEMON.run("inspect", "--format=json", bench.output).stdout)
    needs = {
        "program_bytes": bench.output.stat().st_size,
        "method_pool_bytes": seen["methods"][0]["arenaBytes"],
        "temp_pool_bytes": seen["partitions"][0]["tempPoolBytes"],
    }
    assert mismatches(bench.output, **needs) == ""
    for key, size in needs.items():
        [found] = mismatches(bench.output, **needs | {key: size - 1}).splitlines()
        assert f"{size} bytes" in found and str(size - 1) in found


def test_versions_and_kernels(bench, chain):
    bench.compile(chain, "--exclude-operator=tanh")
    assert "comes from SDK 3.2.0" in mismatches(bench.output, sdk="3.2.1")
    assert "the firmware has 3.2.0+0X00000001" in mismatches(bench.output, sdk="3.2.0+0X00000001")
    assert "payload version 1 needs ExecuTorch 1.1.0" in mismatches(bench.output, executorch="1.0.1")
    assert mismatches(bench.output, executorch="1.1.0") == ""
    kernels = [f"quantized_decomposed::{name}_per_tensor.out" for name in ("quantize", "dequantize")]
    assert "lacks the CPU kernels aten::tanh.out." in mismatches(bench.output, kernels=kernels)
    assert mismatches(bench.output, kernels=[*kernels, "tanh.out"]) == ""


def test_a_profile_without_a_list_has_the_kernels_of_its_release(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("NEUTROND_BIN_DIR", str(NEUTRONC.parent))
    model = write_pte(
        "%x = input f32[4]\n%y = aten::erfinv.out(%x) : f32[4]\n%z = mine::op.out(%y) : f32[4]\nreturn %z\n",
        tmp_path / "model.pte",
    )
    assert "lacks the CPU kernels aten::erfinv.out." in mismatches(model)
    refusal = bench.daemon.cli.compile(model, bench.output, "--board", profile(tmp_path), status=1)
    assert "calls aten::erfinv.out on the CPU" in refusal.stderr
    board = profile(tmp_path, kernels=["erfinv.out", "mine::op.out"])
    bench.daemon.cli.compile(model, bench.output, "--board", board)
    with pytest.warns(UserWarning, match="nothing runs on the NPU"):
        assert b"aten::erfinv" in neutrond.compile(model, board=board, server=bench.daemon.address).pte


def test_profiling_needs_the_firmwares_support(start_bench, chain):
    bench = start_bench(version="3.2.1")
    bench.compile(chain, "--profiling")
    assert "profiling needs ExecuTorch 1.4.0" in mismatches(bench.output, sdk="3.2.1", executorch="1.3.1")
    assert "profiling needs SDK 3.2.1" in mismatches(bench.output, sdk="3.2.0")
    assert mismatches(bench.output, sdk="3.2.1") == ""


def test_weight_streaming_needs_the_firmwares_support(bench, chain):
    bench.compile(chain, "--fetch-constants-to-sram")
    assert "EXTERNAL_MEM" in mismatches(bench.output)
    assert "needs ExecuTorch 1.2.0" in mismatches(bench.output, weight_streaming=True, executorch="1.1.0")
    assert mismatches(bench.output, weight_streaming=True) == ""


def test_real_converter_outputs(shared, tmp_path):
    path = shared / "converted/rt700_1.2.0_kws.tflite"
    assert verdict(path, profile(tmp_path, sdk="1.2.0+0X6f710a6d"))["fits"]
    assert not verdict(path, profile(tmp_path, sdk="1.2.0+0X917b2c91"))["fits"]
    other_chip = verdict(shared / "converted/mcxn_2.2.2_kws.tflite", profile(tmp_path, sdk="2.2.2"))
    assert other_chip["mismatches"] == ["the model was converted for mcxn94x, not for imxrt700"]


def test_compiling_for_a_board_picks_its_sdk_and_writes_only_what_fits(start_daemon, chain, tmp_path):
    old, new = SdkDouble(tmp_path / "old", "3.1.3"), SdkDouble(tmp_path / "new", "3.2.0")
    cli = start_daemon("--sdk", old.python, "--sdk", new.python).cli
    output = tmp_path / "out.pte"
    output.write_text("flashed before")

    def refusal(status, *flags, **changes):
        outcome = cli.compile(
            chain.path, output, "--board", profile(tmp_path, **changes), *flags, status=status
        )
        assert output.read_text() == "flashed before"
        return outcome.stdout + outcome.stderr

    assert "does not have neutron@3.2.1" in refusal(1, sdk="3.2.1")
    assert "needs the toolchain neutron@3.2.0, not reference" in refusal(2, "--toolchain=reference")
    assert "not neutron@3.1.3" in refusal(2, "--toolchain=neutron@3.1.3")
    assert old.runs == new.runs == []
    assert "temp pool" in refusal(3, temp_pool_bytes=100)
    assert "payload version 1" in refusal(3, executorch="1.0.0")

    cli.compile(chain.path, output, "--board", profile(tmp_path, sdk="3.1.3"))
    assert len(old.runs) == 1 and mismatches(output, sdk="3.1.3") == ""


def test_a_reference_program_fits_no_board(cli, chain, tmp_path):
    cli.compile(chain.path, tmp_path / "out.pte")
    assert "reference toolchain" in mismatches(tmp_path / "out.pte")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_profiles_as_editors_save_them(chain, tmp_path, encoding):
    text = profile_text(program_bytes="0.5 KiB") + 'name = "Gerät №2"  # no final newline'
    (tmp_path / "evk.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    seen = verdict(chain.path, tmp_path / "evk.toml")
    assert seen["name"] == "Gerät №2" and "room for 512." in seen["mismatches"][0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (profile_text(format=2, future=1), "has format 2"),
        (profile_text(weight_streeming=True), "evk.toml:7: unknown key 'weight_streeming'"),
        (profile_text(sdk=None), 'needs a line such as sdk = "3.2.0"'),
        (profile_text(sdk=3.2), "evk.toml:2: sdk must be a version with three numbers"),
        (profile_text(sdk="25.12"), "sdk must be a version with three numbers"),
        (profile_text(temp_pool_bytes=-1), "temp_pool_bytes must be a number of bytes"),
        (profile_text(temp_pool_bytes="512,000"), "temp_pool_bytes must be a number of bytes"),
        (profile_text(kernels="add.out"), "kernels must be a list"),
        (profile_text(weight_streaming="no"), "weight_streaming must be true or false"),
        (json.dumps(ROOMY), "evk.toml:1: the board profile is not valid TOML"),
        ("[#\n", "not valid TOML"),
        ("kernels = []\nkernels.extra = 1", "evk.toml:2: the board profile is not valid TOML"),
        ('format = 1"ä"', "evk.toml:1: the board profile is not valid TOML"),
        ("# ä\nname = \u201cEVK\u201d", "evk.toml:2: the board profile is not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("", "needs a line"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_profile_is_a_usage_error(chain, tmp_path, text, message):
    (tmp_path / "evk.toml").write_text(text)
    assert message in NO_DAEMON.run("inspect", "--board", tmp_path / "evk.toml", chain.path, status=2).stderr


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_a_profile_may_hold_any_character_in_strings_and_comments(bench, chain, tmp_path, quote):
    board = tmp_path / "evk.toml"
    board.write_text(f"# Prüfstand\nname = {quote}Gerät 板{quote}  # µC\n{profile_text()}", "utf-8-sig")
    bench.compile(chain, "--board", board)
    assert "Fits the board Gerät 板" in NO_DAEMON.run("inspect", "--board", board, bench.output).stdout


def test_the_profile_in_the_manual_is_valid(bench, chain, tmp_path):
    manual = (ROOT / "docs/boards.md").read_text()
    (tmp_path / "evk.toml").write_text(manual.split("```toml\n")[1].split("```")[0])
    bench.compile(chain, "--board", tmp_path / "evk.toml")
    outcome = NO_DAEMON.run("inspect", "--board", tmp_path / "evk.toml", bench.output)
    assert "Fits the board MIMXRT700-EVK" in outcome.stdout


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("\nname = 'Gerät'".encode("latin-1"), "toml:2: .*save the file as UTF-8"),
        (b"\xff\xfe\0\xd8", "UTF-16"),
    ],
)
def test_a_profile_in_a_broken_encoding_is_a_usage_error(tmp_path, saved, message):
    (tmp_path / "evk.toml").write_bytes(saved)
    assert re.search(message, NO_DAEMON.run("board", tmp_path / "evk.toml", status=2).stderr)
