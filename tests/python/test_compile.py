"""`compile` and `run` on live programs."""

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed  # Defines the quantize operators.
from executorch.backends.xnnpack.partition.config.gemm_configs import LinearConfig
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir import to_edge, to_edge_transform_and_lower
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import neutrond
from tests.python.lowering import ROUTES
from tests.python.models import Function, Streaming, convnet, quantized, seeded

IMAGE = (1, 3, 8, 6)
pytestmark = pytest.mark.usefixtures("server")


@pytest.fixture(scope="module")
def small():
    return quantized(convnet, IMAGE)


def test_a_live_program_and_its_pte_file_give_the_same_partitions(small):
    edge = to_edge(small.program)
    sources = (edge, edge.exported_program())
    results = [neutrond.compile(source) for source in sources]
    assert len({result.pte for result in results}) == 1
    assert results[-1].report.cache == "hit"

    from_file = neutrond.compile(edge.to_executorch().buffer)
    assert from_file.report.summary.payload_bytes == results[0].report.summary.payload_bytes
    expected = neutrond.run(from_file, small.samples[0])
    for result in (results[0], neutrond.compile(small.program)):
        torch.testing.assert_close(neutrond.run(result, small.samples[0]), expected, rtol=0, atol=0)


def test_the_report_has_node_names_and_source_lines():
    class Wave(nn.Module):
        def forward(self, x):
            gated = nn.functional.silu(x)
            return gated.sin()

    report = neutrond.analyze(quantized(Wave, IMAGE).program)
    assert {node.name: node.source[-1].text for node in report.nodes} == {
        "sigmoid_default": "gated = nn.functional.silu(x)",
        "mul_tensor": "gated = nn.functional.silu(x)",
        "sin": "return gated.sin()",
    }
    assert f"test_compile.py:{Wave.forward.__code__.co_firstlineno + 2}" in str(report)


def test_cpu_kernels_get_every_kind_of_argument():
    def body(conv, x, index, factor):
        y = conv(x)
        values, places = y.topk(2, dim=1)
        picked = y[:, index].cumsum(2) * factor
        pieces = torch.nn.functional.gelu(y.sin(), approximate="tanh").split([1, 3], 1)
        rest = (
            torch.where(y > 0, y, -torch.inf),
            y.to(torch.int32),
            torch.arange(3) + index.sum(),
            y.div(2, rounding_mode="floor"),
        )
        return values, places, picked, *pieces, *rest

    model, samples = seeded(lambda: Function(body, nn.Conv2d(3, 4, 1)), IMAGE)
    samples = [(x, torch.tensor([3, 0]), 2) for (x,) in samples]
    program = neutrond.quantize(model, samples[0], samples)
    everything = [node.name for node in neutrond.analyze(program).nodes]
    with pytest.warns(UserWarning, match="nothing runs on the NPU"):
        outputs = neutrond.run(neutrond.compile(program, excluded_nodes=everything), samples[0])
    torch.testing.assert_close(outputs, list(program.module()(*samples[0])))


