"""The converter's figure for scratch memory decides whether a program fits. The SDK is its test double."""

import json

import pytest
import torch

import neutrond
from tests.harness.paths import NEUTRONC
from tests.harness.runner import Program
from tests.numerics import blocks
from tests.numerics.layers import conv
from tests.numerics.quantized import sample
from tests.numerics.random_budgets import outputs_of
from tests.numerics.workbench import graph_of, write_pte
from tests.sdk_double import decode

BUDGET = 36_000


@pytest.fixture(scope="module")
def graph():
    torch.manual_seed(0)
    wide = blocks.relu(conv(blocks.relu(conv(sample(1, 2, 64, 16), 64)), 64, 3, 1, 1, groups=64))
    return graph_of(blocks.relu(conv(wide, 2)))


@pytest.fixture
def compile_graph(bench, graph):
    """Gives the report, and checks that a program has the outputs of the one without a budget."""
    model = write_pte(graph.text(), bench.folder / "model.pte")
    ports = "--channels-last-inputs", "--channels-last-outputs"
    bench.daemon.cli.compile(model, bench.output, "--toolchain=reference", *ports)
    expected = outputs_of(bench.output.read_bytes(), graph)

    def run(*flags, status=0):
        outcome = bench.daemon.cli.compile(
            model, bench.output, "--format=json", *ports, *flags, status=status
        )
        if status == 0:
            assert outputs_of(bench.output.read_bytes(), graph, decode) == expected
        return json.loads(outcome.stdout) if outcome.stdout else outcome.stderr

    return run


def ram_of(report):
    assert report["memory"]["ram"]["provenance"] == "PROVENANCE_REPORTED"
    return int(report["memory"]["ram"]["bytes"])


def test_a_converter_that_keeps_the_order_needs_one_more_run(bench, compile_graph):
    bench.sdk.behave(order="given")
    report = compile_graph("--max-ram", BUDGET)
    assert ram_of(report) <= BUDGET
    assert (len(report["partitions"]), len(bench.sdk.runs)) == (1, 2)


def test_a_model_that_fits_by_the_converter_is_left_alone(bench, compile_graph):
    bench.sdk.behave(order="given", scratch_factor=0.1)
    report = compile_graph("--max-ram", BUDGET)
    assert int(report["estimatedMemory"]["ram"]["bytes"]) > BUDGET
    assert "fitting" not in report


@pytest.mark.parametrize("budget", [BUDGET, 150_000], ids=["over by both", "over by the converter only"])
def test_a_converter_that_needs_more_gets_narrower_bands(bench, compile_graph, budget):
    bench.sdk.behave(order="given", scratch_factor=1.7)
    report = compile_graph("--max-ram", budget)
    assert ram_of(report) <= budget
    assert len(report["partitions"]) == 1


@pytest.mark.parametrize("flags", [[], ["--no-cache"]], ids=str)
def test_a_converter_that_reorders_gets_a_call_for_each_band(bench, compile_graph, flags):
    bench.sdk.behave(order="breadth_first", repeatable=False)
    report = compile_graph("--max-ram", BUDGET, *flags)
    assert ram_of(report) <= BUDGET
    assert report["fitting"]["separateCalls"]

    calls = Program(bench.output.read_bytes(), decode).forward.partitions
    weighted = [call for call in calls if any(op.name == "DEPTHWISE_CONV_2D" for op in call.model.operators)]
    stored = {call.payload.body for call in weighted}
    # The first band, the last, and all between.
    assert len(stored) <= 3 < len(weighted)
    assert all(bench.output.read_bytes().count(body) == 1 for body in stored)


def test_a_board_is_fitted_to(bench, compile_graph, monkeypatch):
    monkeypatch.setenv("NEUTROND_BIN_DIR", str(NEUTRONC.parent))
    bench.sdk.behave(order="given")
    board = bench.folder / "board.toml"
    pools = 'program_bytes = "1 MiB"\nmethod_pool_bytes = "64 KiB"\ntemp_pool_bytes = 30000\n'
    board.write_text(f'sdk = "{bench.sdk.version}"\nexecutorch = "1.4.1"\n{pools}')
    assert int(compile_graph("--board", board)["memory"]["tempPool"]["bytes"]) <= 30000
    result = neutrond.compile(bench.folder / "model.pte", server=bench.daemon.address, board=board)
    assert result.report.message.memory.temp_pool.bytes <= 30000


def test_the_attempts_are_bounded(bench, compile_graph):
    bench.sdk.behave()  # It asks for the same whatever it is given.
    report = compile_graph("--max-temp-pool=4000", status=3)
    assert "temp pool needs 41" in report["run"]["violations"][0]["text"]
    assert 1 < bench.daemon.metrics().total("neutrond_stage_seconds_count", stage="convert") <= 8


def test_a_converter_that_refuses_bands_moves_nothing_to_the_cpu(bench, compile_graph):
    bench.sdk.behave(order="given", refuse=["SLICE"])
    assert "took the model whole, but it left operators unconverted" in compile_graph(
        "--max-ram", BUDGET, status=1
    )
