"""Nodes with several forms."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import neutrond
from neutrond._accuracy import attached
from tests.python.models import seeded
from tests.python.quantization.support import (
    calls,
    conv,
    expanded,
    fidelity,
    function,
    on_npu,
    quantized,
)


@pytest.mark.parametrize(
    ("shift", "gain", "remedy"),
    [(0, 30, "sigmoid(1.702 x)"), (-1, 1, "tanh form"), (-4, 0.5, "no form of gelu")],
)
def test_gelu_gets_the_cheapest_form_that_is_harmless(shift, gain, remedy):
    build = function(lambda a, b, x: b(F.gelu(a(x) * gain + shift)), conv, lambda: conv(bias=False))
    program, decibels = quantized(build)
    assert any(remedy in layer.remedy for layer in attached(program).layers)
    assert decibels > 25


@pytest.mark.parametrize(("tokens", "softmaxes"), [(4, 1), (200, 0)])
def test_attention_over_many_tokens_normalizes_last(tokens, softmaxes, server):
    def attend(x):
        return F.scaled_dot_product_attention(x / 4, x.flip(-1), x + 1)

    model, samples = seeded(function(attend), (1, 2, tokens, 8))
    result = neutrond.compile(neutrond.quantize(model, samples[0], samples))
    assert [node.op for node in result.report.cpu_nodes] == ["aten::flip"]
    assert len(calls(result.programs["forward"], "softmax")) == softmaxes
    assert neutrond.verify(result, samples, model=model, min_snr_db=25)


FUNCTIONS = {
    "gelu": F.gelu,
    "gelu in its tanh form": lambda x: F.gelu(x, approximate="tanh"),
    "elu": lambda x: F.elu(x, 0.7),
    "celu": lambda x: F.celu(x, 2),
    "selu": F.selu,
    "mish": F.mish,
    "softplus": lambda x: F.softplus(x, 2),
    "logsigmoid": F.logsigmoid,
    "log_softmax": lambda x: x.log_softmax(1),
    "softsign": F.softsign,
    "sqrt": lambda x: (x.abs() + 0.1).sqrt(),
    "a power": lambda x: x.sigmoid() ** 1.7,
    "a cube": lambda x: x.tanh() ** 3,
    "a reciprocal": lambda x: 2 / (x.sigmoid() + 0.3),
    "a negative divisor": lambda x: x / (-0.5 - x.sigmoid()),
    "a constant dividend": lambda x: torch.arange(1.0, 9) / (x.sigmoid() + 0.5),
    "a standard deviation": lambda x: x.std(1, keepdim=True) + x,
    "a length": lambda x: x.norm(dim=1),
}


def between_layers(body):
    return function(lambda a, b, x: b(body(3 * a(x))), *[lambda: nn.Linear(8, 8)] * 2)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_runs_on_the_npu(name, server):
    model, samples = seeded(between_layers(FUNCTIONS[name]), (1, 6, 8), count=72)
    assert fidelity(model, expanded(model, samples).edit.module, samples) > 35
    on_cpu, decibels = on_npu(model, samples)
    assert not on_cpu
    assert decibels > 24


@pytest.mark.parametrize("body", [lambda x: (x.abs() + 0.5).rsqrt(), lambda x: F.layer_norm(x, [8])])
def test_an_sdk_without_rsqrt_gets_exp_and_log(body, server):
    model, samples = seeded(between_layers(body), (1, 6, 8), count=72)
    on_cpu, decibels = on_npu(model, samples, rules="3.1.3")
    assert not on_cpu
    assert decibels > 27


@pytest.mark.parametrize(
    ("body", "kernel"),
    [
        (lambda x: x.tanh() / (x + 0.01), "div"),
        (lambda x: F.softplus(x - 9).log(), "softplus"),
        (lambda x: (9 * x.abs()).sqrt().floor(), "sqrt"),
    ],
)
def test_what_int8_cannot_compute_stays_one_node_in_float(body, kernel):
    model, samples = seeded(function(lambda a, x: a(body(x)), lambda: nn.Linear(8, 8)), (1, 6, 8), count=48)
    program = neutrond.quantize(model, samples[0], samples, min_snr_db=None)
    assert len(calls(program, kernel)) == 1
