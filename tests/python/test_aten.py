"""The decompositions, the daemon's and the client's, which let `compile` skip to_edge."""

import re
import subprocess
import sys

import pytest
import torch
from executorch.exir import EdgeCompileConfig, to_edge
from executorch.exir.tracer import _default_decomposition_table
from torch import nn
from torch.ao.quantization.fx import _decomposed  # noqa: F401  Defines the quantize operators.
from torch.nn import functional as F

import neutrond
from neutrond._edge import kernels
from neutrond._quantization.editing import operator_name
from tests.harness import ROOT
from tests.python.models import Function, quantized, seeded

pytestmark = [
    pytest.mark.usefixtures("server"),
    pytest.mark.filterwarnings("ignore:nothing runs on the NPU", "ignore:Using padding='same'"),
]
aten = torch.ops.aten
IMAGE = (2, 4, 6, 10)


def apply_each(*items):
    *layers, x = items
    one_dimensional = (nn.Conv1d, nn.ConvTranspose1d, nn.MaxPool1d, nn.AvgPool1d, nn.AdaptiveAvgPool1d)
    inputs = (x[:, :, 0] if isinstance(layer, one_dimensional) else x for layer in layers)
    return [layer(given) for layer, given in zip(layers, inputs, strict=True)] + [layers[0](x[0])]


def each(*builders):
    """Applies each layer to the input, and the first also without a batch."""
    return lambda: Function(apply_each, *(build() for build in builders))


def function(body):
    return lambda: Function(body)


def assign_to_parts(x):
    whole = x * 2
    first = whole[0]
    whole[:, 1] = 3.0
    whole[0, :, 1:3] += x[0, :, :2]
    whole.masked_fill_(x > 1, 0.5)
    return first.abs()


