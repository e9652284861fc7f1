"""Nodes with several forms."""

import pytest
from torch.nn import functional as F

import neutrond
from neutrond._accuracy import attached
from tests.python.models import seeded
from tests.python.quantization.support import (
    calls,
    conv,
    function,
    quantized,
)


@pytest.mark.parametrize(
    ("shift", "gain", "remedy"),
    [(0, 30, "sigmoid(1.702 x)"), (-1, 1, "tanh form"), (-4, 0.5, "no form of GELU")],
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
