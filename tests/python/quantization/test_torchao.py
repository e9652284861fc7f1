"""The quantizer in torchao's own functions, which give it no data."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e

import neutrond
from tests.python.models import convnet, seeded
from tests.python.quantization.support import (
    IMAGE,
    conv,
    fidelity,
    float_operators,
    function,
    norm,
)


def through_torchao(model, samples, *, transforms_first=False):
    module, quantizer = torch.export.export(model, samples[0]).module(), neutrond.Quantizer()
    prepared = prepare_pt2e(
        quantizer.transform_for_annotation(module) if transforms_first else module, quantizer
    )
    for sample in samples:
        prepared(*sample)
    return torch.export.export(convert_pt2e(prepared), samples[0])


@pytest.mark.parametrize("is_qat", [False, True])
def test_it_works_with_torchaos_own_functions(is_qat):
    model, samples = seeded(convnet, (4, 3, 8, 8), count=1)
    module = torch.export.export(copy.deepcopy(model).train(is_qat), samples[0]).module()
    prepared = (prepare_qat_pt2e if is_qat else prepare_pt2e)(module, neutrond.Quantizer(is_qat=is_qat))
    for sample in samples:
        prepared(*sample)
    program = torch.export.export(convert_pt2e(prepared), samples[0])
    assert float_operators(program) == {}
    assert fidelity(model, program.module(), samples) > 28


@pytest.mark.parametrize(
    "build",
    [
        function(lambda c, n, x: (lambda y: n(y) + y)(c(x)), conv, norm),
        function(lambda c, n, x: n(c(x)) + c(-x), conv, norm),
        function(
            lambda c, n, x: (lambda y: n(y) * y)(c(x.flatten(1))),
            lambda: nn.Linear(140, 4),
            lambda: nn.BatchNorm1d(4),
        ),
    ],
    ids=["another reader", "shared weights", "linear"],
)
def test_a_batch_norm_that_torchao_folds_wrongly_is_refused(build):
    model, samples = seeded(build, IMAGE)
    with pytest.raises(neutrond.ModelError, match="transform_for_annotation"):
        through_torchao(model, samples)
    assert fidelity(model, through_torchao(model, samples, transforms_first=True).module(), samples) > 25


MASK = torch.ones(5, 7).triu(1)
SOUND = {
    "a residual after batch norm": function(lambda c, n, x: (lambda y: y.relu() + y)(n(c(x))), conv, norm),
    "a small signal": function(lambda c, x: c(x * 1e-6), lambda: conv(bias=False)),
    "a far bound": function(lambda c, x: torch.minimum(c(x), torch.tensor(1e4)), conv),
    "beside a cat": function(lambda c, x: (lambda y: (torch.cat([y, x * 200]).sum(0), y.tanh()))(c(x)), conv),
    "masks": function(
        lambda x: ((x * 2 - 1e9 * MASK).softmax(-1), x.masked_fill(MASK > 0, -1000).softmax(-1))
    ),
    "an index": function(lambda c, x: c((x * 7).long().remainder(2).float()), conv),
    "gelu": function(lambda c, x: F.gelu(c(x) - 3), conv),
}


@pytest.mark.parametrize("name", SOUND)
def test_what_the_graph_shows_is_right(name):
    model, samples = seeded(SOUND[name], IMAGE)
    assert fidelity(model, through_torchao(model, samples).module(), samples) > 25


def test_a_model_that_it_ruins_is_refused():
    model, samples = seeded(function(lambda c, x: c((x * 4).exp().log()), conv), IMAGE)
    with pytest.raises(neutrond.AccuracyError, match=r"Use neutrond\.quantize"):
        through_torchao(model, samples)