GROUPS = {
    "convolutions": each(
        lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2),
        lambda: nn.Conv2d(4, 3, (2, 3), padding="same", dilation=(1, 2)),
        lambda: nn.Conv1d(4, 3, 3, 2, 1),
        lambda: nn.Conv1d(4, 3, 4, padding="same", bias=False),
        lambda: nn.Conv1d(4, 3, 2, padding="valid"),
        lambda: nn.ConvTranspose2d(4, 3, (3, 2), (2, 1), (1, 0)),
        lambda: nn.ConvTranspose2d(4, 3, 3, 2, output_padding=(1, 0), dilation=(1, 2)),
        lambda: nn.ConvTranspose1d(4, 3, 3, 2, 1),
    ),
    "pools": each(
        lambda: nn.MaxPool2d((3, 2), (2, 1), (1, 0), ceil_mode=True),
        lambda: nn.MaxPool1d(3, 2, 1),
        lambda: nn.AvgPool1d(3, 2, 1),
        lambda: nn.AdaptiveAvgPool1d(5),
        lambda: nn.AdaptiveAvgPool2d((3, 2)),
        lambda: nn.AdaptiveAvgPool2d(1),
        lambda: nn.Upsample(scale_factor=2),
        lambda: nn.Upsample((12, 40), mode="bilinear"),
    ),
    "layers": each(
        lambda: nn.Linear(10, 3),
        lambda: nn.Linear(10, 3, bias=False),
        lambda: nn.BatchNorm2d(4),
        lambda: nn.LayerNorm([6, 10]),
        lambda: nn.PReLU(4),
        lambda: nn.ChannelShuffle(2),
        lambda: nn.PixelShuffle(2),
        lambda: nn.PixelUnshuffle(2),
        nn.Dropout,
        nn.Dropout2d,
    ),
    "padding and products": function(
        lambda x: (
            F.pad(x, (1, 2, 0, 1), value=0.5),
            F.pad(x, (2, 1, 1, 0), "reflect"),
            F.pad(x[0], (1, 2), "replicate"),
            x @ x.transpose(2, 3),
            x @ x[0, 0].t(),
            F.max_pool1d(x[0], 2),
        )
    ),
    "arithmetic": function(
        lambda x: (
            torch.add(x, 2, alpha=3).add_(x),
            torch.sub(x, 2).sub_(x, alpha=2),
            (2 - x).mul_(0.5).div_(3),
            x.square().neg_().exp_().abs_(),
            x.mean() + x.sum(),
            x + torch.zeros(10) + torch.ones(10) * x.new_ones(1) + x.new_zeros(1),
            x * torch.tensor([2.0]),
        )
    ),
    "activations": function(
        lambda x: (
            (x * 2).relu_().sigmoid_().tanh_(),
            F.hardtanh_(F.leaky_relu_(x * 3, 0.2), -0.5, 2).clamp_(0, 1),
            x.clip(-1, 2).clamp_min(-0.5).clamp_max(1),
            F.relu6(x * 3),
            F.hardsigmoid(x),
            F.hardswish(x),
            F.silu(x),
            x.softmax(1),
            x.log_softmax(-1),
        )
    ),
    "views": function(
        lambda x: (
            aten._unsafe_view(x.view(8, -1).reshape(4, -1), [2, -1]).view_as(x).reshape_as(x).abs(),
            x.flatten(1, 2).unflatten(1, (3, 8)).unsqueeze(1).squeeze(1)[:1].squeeze().abs(),
            aten.alias(x).detach().to(torch.float32).clone().abs(),
            x.permute(0, 2, 3, 1).contiguous().swapaxes(0, 2).movedim(0, -1).movedim(2, 1).abs(),
            x[:, 1:, ::2].narrow(-1, -4, 3).abs(),
            x[:1, :, :1].expand(3, -1, 2, -1).abs(),
            x[:1].expand_as(x).abs(),
        )
    ),
    "pieces": function(
        lambda x: (
            torch.concat(x.split(3, 1)[::-1], 1).abs(),
            torch.concatenate(x.split([2, 4], -2)[::-1], 2).abs(),
            torch.stack(x.unbind(1)[1:], -1).abs(),
            x.chunk(3, -1)[2].abs(),
        )
    ),
    # The client decomposes most of what follows.
    "casts": function(
        lambda x: (
            (x > 0).float() + (x < 1).type_as(x),
            (x * 3).long().to("cpu", torch.float32).div_(4),
            x.double().float(),
            (1 - (x > 0).long()) * -2.5,
            (x > 0).softmax(-1, dtype=torch.float32),
        )
    ),
    "masks": function(
        lambda x: (
            x.masked_fill(x > 0, -2.0),
            torch.where((x > 0) & (x < 1) | ~(x != 0), x, 0.5),
            torch.where(torch.ones(6, 10, dtype=torch.bool).tril().logical_not(), 1.0, -1.0) * x,
            x.triu(1) + torch.arange(10) + torch.full((10,), 2.0) + torch.zeros_like(x),
            (x > 0).all(-1).float(),
            F.embedding((x > 0).int().cumsum(1), x[0, 0]),
        )
    ),
    "norms": function(
        lambda x: (
            F.group_norm(x, 2, x[0, :, 0, 0], x[1, :, 0, 0]),
            F.instance_norm(x),
            F.rms_norm(x, (10,), x[0, 0, 0], 1e-6),
            F.normalize(x, dim=-1),
            x.std(1),
        )
    ),
    "smooth activations": function(
        lambda x: (F.elu_(x * 2) + F.selu(x), F.mish(x), F.softplus(x), F.glu(x), 1 / (x.abs() + 1), x // 2)
    ),
    "attention": function(
        lambda x: (
            F.scaled_dot_product_attention(x, x, x, is_causal=True),
            F.scaled_dot_product_attention(x, x[:, :2], x[:, :2], x[..., :6] > -2, enable_gqa=True),
            torch.einsum("bhtd,bhsd->bhts", x, x),
            x @ x[:, :1].mT,
            x[0, 0].T @ x,
        )
    ),
    "copies": function(
        lambda x: (x.repeat_interleave(2, 1), x.roll(1, 2), x.unfold(-1, 4, 2).abs(), assign_to_parts(x))
    ),
}


def export_in_float(name):
    """With a quantize pair on the input only, so that the quantizer rewrites nothing."""
    model, samples = seeded(GROUPS[name], IMAGE, count=1)
    operators, limits = torch.ops.quantized_decomposed, (0.05, 3, -128, 127, torch.int8)

    def body(inner, x):
        return inner(operators.dequantize_per_tensor(operators.quantize_per_tensor(x, *limits), *limits))

    return torch.export.export(Function(body, model).eval(), samples[0]), samples[0]


