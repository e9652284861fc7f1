"""Every view and gate has the same figures for memory. The SDK is its test double."""

import json
import re
from pathlib import Path

import pytest

import neutrond
from tests.e2e.models import chain, write_program
from tests.harness import Daemon
from tests.sdk import bench
from tests.sdk_double import SdkDouble

# Of chain("mm", "mm"), by `analyze` and by `compile` of the release that did not count the pool's overhead.
FIRST_BASELINES = Path(__file__).with_name("baselines")


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon("--sdk", SdkDouble(tmp_path_factory.mktemp("sdk")).python) as running:
        yield running


def agreed_pools(cli, model, folder, *flags):
    """The two pools, once the file, the report, the header and the gates agree on them."""
    output, header = folder / "out.pte", folder / "model.h"
    report = json.loads(cli.compile(model, output, "--header", header, "--format=json", *flags).stdout)
    file = json.loads(cli.run("inspect", output, "--format=json").stdout)
    method_pool = max(method["arenaBytes"] for method in file["methods"])
    needs = [method["kernelTempPoolBytes"] for method in file["methods"]]
    temp_pool = max(needs + [partition["tempPoolBytes"] for partition in file["partitions"]])
    for word, field, size in [("method", "methodPool", method_pool), ("temp", "tempPool", temp_pool)]:
        assert int(report["memory"][field]["bytes"]) == size
        assert f"MODEL_{word.upper()}_POOL_BYTES {size}\n" in header.read_text()
        cli.compile(model, output, *flags, f"--max-{word}-pool", size)
        if size:
            cli.compile(model, output, *flags, f"--max-{word}-pool", size - 1, status=3)
    return method_pool, temp_pool


def test_the_temp_pool_has_the_pointer_tables(cli, tmp_path):
    model = chain(tmp_path / "model.pte", "mm", "mm")
    _, temp_pool = agreed_pools(cli, model, tmp_path)
    report = json.loads(cli.compile(model, tmp_path / "out.pte", "--format=json").stdout)
    scratch = int(report["partitions"][0]["converter"]["scratchBytes"])
    assert temp_pool == 16 + 16 + scratch + -scratch % 16


@pytest.mark.parametrize("flags", [[], ["--layout-conversion=cpu"], ["--channels-last-inputs"]], ids=str)
def test_many_ports_and_their_transposition_buffers(cli, tmp_path, flags):
    agreed_pools(cli, bench.Model.of(bench.many_ports(), tmp_path / "model.pte").path, tmp_path, *flags)


def test_calls_that_were_compiled_before_count(cli, tmp_path):
    model = bench.Model.of(bench.many_ports(), tmp_path / "model.pte").path
    _, temp_pool = agreed_pools(cli, model, tmp_path, "--layout-conversion=cpu")
    compiled = (tmp_path / "out.pte").rename(tmp_path / "compiled.pte")
    assert agreed_pools(cli, compiled, tmp_path)[1] == temp_pool > 0


@pytest.mark.parametrize(
    ("call", "shape"),
    [("topk.values(%x, 3, -2, true, true)", "[3,7]"), ("sort.values(%x, 0, false)", "[50,7]")],
)
def test_a_kernel_that_sorts_takes_from_the_temp_pool(cli, tmp_path, call, shape):
    text = f"%x = input f32[50,7]\n%v, %i = aten::{call} : f32{shape}, i64{shape}\nreturn %v, %i\n"
    assert agreed_pools(cli, write_program(tmp_path / "model.pte", text), tmp_path)[1] == 50 * 16
    board = tmp_path / "board.toml"
    for size, status in [(800, 0), (799, 3)]:
        pools = f'program_bytes = "1 MiB"\nmethod_pool_bytes = "1 MiB"\ntemp_pool_bytes = {size}\n'
        board.write_text(
            f'sdk = "3.2.0"\nexecutorch = "1.4.1"\nkernels = ["topk.values", "sort.values"]\n{pools}'
        )
        verdict = cli.run("inspect", tmp_path / "model.pte", "--board", board, status=status).stdout
        assert ("of the temp pool" in verdict) == bool(status)


def test_a_method_has_the_state_of_all_methods(cli, tmp_path):
    methods = [
        f'method "{name}"\n%x = input f32[{size}]\n%s = state f32[{size}] known_as="{name}"\n'
        f"%t = aten::copy_(%s, %x, false) : f32[{size}] overwrites=%s\nreturn %x\n"
        for name, size in [("a", 64), ("b", 256)]
    ]
    model = write_program(tmp_path / "model.pte", "".join(methods))
    assert agreed_pools(cli, model, tmp_path) == (4 * (256 + 256 + 64), 0)


@pytest.mark.parametrize(("first", "second"), [("analyze", "compile"), ("compile", "analyze")])
def test_a_baseline_holds_between_an_analysis_and_a_compile(daemon, tmp_path, first, second):
    def run(command, model, *flags, status=0):
        output = ["-o", tmp_path / "out.pte"] if command == "compile" else []
        return daemon.cli.run(command, model, *output, *flags, status=status).stderr

    small, large = (chain(tmp_path / f"{width}.pte", "mm", "mm", width=width) for width in (16, 64))
    baseline, call = tmp_path / "baseline.json", getattr(neutrond, second)
    run(first, small, "--report", baseline)
    assert run(second, small, "--baseline", baseline) == ""
    call(small, baseline=baseline, server=daemon.address)

    with pytest.raises(neutrond.GateError) as caught:
        call(large, baseline=baseline, server=daemon.address)
    for error in (str(caught.value), run(second, large, "--baseline", baseline, status=3)):
        assert re.findall(r"the (\w[\w ]*)'s bytes rose", error.replace("baseline, the", ", the")) == [
            "program",
            "method pool",
            "temp pool",
        ]


def test_the_first_releases_baselines_still_hold(daemon, tmp_path):
    model, output = chain(tmp_path / "model.pte", "mm", "mm"), tmp_path / "out.pte"
    analysis, compiled = FIRST_BASELINES / "analysis.json", FIRST_BASELINES / "compile.json"
    assert daemon.cli.run("analyze", model, "--baseline", analysis).stderr == ""
    for baseline in (analysis, compiled):
        assert daemon.cli.compile(model, output, "--baseline", baseline).stderr == ""
        neutrond.compile(model, baseline=baseline, server=daemon.address)

    assert "temp pool is not compared" in daemon.cli.run("analyze", model, "--baseline", compiled).stderr
    with pytest.warns(UserWarning, match="is not compared with the baseline"):
        neutrond.analyze(model, baseline=compiled, server=daemon.address)
