"""`verify`, and the delegate's reading of a payload."""

import copy
import dataclasses
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import neutrond
from neutrond import _pte
from neutrond._runtime import build
from tests.python.models import Function, quantized, seeded
from tests.sdk_double import SdkDouble

pytestmark = pytest.mark.usefixtures("server")
RUNNER = [sys.executable, Path(__file__).with_name("runner_double.py"), "--firmware", "unused.elf"]


@pytest.fixture(scope="module")
def chain():
    """Three partitions, with a convolution in each."""

    def body(first, second, third, x):
        return third(second(first(x).sin()).sin())

    return quantized(lambda: Function(body, *(nn.Conv2d(8, 8, 1) for _ in range(3))), (1, 8, 5, 4), count=4)


def with_wrong_weights(result, case, layer):
    weights = [t for t in case.program.state_dict.values() if t.dtype == torch.int8][layer].numpy().tobytes()
    assert result.pte.count(weights) == 1
    return dataclasses.replace(result, pte=result.pte.replace(weights, weights[::-1]))


def test_a_sound_program(chain):
    verification = neutrond.verify(neutrond.compile(chain.program), chain.samples, model=chain.model)
    assert verification
    assert (verification.samples, verification.first_drift, verification.notes) == (4, None, [])
    for partition in verification.partitions:
        (check,) = partition.outputs
        assert check.to_quantized.max_error < 1.01 * check.step
    assert len(verification.partitions) == 3

    with torch.no_grad():
        exact, rounded = (
            torch.cat([m(*s) for s in chain.samples]) for m in (chain.model, chain.program.module())
        )
    baseline = verification.outputs[0].quantized_to_float
    assert baseline.max_error == pytest.approx(float((exact - rounded).abs().max()))
    assert baseline.snr_db == pytest.approx(
        float(20 * (exact.norm() / (exact - rounded).norm()).log10()), abs=0.01
    )
    assert "agrees" in str(verification)
    assert "<table>" in verification._repr_html_()


@pytest.mark.parametrize("layer", range(3))
def test_only_the_wrong_partition_is_blamed(chain, layer):
    verification = neutrond.verify(
        with_wrong_weights(neutrond.compile(chain.program), chain, layer), chain.samples
    )
    assert not verification
    assert [partition.index for partition in verification.partitions if partition.drifts] == [layer]
    assert str(verification).startswith(f"Partition {layer} is the first to drift")


def test_a_pte_file_is_compared_at_its_outputs(chain):
    result = neutrond.compile(chain.program)
    assert neutrond.verify(result.pte, chain.samples, quantized=chain.program)
    assert not neutrond.verify(
        with_wrong_weights(result, chain, 1).pte, chain.samples, quantized=chain.program
    )
    with pytest.raises(neutrond.OptionError, match="`quantized`"):
        neutrond.verify(result.pte, chain.samples)
    with pytest.raises(neutrond.OptionError, match="no samples"):
        neutrond.verify(result, iter(()))


def test_a_neutron_program_goes_to_the_runner(start_daemon, tmp_path):
    """Against doubles of both the SDK and the runner."""
    case = quantized(
        lambda: Function(lambda a, b, x: b(a(x).abs().sin()), nn.Linear(8, 8), nn.Linear(8, 8)),
        (3, 8),
        count=2,
    )
    result = neutrond.compile(
        case.program, server=start_daemon("--sdk", SdkDouble(tmp_path / "sdk").python).address
    )
    with pytest.raises(neutrond.RunError, match="microcode"):
        neutrond.verify(result, case.samples)

    verification = neutrond.verify(with_wrong_weights(result, case, 1), case.samples, runner=RUNNER)
    assert [partition.drifts for partition in verification.partitions] == [False, True]
    with pytest.raises(neutrond.RunError, match=r"status 2:(.|\n)*--firmware"):
        neutrond.verify(result, case.samples, runner=RUNNER[:2])
    with pytest.raises(neutrond.RunError, match="Cannot run"):
        neutrond.verify(result, case.samples, runner=tmp_path / "absent")