@pytest.mark.parametrize("name", GROUPS)
def test_on_the_cpu_they_compute_what_pytorch_does(name):
    program, sample = export_in_float(name)
    everything = [node.name for node in neutrond.analyze(program).nodes]
    result = neutrond.compile(program, excluded_nodes=everything)
    assert result.programs["forward"] is program, result.report.warnings
    assert result.report.summary.partitions == 0
    expected = [tensor.detach() for tensor in program.module()(*sample)]
    torch.testing.assert_close(neutrond.run(result, sample), expected, rtol=1e-4, atol=1e-4)


def decomposed_by_the_daemon():
    tables = "".join(path.read_text() for path in (ROOT / "compiler/aten").glob("*.cpp"))
    return {name for names in re.findall(r'\{"([\w|]+)\(', tables) for name in names.split("|")}


def test_every_decomposition_is_among_those():
    known = decomposed_by_the_daemon()
    used = {
        operator_name(n).removesuffix("_") for name in GROUPS for n in export_in_float(name)[0].graph.nodes
    }
    assert len(known) > 70
    assert known - used == set()


@pytest.mark.parametrize("name", GROUPS)
def test_quantized_they_are_placed_and_computed_as_after_to_edge(name):
    case = quantized(GROUPS[name], IMAGE, count=2)
    direct = neutrond.compile(case.program)
    lowered = neutrond.compile(
        to_edge(case.program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    )
    assert direct.programs["forward"] is case.program, direct.report.warnings
    assert direct.report.summary.cpu_nodes <= lowered.report.summary.cpu_nodes, direct.report
    assert direct.report.summary.npu_multiply_accumulates == lowered.report.summary.npu_multiply_accumulates
    verification = neutrond.verify(direct, case.samples)
    assert verification.ok, verification
    outputs = (neutrond.run(result, case.samples[0]) for result in (direct, lowered))
    for check, first, second in zip(verification.outputs, *outputs, strict=True):
        torch.testing.assert_close(first, second, rtol=0, atol=1.01 * (check.step or 1e-4))


def test_what_is_sent_as_a_kernel_is_one_after_to_edge_too():
    decomposed = _default_decomposition_table()
    names = {
        name.removeprefix("aten::").partition(".")
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("aten::")
    }
    operators = [getattr(getattr(aten, name), overload or "default") for name, _, overload in names]
    kept = {op: kernel for op in operators if (kernel := kernels.kept_by_to_edge(op))}
    assert len(kept) > 100
    assert [op for op in kept if op in decomposed and "_pad" not in op.name()] == []
    assert [
        op for op, kernel in kept.items() if kernel.overload != kernels.of_edge_operator(op).overload
    ] == []


def test_the_client_knows_what_the_daemon_decomposes():
    assert decomposed_by_the_daemon() - {"to"} == kernels._DAEMON_DECOMPOSES


def test_the_rest_goes_through_to_edge_and_the_report_says_so():
    case = quantized(function(lambda x: x.abs().as_strided((2, 2), (1, 2)).abs()), (5,), count=2)
    result = neutrond.compile(case.program)
    assert result.report.warnings == [
        "the model went through to_edge, which is slower, because of as_strided"
    ]
    assert neutrond.verify(result, case.samples).ok


def test_executorchs_compiler_is_not_imported():
    script = """
import sys, torch, neutrond
x = torch.randn(1, 3, 4, 4)
neutrond.compile(neutrond.quantize(torch.nn.Conv2d(3, 2, 1).eval(), x, [x]), require_full_npu=True)
assert "executorch.exir" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "client/python/src", check=True)


def test_a_program_that_the_quantizer_left_in_float_still_compiles(server):
    class Sine(torch.nn.Module):
        def forward(self, x):
            return x.sin()

    x = torch.linspace(-1, 1, 8)
    program = neutrond.quantize(Sine().eval(), (x,), [(x,)] * 4)
    assert "quantize_per" not in str(program.graph)
    with pytest.warns(UserWarning, match="nothing runs on the NPU"):
        result = neutrond.compile(program)
    torch.testing.assert_close(neutrond.run(result, x), [x.sin()])
