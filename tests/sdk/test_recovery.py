"""Refusals move nodes to the CPU; faults can be diagnosed and reproduced."""

import re
import shlex
import signal
import subprocess
import tarfile

import pytest
import torch

from tests.numerics.graph import SIGNED_UNIT
from tests.numerics.layers import conv
from tests.numerics.quantized import call, q, sample
from tests.numerics.workbench import graph_of
from tests.sdk.bench import Model


def suggested_flags(error):
    return shlex.split(" ".join(re.findall(r"--exclude-node=\S+", error)))


@pytest.mark.parametrize("leftover_name", ["{}", "{}/split", "made_up"])
def test_a_refused_node_moves_to_the_cpu(bench, chain, leftover_name):
    bench.sdk.behave(refuse=["TANH"], leftover_name=leftover_name)
    compiled = bench.workbench.check_program(chain.path, chain.graph)

    assert (compiled.cpu_work, len(compiled.method.partitions)) == (["tanh"], 2)
    why = "neutron@3.2.0 left its TANH unconverted"
    assert compiled.report["recoveries"] == [{"method": "forward", "node": "tanh_0", "why": why}]
    assert any("tanh_0" in warning for warning in compiled.report["warnings"])
    assert len(bench.sdk.runs) == 3
    assert bench.leftovers() == []


def test_several_refusals_take_one_new_plan(bench, chain):
    bench.sdk.behave(refuse=["MAX_POOL_2D", "AVERAGE_POOL_2D"])
    compiled = bench.workbench.check_program(chain.path, chain.graph)
    assert compiled.cpu_work == ["max_pool2d_with_indices", "avg_pool2d"]
    assert len(bench.sdk.runs) == 1 + 3


def test_refused_changes_of_layout_move_no_node(bench, chain):
    bench.sdk.behave(refuse=["TRANSPOSE"])
    compiled = bench.workbench.check_program(chain.path, chain.graph)
    compiled.assert_one_partition()
    assert compiled.method.runtime_transposes == 2
    assert any("refused a change of layout" in warning for warning in compiled.report["warnings"])


def test_strict_fails_even_after_a_recovery_was_cached(bench, chain):
    bench.sdk.behave(refuse=["TANH"])
    bench.compile(chain)
    bench.output.unlink()
    assert "refused tanh_0" in bench.error(chain, "--strict")


@pytest.mark.parametrize("behaviour", [{"refuse": ["*"]}, {"fault": "no_operators"}])
def test_a_converter_that_takes_nothing_is_an_error(bench, chain, behaviour):
    bench.sdk.behave(**behaviour)
    assert "took nothing of this model" in bench.error(chain)


def test_one_partition_that_is_refused_whole_moves_to_the_cpu(bench, chain):
    bench.sdk.behave(fault="no_operators", when=["AVERAGE_POOL_2D"])
    compiled = bench.workbench.check_program(chain.path, chain.graph, "--exclude-operator=tanh")
    assert compiled.cpu_work == ["tanh", "convolution", "avg_pool2d", "convolution"]


@pytest.mark.parametrize(
    ("fault", "when", "culprit"),
    [
        ("segfault", ["MAX_POOL_2D"], "max_pool2d_with_indices_0"),
        ("magic", ["TANH"], "tanh_0"),
        ("abort", ["MAX_POOL_2D", "AVERAGE_POOL_2D"], "avg_pool2d_0"),
    ],
)
def test_diagnose_prints_an_exclusion_that_works(bench, chain, fault, when, culprit):
    bench.sdk.behave(fault=fault, when=when)
    assert "--diagnose" in bench.error(chain)
    assert len(bench.sdk.runs) == 1, "a fault must not be worked around"

    flags = suggested_flags(bench.error(chain, "--diagnose"))
    assert flags == [f"--exclude-node={culprit}"]
    assert len(bench.sdk.runs) <= 10
    assert len(bench.workbench.check_program(chain.path, chain.graph, *flags).cpu_work) == 1


def test_diagnose_blames_no_node_for_a_fault_that_does_not_repeat(bench, chain):
    bench.sdk.behave(fault="segfault", only_first_run=True)
    error = bench.error(chain, "--diagnose")
    assert "no node is to blame" in error and not suggested_flags(error)


def test_diagnose_does_not_suggest_excluding_everything(bench, many_ports):
    bench.sdk.behave(fault="segfault")
    error = bench.error(many_ports, "--diagnose")
    assert "fails on every part" in error and not suggested_flags(error)


def test_diagnose_is_bounded(bench, tmp_path):
    torch.manual_seed(3)
    x = sample(1, 4, 2, 2)
    for _ in range(20):
        x = q(call("tanh", q(conv(x, 4))), SIGNED_UNIT)
    bench.sdk.behave(fault="abort", when=["TANH"])
    error = bench.error(Model.of(graph_of(x), tmp_path / "long.pte"), "--diagnose")
    assert "stopped at its limit of 40 runs" in error
    assert len(bench.sdk.runs) == 1 + 40
    assert suggested_flags(error)[:2] == ["--exclude-node=tanh_0", "--exclude-node=tanh_1"]


def test_the_bundle_reproduces_the_smallest_failure_without_the_daemon(bench, chain, tmp_path):
    bench.sdk.behave(fault="segfault", when=["TANH"])
    bench.error(chain, "--diagnose", "--fetch-constants-to-sram", "--reproduction", tmp_path / "bug.tar")
    bench.daemon.stop()
    with tarfile.open(tmp_path / "bug.tar") as archive:
        assert len(archive.getnames()) == 5
    subprocess.run(["tar", "xf", "bug.tar"], cwd=tmp_path, check=True)
    folder = tmp_path / "reproduction"
    assert "3.2.0" in (folder / "README.txt").read_text()
    assert "SDK double converting TANH" in (folder / "converter.log").read_text()

    bench.sdk.behave(fault="segfault", when=["TANH"])
    assert (
        subprocess.run([folder / "reproduce.sh", bench.sdk.python], cwd=folder).returncode == -signal.SIGSEGV
    )
    [run] = bench.sdk.runs
    assert (run["operators"], run["options"]["fetchConstantsToSRAM"]) == (["TANH"], True)
