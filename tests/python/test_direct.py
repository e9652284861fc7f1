"""Whole models that must not go through to_edge, against what they give after it."""

import copy

import pytest
import timm
import torch
from executorch.exir import EdgeCompileConfig, to_edge
from torch import nn
from torch.ao.quantization.fx import _decomposed  # noqa: F401  Defines the quantize operators.

import neutrond
from neutrond._edge.lowering import LiveModel
from tests.python.models import Function, Streaming

pytestmark = [
    pytest.mark.usefixtures("server"),
    pytest.mark.filterwarnings("ignore:nothing runs on the NPU", "ignore:The calibration data"),
]


def noise(*shape):
    return lambda: (torch.randn(shape),)


def text_encoder():
    def encode(words, layer, ids, kept):
        positions = (kept.cumsum(1) * kept).long()
        return layer(words(ids) + words(positions), src_key_padding_mask=kept == 0)

    layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)
    return Function(encode, nn.Embedding(50, 16), layer)


def sentence():
    return torch.randint(50, (1, 8)), (torch.arange(8) < torch.randint(3, 9, ())).float()[None]


def decoder():
    def decode(layer, x, memory):
        return layer(
            x, memory, tgt_mask=nn.Transformer.generate_square_subsequent_mask(6), tgt_is_causal=True
        )

    return Function(decode, nn.TransformerDecoderLayer(16, 2, 32, batch_first=True))


def channels_last():
    return (torch.randn(1, 3, 6, 8).contiguous(memory_format=torch.channels_last),)


MODELS = {
    "vit": (
        lambda: timm.models.VisionTransformer(16, 8, num_classes=4, embed_dim=16, depth=1, num_heads=2),
        noise(1, 3, 16, 16),
    ),
    "text encoder": (text_encoder, sentence),
    "decoder": (decoder, lambda: (torch.randn(1, 6, 16), torch.randn(1, 5, 16))),
    "streaming": (Streaming, noise(1, 4, 3)),
    "channels last": (
        lambda: Function(lambda c, x: (c(x).relu(), c(x).flip(-1), c(x).cumsum(2)), nn.Conv2d(3, 4, 3)),
        channels_last,
    ),
}


@pytest.fixture
def no_to_edge(monkeypatch):
    monkeypatch.setattr(LiveModel, "lower", lambda _: pytest.fail("It went through to_edge."))


@pytest.mark.parametrize("name", MODELS)
def test_it_gives_what_to_edge_would(name, no_to_edge):
    torch.manual_seed(0)
    build, sample = MODELS[name]
    samples = [sample() for _ in range(4)]
    program = neutrond.quantize(build().eval(), samples[0], samples, min_snr_db=None)
    edge = to_edge(copy.deepcopy(program), compile_config=EdgeCompileConfig(_check_ir_validity=False))
    direct, lowered = neutrond.compile(program), neutrond.compile(edge)

    ours, theirs = (result.report.message.methods[0] for result in (direct, lowered))
    assert (ours.inputs, ours.outputs) == (theirs.inputs, theirs.outputs)
    assert direct.report.summary.partitions <= lowered.report.summary.partitions
    verification = neutrond.verify(direct, samples)
    assert verification.ok, verification
    methods = neutrond.load(direct), neutrond.load(lowered)
    for inputs in samples:
        for check, first, second in zip(
            verification.outputs, *(run(*inputs) for run in methods), strict=True
        ):
            torch.testing.assert_close(first, second, rtol=0, atol=1.01 * (check.step or 1e-4))


class Stateful(nn.Module):
    """`step` gets the module and the input, which has passed through int8."""

    def __init__(self, step):
        super().__init__()
        self.step = step
        self.register_buffer("a", torch.arange(8.0).reshape(2, 4))
        self.register_buffer("b", torch.ones(2, 4))

    def forward(self, x):
        operators, limits = torch.ops.quantized_decomposed, (0.05, 3, -128, 127, torch.int8)
        return self.step(
            self, operators.dequantize_per_tensor(operators.quantize_per_tensor(x, *limits), *limits)
        )


def swap(self, x):
    old = self.a.clone()
    self.a.copy_(self.b + x)
    self.b.copy_(old)
    return old * self.a


def shift(self, x):
    row = self.a[1]
    self.a[:, :3] = self.a[:, 1:].clone()
    self.a[:, 3] = x[:, 0]
    return row * 2


def write_through_a_transpose(self, x):
    y = x * 2
    y.t()[0].add_(1)
    return y


UPDATES = {
    "swap": swap,
    "shift": shift,
    "accumulate": lambda self, x: self.a.mul_(0.5).add_(x) + self.b,
    "broadcast": lambda self, x: (self.a * 1, self.a.copy_(x[0] > 0))[0],
    "indexed": lambda self, x: self.a.index_copy_(0, (x[0, :1] > 0).long(), x[1:]).abs(),
    "seen by a view": lambda self, x: ((y := x * 2).t(), y.relu_())[0].abs(),
}


def run_beside_pytorch(step):
    torch.manual_seed(0)
    model, samples = Stateful(step).eval(), torch.randn(3, 2, 4)
    result = neutrond.compile(torch.export.export(copy.deepcopy(model), (samples[0],)))
    method = neutrond.load(result)
    for x in samples:
        torch.testing.assert_close(method(x), [model(x)])
    return result.report


@pytest.mark.parametrize("name", UPDATES)
def test_updates_in_place(name, no_to_edge):
    run_beside_pytorch(UPDATES[name])


def test_a_write_that_it_cannot_follow_is_left_to_to_edge():
    assert "through to_edge" in run_beside_pytorch(write_through_a_transpose).warnings[-1]
