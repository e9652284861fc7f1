"""Programs from ExecuTorch's real exporter and its Neutron quantizer."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.ao.quantization.fx import _decomposed  # noqa: F401 - it defines the quantize operators
from torch.nn import functional

from examples import make_shapes
from tests.harness import pte
from tests.numerics import layers
from tests.numerics.exported import read_graph
from tests.numerics.graph import Graph
from tests.numerics.quantized import sample
from tests.sdk_double import quantizer


def quantized(model, shape):
    calibration = [(torch.randn(shape) + 1,) for _ in range(3)]
    return quantizer.quantize(model.eval(), calibration[0], calibration)


def edge(programs):
    from executorch.exir import EdgeCompileConfig, to_edge

    quantizer.register_quantized_kernels()
    return to_edge(programs, compile_config=EdgeCompileConfig(_check_ir_validity=False))


def save(manager, folder):
    path = folder / "exported.pte"
    path.write_bytes(manager.to_executorch().buffer)
    return path


def check(workbench, path, inputs, method="forward"):
    graph = read_graph(path.read_bytes(), [x.numpy() for x in inputs], method)
    return graph, workbench.check_program(path, graph, name=method)


def test_the_example_is_one_partition(workbench, example_model):
    check(workbench, example_model, [make_shapes.draw(1)[0]])[1].assert_one_partition()


class Decomposed(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(3, 8, (3, 2), padding=1, padding_mode="reflect")
        self.prelu = nn.PReLU(8)
        self.grouped = nn.Conv2d(8, 4, 1, groups=2)
        self.signal = nn.Conv1d(4, 5, 3)
        self.linear = nn.Linear(70, 6)

    def forward(self, x):
        x = functional.hardswish(self.grouped(self.prelu(self.first(x))))
        return self.linear(self.signal(x.flatten(2)))


def test_decomposed_operators_are_one_partition(workbench, tmp_path):
    x = torch.randn(1, 3, 9, 7) + 1
    model = quantized(Decomposed(), x.shape)
    graph, compiled = check(workbench, save(edge(torch.export.export(model, (x,))), tmp_path), [x])
    compiled.assert_one_partition()
    np.testing.assert_allclose(graph.outputs[0].data, model(x), atol=1e-6)


class Between(nn.Module):
    """Each function between a dequantize and a quantize node, as a quantizer that lacks it leaves it."""

    FUNCTIONS = (
        lambda x: functional.interpolate(x, 30),
        lambda x: functional.interpolate(x, 17, mode="linear"),
        lambda x: functional.interpolate(x, scale_factor=0.6, mode="linear", align_corners=True),
        lambda x: functional.interpolate(x[None], (9, 5), mode="nearest-exact"),
        lambda x: functional.adaptive_max_pool1d(x, 5),
        lambda x: x.roll((1, -2), (1, 2)),
        lambda x: x.repeat_interleave(2, 1),
        lambda x: x.max(),
        lambda x: functional.celu(x, 0.5),
        functional.logsigmoid,
        nn.Softplus(2, 5),
    )

    def forward(self, x):
        def rounded(y):
            codes = torch.ops.quantized_decomposed.quantize_per_tensor(y, 0.03, 5, -128, 127, torch.int8)
            return torch.ops.quantized_decomposed.dequantize_per_tensor(codes, 0.03, 5, -128, 127, torch.int8)

        return [rounded(function(rounded(x))) for function in self.FUNCTIONS]


def test_the_exporters_spellings_of_resizes_and_activations_are_one_partition(workbench, tmp_path):
    x = torch.randn(2, 4, 12)
    quantizer.register_quantized_kernels()
    path = save(edge(torch.export.export(Between(), (x,))), tmp_path)
    check(workbench, path, [x])[1].assert_one_partition()


@pytest.mark.parametrize(
    ("module", "layer"),
    [
        (nn.Hardswish(), layers.hardswish),
        (nn.Hardsigmoid(), layers.hardsigmoid),
        (nn.SiLU(), layers.silu),
        (nn.Mish(), layers.mish),
        (nn.PReLU(4), layers.prelu),
        (nn.ReflectionPad2d((1, 2, 2, 1)), lambda x: layers.reflect_pad(x, [1, 2, 2, 1])),
        (nn.Linear(5, 3), lambda x: layers.linear(x, 3)),
        (nn.BatchNorm2d(4), layers.batch_norm),
    ],
    ids=lambda case: type(case).__name__ if isinstance(case, nn.Module) else "",
)
def test_our_layers_have_the_exporters_form(module, layer):
    program = edge(torch.export.export(module.eval(), (torch.zeros(1, 4, 6, 5),))).exported_program()
    theirs = [node.target._schema.name for node in program.graph.nodes if hasattr(node.target, "_schema")]
    ours = [node.op for node in Graph([layer(sample(1, 4, 6, 5))]).nodes if "quantize" not in node.name]
    assert ours == theirs


def test_each_method_is_compiled(workbench, tmp_path):
    inputs = {"encode": torch.randn(1, 3, 6, 5), "decode": torch.randn(2, 7)}
    models = {"encode": nn.Conv2d(3, 4, 3), "decode": nn.Linear(7, 3)}
    programs = {n: torch.export.export(quantized(models[n], x.shape), (x,)) for n, x in inputs.items()}
    path = save(edge(programs), tmp_path)
    for name, x in inputs.items():
        check(workbench, path, [x], name)[1].assert_one_partition()


class Streaming(nn.Module):
    """Filters the last six frames, of which each call brings two."""

    def __init__(self):
        super().__init__()
        self.filter = quantized(nn.Conv2d(3, 4, (1, 5)), (1, 3, 1, 6))
        self.register_buffer("history", torch.zeros(1, 3, 1, 4))

    def forward(self, frames):
        window = torch.cat([self.history, frames], 3)
        self.history.copy_(window[..., 2:])
        return self.filter(window)


def test_state_lasts_from_call_to_call(workbench, tmp_path):
    model, frames = Streaming(), torch.randn(5, 1, 3, 1, 2) + 1
    program, report = workbench.compile(save(edge(torch.export.export(model, (frames[0],))), tmp_path))
    assert program.forward.npu_operators["CONV_2D"] == 1
    step = report["partitions"][0]["outputs"][0]["quantization"]["scale"]
    for frame in frames:
        np.testing.assert_allclose(program.run([frame])[0], model(frame), atol=1.01 * step)


class BesideAnotherBackend(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = quantized(nn.Conv2d(3, 4, 3), (1, 3, 6, 5))
        self.head = nn.Linear(3, 2)

    def forward(self, x):
        return self.head(self.features(x))


def test_another_backends_delegate_stays_intact(workbench, tmp_path):
    from executorch.backends.xnnpack.partition.config.gemm_configs import AddmmConfig
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    manager = edge(torch.export.export(BesideAnotherBackend(), (torch.randn(1, 3, 6, 5),)))
    source = save(manager.to_backend(XnnpackPartitioner(configs=[AddmmConfig])), tmp_path)
    workbench.cli.compile(source, tmp_path / "compiled.pte")

    def delegates(path):
        calls = pte.parse(path.read_bytes())["forward"].calls
        return [call for call in calls if isinstance(call, pte.DelegateCall)]

    [before], [ours, after] = delegates(source), delegates(tmp_path / "compiled.pte")
    assert (ours.backend, after.backend) == ("NeutronReferenceBackend", "XnnpackBackend")
    assert (after.payload, after.compile_specs) == (before.payload, before.compile_specs)
    assert [t.shape for t in after.arguments] == [t.shape for t in before.arguments]