@pytest.mark.parametrize(
    "options",
    [
        {"int8_inputs": True, "int8_outputs": True},
        {"channels_last_inputs": True, "channels_last_outputs": True},
        {"layout_conversion": "cpu"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_interfaces_give_the_same_numbers(options):
    case = quantized(lambda: nn.Conv2d(3, 5, 3), (2, 3, 8, 6))
    plain, other = (neutrond.verify(neutrond.compile(case.program, **o), case.samples) for o in ({}, options))
    assert other.ok
    assert other.outputs[0].to_quantized.rms_error == pytest.approx(
        plain.outputs[0].to_quantized.rms_error, abs=1e-6
    )


@pytest.mark.parametrize("route", ROUTES)
def test_a_channels_last_model(route):
    model, samples = seeded(lambda: nn.Sequential(nn.Conv2d(3, 5, 3), nn.MaxPool2d(2)), IMAGE)
    example = samples[0][0].contiguous(memory_format=torch.channels_last)
    program = neutrond.quantize(model.to(memory_format=torch.channels_last), example, samples)
    pte, report = ROUTES[route](program, require_full_npu=True)
    assert report.partitions[0].transposed_bytes == 0
    assert neutrond.verify(pte, samples, quantized=program).ok


def test_state_starts_at_its_value_and_lasts_between_runs():
    case = quantized(Streaming, (1, 4, 3))
    result = neutrond.compile(case.program)
    verification = neutrond.verify(result, case.samples, model=case.model)
    assert verification.ok
    assert verification.outputs[0].to_float.snr_db > 30

    method = neutrond.load(result)
    first, second = method(*case.samples[0]), method(*case.samples[0])
    assert not torch.equal(first[0], second[0])
    assert torch.equal(first[0], neutrond.run(result, case.samples[0])[0])


def test_buffers_that_trade_values():
    class Delay(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("near", torch.full((4,), 1.0))
            self.register_buffer("far", torch.full((4,), 2.0))

        def forward(self, x):
            oldest = self.far.clone()
            self.far.copy_(self.near)
            self.near.copy_(x.abs())
            return oldest

    case = quantized(Delay, (4,))
    method = neutrond.load(neutrond.compile(case.program))
    for sample in case.samples:
        torch.testing.assert_close(method(*sample)[0], case.model(*sample), atol=0.05, rtol=0)


def test_several_methods_and_constant_ones(small):
    other = quantized(lambda: nn.Linear(4, 3), (2, 4))
    edge = to_edge({"forward": small.program, "other": other.program}, constant_methods={"rate": 16000})
    result = neutrond.compile(edge)
    assert neutrond.verify(result, other.samples, method="other").ok
    assert neutrond.run(result, (), method="rate") == [16000]
    with pytest.raises(neutrond.OptionError, match="no method 'absent'"):
        neutrond.run(result, (), method="absent")


def test_another_backends_delegate_passes_through():
    model, samples = seeded(lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(), nn.Linear(96, 5)), IMAGE)
    program = neutrond.quantize(
        model, samples[0], samples, quantizer=neutrond.Quantizer(excluded_modules=["2"])
    )
    edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner([LinearConfig])])
    result = neutrond.compile(edge)
    assert (result.report.summary.partitions, result.report.summary.other_delegate_nodes) == (1, 1)
    assert neutrond.verify(result, samples).ok


@pytest.mark.parametrize("route", ROUTES)
def test_a_graph_from_xnnpacks_quantizer(route):
    model, samples = seeded(convnet, IMAGE)
    quantizer = xnnpack_quantizer.XNNPACKQuantizer().set_global(
        xnnpack_quantizer.get_symmetric_quantization_config()
    )
    prepared = prepare_pt2e(torch.export.export(model, samples[0]).module(), quantizer)
    for sample in samples:
        prepared(*sample)
    program = torch.export.export(convert_pt2e(prepared), samples[0])
    pte, report = ROUTES[route](program)
    assert report.summary.cpu_multiply_accumulates == 0, report
    assert neutrond.verify(pte, samples, quantized=program).ok


def test_a_model_trained_with_fake_quantization():
    model, samples = seeded(convnet, IMAGE)
    prepared = neutrond.prepare(model, samples[0], quantizer=neutrond.Quantizer(is_qat=True))
    optimizer = torch.optim.SGD(prepared.parameters(), lr=0.01)
    for sample in samples:
        prepared(*sample).square().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    result = neutrond.compile(neutrond.convert(prepared, samples[0]), require_full_npu=True)
    assert neutrond.verify(result, samples).ok


def test_models_that_cannot_be_compiled():
    x = torch.ones(2, 3)
    batch = ({0: torch.export.Dim("batch")},)

    def rounded(x):
        return torch.ops.quantized_decomposed.quantize_per_tensor(x, 0.1, 0, -128, 127, torch.int8)

    for model, message in [
        (nn.Linear(3, 2), "a module, not a program"),
        (torch.export.export(nn.Linear(3, 2), (x,)), r"not quantized.*neutrond\.quantize"),
        (torch.export.export(nn.Dropout(), (x,)), r"training mode.*model\.eval"),
        (torch.export.export(nn.Linear(3, 2), (x,), dynamic_shapes=batch), "without `dynamic_shapes`"),
        (torch.export.export(Function(lambda x: rounded(x).nonzero()), (x,)), "static"),
        (42, "Cannot compile a int"),
    ]:
        with pytest.raises(neutrond.ModelError, match=message):
            neutrond.compile(model)


def test_run_takes_arrays_and_files_and_checks_its_inputs(small, tmp_path):
    result = neutrond.compile(small.program)
    result.save(tmp_path / "model.pte")
    (x,) = small.samples[0]
    assert torch.equal(
        neutrond.run(tmp_path / "model.pte", np.asfortranarray(x))[0], neutrond.run(result, x)[0]
    )
    for inputs, message in [
        ((x, x), "takes 1 inputs"),
        (x.double(), "float64"),
        (x[0], r"must be .*\[1, 3, 8, 6\]"),
    ]:
        with pytest.raises(neutrond.OptionError, match=message):
            neutrond.run(result, inputs)
    for damaged in (b"nonsense", result.pte[:100]):
        with pytest.raises(neutrond.ModelError):
            neutrond.run(damaged, x)