def test_a_program_that_is_cut_short_runs_in_executorch(chain):
    """What the runner is given for each partition."""
    result = neutrond.compile(chain.program)
    method = _pte.outline(result.pte)["forward"]
    _, stored = neutrond.run(method.cut_after(method.delegate_calls[-1]), chain.samples[0])
    port = result.report.partitions[-1].outputs[0].quantization
    torch.testing.assert_close(
        (stored.float() - port.zero_point) * port.scale, neutrond.run(result, chain.samples[0])[0]
    )


@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [(5, 9, "missing argument"), (3, 0, "dim order"), (20, 0, "could not load")],
)
def test_a_damaged_payload_is_explained(offset, value, message):
    case = quantized(lambda: nn.Conv2d(3, 4, 1), (1, 3, 5, 4), count=1)
    data = bytearray(neutrond.compile(case.program, channels_last_inputs=True).pte)
    (call,) = _pte.outline(bytes(data))["forward"].delegate_calls
    data[data.index(call.payload) + offset] = value
    with pytest.raises(neutrond.RunError, match=message):
        neutrond.run(bytes(data), case.samples[0])


def test_no_compiler_for_the_delegate(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    with pytest.raises(neutrond.RunError, match="no C\\+\\+ compiler"):
        build.delegate_library(tmp_path / "extension/pybindings/module.so")


def test_a_program_that_is_far_from_float_is_not_ok():
    model, samples = seeded(lambda: Function(lambda c, x: (c(x) * 300).sin(), nn.Linear(8, 8)), (3, 8))
    result = neutrond.compile(neutrond.quantize(model, samples[0], samples, min_snr_db=None))
    verification = neutrond.verify(result, samples, model=model)
    assert not verification.ok
    assert str(verification).startswith("The program is far from the float model: output 0 is at")
    assert neutrond.verify(result, samples, model=model, min_snr_db=None)
    assert neutrond.verify(result, samples)


def test_scores_are_judged_apart_from_the_boxes_beside_them():
    def body(box, score, x):
        return torch.cat([box(x) * 200, score(x).sigmoid()], 1)

    case = quantized(lambda: Function(body, nn.Linear(8, 4), nn.Linear(8, 4)), (3, 8))
    result = neutrond.compile(case.program)
    assert neutrond.verify(result, case.samples, model=case.model, min_snr_db=30)
    other = copy.deepcopy(case.model)
    other.layers[1].weight.data *= -3
    (check,) = neutrond.verify(result, case.samples, model=other, min_snr_db=30).outputs
    assert check.to_float.snr_db > 30
    assert (check.is_far_from_float, check.worst_part) == (True, "[:, 4:8]")


def test_top_classes_and_the_users_metric():
    case = quantized(lambda: nn.Linear(8, 5), (2, 8), count=16)
    result = neutrond.compile(case.program)

    def agreement(expected, actual):
        assert expected.shape == actual.shape == (32, 5)
        return (expected.argmax(1) == actual.argmax(1)).float().mean()

    verification = neutrond.verify(result, case.samples, model=case.model, metric=agreement, min_metric=0.9)
    assert verification.ok
    assert verification.outputs[0].top1_agreement == pytest.approx(100 * verification.metric)
    assert "top-1 agreement" in str(verification)
    assert not neutrond.verify(result, case.samples, model=case.model, metric=agreement, min_metric=1.1)
    with pytest.raises(neutrond.OptionError, match="needs the float `model`"):
        neutrond.verify(result, case.samples, metric=agreement)


def test_wrong_indices_fail():
    case = quantized(lambda: Function(lambda c, x: c(x).argmax(1), nn.Conv2d(8, 8, 1)), (1, 8, 5, 4))
    result = neutrond.compile(case.program)
    assert neutrond.verify(result, case.samples, model=case.model)
    wrong = with_wrong_weights(result, case, 0).pte
    (check,) = neutrond.verify(wrong, case.samples, model=case.model, quantized=case.program).outputs
    assert (check.drifts, check.is_far_from_float) == (True, True)


@pytest.mark.filterwarnings("ignore:The tensor attributes")
def test_an_operand_that_leaves_a_partition_is_not_taken_for_its_readers_result():
    def build():
        return Function(lambda gru, norm, x, h: gru(norm(x + x), h)[0], nn.GRU(8, 8), nn.LayerNorm(8))

    case = quantized(build, (3, 1, 8), (1, 1, 8))
    verification = neutrond.verify(neutrond.compile(case.program), case.samples, model=case.model)
    assert verification.ok, verification
    assert not verification.notes
