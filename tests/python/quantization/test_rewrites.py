"""The rewrites change no float result."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from neutrond._quantization.editing import operator_name
from neutrond._quantization.rewrites import rewrite
from tests.python.models import seeded
from tests.python.quantization.support import (
    IMAGE,
    conv,
    fidelity,
    float_operators,
    function,
    nodes,
    norm,
    quantized,
    started,
)

pytestmark = pytest.mark.filterwarnings("ignore:The tensor attributes")

BATCH_NORMS = {
    "after its only user": (function(lambda c, n, x: n(c(x)), conv, norm), 1),
    "beside another user": (function(lambda c, n, x: (lambda y: n(y) + y)(c(x)), conv, norm), 2),
    "after shared weights": (function(lambda c, n, m, x: n(c(x)) + m(c(-x)) + c(x * 2), conv, norm, norm), 3),
    "alone": (norm, 1),
    "after a grouped transposed convolution": (
        lambda: nn.Sequential(nn.ConvTranspose2d(4, 4, 2, 2, groups=2), norm()),
        1,
    ),
    "after a linear layer": (lambda: nn.Sequential(nn.Flatten(), nn.Linear(140, 3), nn.BatchNorm1d(3)), 1),
    "across a linear layer's rows": (
        lambda: nn.Sequential(nn.Flatten(2), nn.Linear(35, 4), nn.BatchNorm1d(4)),
        2,
    ),
}


@pytest.mark.parametrize("name", BATCH_NORMS)
def test_batch_norm_is_folded_only_where_that_is_right(name):
    build, layers = BATCH_NORMS[name]
    program, decibels = quantized(build, observer="minmax")
    assert float_operators(program) == {}
    assert sum(operator_name(node).startswith(("conv", "linear")) for node in program.graph.nodes) == layers
    assert decibels > 30


EXPANSIONS = {
    "gru": (lambda: nn.GRU(3, 4, 2, bidirectional=True), (3, 2, 3)),
    "lstm": (lambda: nn.LSTM(3, 4, 2, batch_first=True, bias=False), (2, 3, 3)),
    "rnn_relu": (lambda: nn.RNN(3, 4, nonlinearity="relu"), (3, 2, 3)),
    "gru_cell": (lambda: nn.GRUCell(3, 4), (2, 3)),
    "lstm_cell": (function(lambda cell, x: cell(x, cell(x)), lambda: nn.LSTMCell(3, 4)), (2, 3)),
    "rnn_tanh_cell": (lambda: nn.RNNCell(3, 4, bias=False), (2, 3)),
    "scaled_dot_product_attention": (
        function(lambda x: F.scaled_dot_product_attention(x, -x, x, is_causal=True)),
        IMAGE,
    ),
    "matmul": (function(lambda x: (x @ x[0, 0].T, x @ torch.arange(21.0).reshape(7, 3))), IMAGE),
    "addmm": (
        function(
            lambda x: (torch.addmm(torch.ones(2), x, torch.eye(3)[:, 1:]), torch.addmm(x[0, :2], x, x.T))
        ),
        (2, 3),
    ),
    "baddbmm": (function(lambda x: torch.baddbmm(x[..., :3], x, x.mT)), (2, 3, 4)),
    "adaptive_max_pool2d": (
        function(lambda x: (F.adaptive_max_pool2d(x, (1, 7)), F.adaptive_max_pool2d(x, 1))),
        IMAGE,
    ),
    "clamp": (function(lambda x: x.clamp(-x[0, 0].abs(), torch.ones(7))), IMAGE),
    "max": (function(lambda x: torch.max(x, -x) + torch.min(x, x * 2)), IMAGE),
    "div": (
        function(lambda c, x: (3 - c(x) * torch.arange(4.0)[:, None, None]) / torch.arange(1.0, 8), conv),
        IMAGE,
    ),
    "hardsigmoid": (function(lambda c, x: F.hardsigmoid(c(x) * 4), conv), IMAGE),
    "rsub": (function(lambda x: (torch.rsub(x, 2, alpha=3), torch.sub(x, 2, alpha=3), 0 - x, x + 0)), IMAGE),
}


@pytest.mark.parametrize("name", EXPANSIONS)
def test_expansions_keep_the_float_result(name):
    build, shape = EXPANSIONS[name]
    model, samples = seeded(build, shape, count=3)
    job = started(model, samples)
    rewrite(job.edit, job.settings)
    assert not nodes(job, name)
    assert fidelity(model, job.edit.module, samples) > 100


def test_an_unrolled_layer_holds_its_weights_once():
    program, decibels = quantized(lambda: nn.GRU(3, 4), (3, 1, 3))
    assert float_operators(program) == {}
    shapes = [t.shape[:2] for t in program.state_dict.values() if t.dtype == torch.int8 and t.dim() > 1]
    assert sorted(shape for shape in shapes if min(shape) > 1) == [(4, 3), (4, 4), (8, 3), (8, 4)], shapes
    assert decibels > 25


@pytest.mark.parametrize(("layer", "calls_per_step"), [(nn.GRU, 14), (nn.LSTM, 16), (nn.RNN, 4)])
def test_more_steps_add_only_their_calls_and_no_constant(layer, calls_per_step):
    build = function(lambda layer, x: layer(x)[0], lambda: layer(8, 8, batch_first=True))
    (short, _), (long, decibels) = (quantized(build, (2, steps, 8)) for steps in (4, 9))
    sizes = [sum(bool(operator_name(node)) for node in program.graph.nodes) for program in (short, long)]
    assert sizes[1] - sizes[0] == 5 * calls_per_step
    assert len(long.state_dict) == len(short.state_dict)
    assert decibels > 27


@pytest.mark.parametrize("as_input", [False, True])
def test_attention_gives_zeros_for_a_row_that_is_masked_whole(as_input):
    def body(x):
        mask = (x[0, 0, :, :5] > 0 if as_input else torch.ones(5, 5).bool()).tril(-1)
        return F.scaled_dot_product_attention(x, -x, x, attn_mask=mask)

    model, samples = seeded(function(body), IMAGE, count=2)
    job = started(model, samples)
    rewrite(job.edit, job.settings)
    assert not nodes(job, "scaled_dot_product_attention")
    assert fidelity(model, job.edit.module, samples) > 100


def test_constants_after_a_layer_cost_no_node():
    program, _ = quantized(function(lambda c, x: (c(x) * torch.arange(1.0, 5)[:, None, None] - 2) / 3, conv))
    assert [name for node in program.graph.nodes if (name := operator_name(node))] == ["conv2d"]


def test_a_decoder_layer_with_a_mask_of_truth_values():
    future = torch.ones(6, 6).triu(1).bool()
    build = function(
        lambda layer, x, memory: layer(x, memory, tgt_mask=future),
        lambda: nn.TransformerDecoderLayer(32, 4, 64, batch_first=True),
    )
    assert quantized(build, (1, 6, 32), (1, 5, 32))[1] > 22
