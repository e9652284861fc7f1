"""Kinds of model that plain int8 ruins, run in ExecuTorch on samples that calibration did not see."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import neutrond
from tests.python.quantization.support import (
    IMAGE,
    conv,
    fidelity,
    function,
    mlp,
)

MEAN = torch.tensor([101325, 3000, 25, 0.5, 3.3, 50, 1e6, 0])
SPREAD = torch.tensor([500, 800, 8, 0.2, 0.1, 1, 2e5, 1])
# What makes a term and a factor of a mask.
MASK = ["clamp", "gt", "_to_dim_order_copy"]
FUTURE = torch.ones(6, 6).triu(1)


def noise(*shape, scale=1):
    return lambda: (torch.randn(shape) * scale,)


def readings():
    return (MEAN + SPREAD * torch.randn(1, 8),)


def padded():
    return torch.randn(1, 6, 8), (torch.arange(6) < torch.randint(2, 6, ())).float()[None]


def with_standardization_in_its_weights():
    model = mlp().requires_grad_(False)
    model[0].weight /= SPREAD
    model[0].bias -= model[0].weight @ MEAN
    return model


def with_rows_in_other_units():
    model = mlp().requires_grad_(False)
    units = torch.tensor([1e3, 1e3, 1, 1e-2])
    model[2].weight *= units[:, None]
    model[2].bias *= units
    return model


def attention(mask):
    def body(q, k, v, x, m):
        return mask(q(x) @ k(x).transpose(1, 2) / 3, m).softmax(-1) @ v(x)

    return function(body, *[lambda: nn.Linear(8, 8)] * 3)


def linear():
    return nn.Linear(8, 4)


def beside_a_cat(a, b, c, d, x):
    small = a(x)
    return d(torch.cat([small, b(x) * 300], 3)), c(small)


def kind(build, inputs, in_float=(), parts=lambda *outputs: outputs):
    return build, inputs, set(in_float), parts


KINDS = {
    "tiny": kind(
        lambda: nn.Sequential(conv(bias=False), nn.ReLU(), conv(bias=False)), noise(*IMAGE, scale=1e-6)
    ),
    "tiny squares": kind(
        function(lambda c, x: c(x * x), lambda: conv(bias=False)), noise(*IMAGE, scale=1e-7)
    ),
    "standardized": kind(function(lambda n, x: n((x - MEAN) / SPREAD), mlp), readings, ["mul", "add"]),
    "standardized in weights": kind(with_standardization_in_its_weights, readings, ["mul", "add"]),
    "an offset": kind(function(lambda n, x: n(x - 1000), mlp), lambda: (1000 + torch.randn(1, 8),), ["sub"]),
    "results in units": kind(
        function(lambda n, x: n(x) * SPREAD + MEAN, lambda: mlp(8, 8)),
        noise(1, 8),
        ["mul", "add"],
        lambda y: [(y - MEAN) / SPREAD],
    ),
    "rows in units": kind(with_rows_in_other_units, noise(1, 8), ["mul", "add"], lambda y: y.unbind(1)),
    "a spectrum": kind(
        function(lambda c, x: c((x + 1e-6).log()), conv),
        lambda: ((3 * torch.randn(IMAGE)).exp(),),
        ["add", "log"],
    ),
    "a filter bank": kind(
        function(lambda n, x: n((x @ torch.eye(8).add(torch.eye(8).roll(1, 0))).log()), linear),
        lambda: ((4 * torch.randn(1, 6, 8)).exp(),),
        ["mm", "log", "mul"],
    ),
    "boxes and scores": kind(
        function(lambda a, b, x: torch.cat([a(x) * 200, b(x).sigmoid()], 1), conv, conv),
        noise(*IMAGE),
        ["cat"],
        lambda y: y.chunk(2, 1),
    ),
    "the log of a probability": kind(
        function(lambda n, x: (n(x) * 12).sigmoid().log(), linear), noise(1, 6, 8), ["sigmoid", "log"]
    ),
    "beside a cat": kind(function(beside_a_cat, conv, conv, conv, conv), noise(*IMAGE)),
    "a far bound": kind(function(lambda c, x: torch.minimum(c(x), torch.tensor(1e4)), conv), noise(*IMAGE)),
    "a far operand": kind(
        function(lambda a, b, x: torch.maximum(a(x), b(x) - 1e4), conv, conv), noise(*IMAGE)
    ),
    "far padding": kind(
        function(lambda c, x: F.max_pool2d(F.pad(c(x), (1, 1), value=-1e9), 3), conv), noise(*IMAGE)
    ),
    "a mask of infinities": kind(attention(lambda s, m: s + m.log()), padded, ["log", *MASK]),
    "a mask of -100": kind(attention(lambda s, m: s - 100 * FUTURE), padded),
    "a mask that multiplies": kind(
        attention(lambda s, m: s * m - 1e9 * (1 - m)), padded, ["mul", "sub", *MASK]
    ),
    "a mask of the lowest float": kind(
        attention(lambda s, m: s + (1 - m) * torch.finfo().min), padded, ["sub", "mul", *MASK]
    ),
    "an index among features": kind(
        function(lambda e, n, x: e(x[:, 0].long()) + n(x[:, 1:]), lambda: nn.Embedding(999, 4), linear),
        lambda: (torch.cat([torch.randint(999, (1, 1)), torch.randn(1, 8)], 1),),
        ["select_copy", "slice_copy", "_to_dim_order_copy", "embedding"],
    ),
    "a count in a comparison": kind(
        function(lambda n, x, m: n(x) * (torch.arange(6.0) < m.sum(1) - 1)[:, None].float(), linear),
        padded,
        ["sum", "sub", "lt", "_to_dim_order_copy"],
    ),
    "equality": kind(
        function(lambda n, x, m: n(x) * (m.cumsum(1) * 0.1 + 0.25 == 0.45)[..., None].float(), linear),
        padded,
        ["cumsum", "mul", "add", "eq", "_to_dim_order_copy"],
    ),
}


@pytest.mark.parametrize("name", KINDS)
def test_it_is_close_to_float_with_few_nodes_on_the_cpu(name, server):
    build, inputs, in_float, parts = KINDS[name]
    torch.manual_seed(0)
    model, samples = build().eval(), [inputs() for _ in range(80)]
    result = neutrond.compile(neutrond.quantize(model, samples[0], samples[:64]))
    compiled = neutrond.load(result)

    def expected(*sample):
        return parts(*torch.utils._pytree.tree_leaves(model(*sample)))

    assert (
        fidelity(expected, lambda *sample: parts(*(y.clone() for y in compiled(*sample))), samples[64:]) > 26
    )
    assert {node.op.split("::")[1] for node in result.report.cpu_nodes} <= in_float
    assert result.report.partitions


def test_the_report_says_why_a_node_is_in_float(server):
    build, inputs, *_ = KINDS["standardized"]
    samples = [inputs() for _ in range(16)]
    report = neutrond.analyze(neutrond.quantize(build().eval(), samples[0], samples))
    assert [reason.rule for node in report.cpu_nodes for reason in node.reasons] == ["quantization.float"] * 2
    assert "int8 cannot hold" in str(report)
