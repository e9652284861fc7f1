"""Outputs whose parts are in different units, whatever the model does with them last."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import neutrond
from neutrond._fidelity import Fidelity
from tests.python.models import Function, seeded
from tests.python.quantization.support import fidelity, float_operators, function, mlp

SIZES = torch.tensor([640.0, 480, 640, 480, 1, 1])


def boxes_and_scores(y):
    return torch.cat([y[..., :4] * 300 + 200, y[..., 4:].sigmoid()], -1)


ENDINGS = {
    "clamp": lambda y, x: boxes_and_scores(y).clamp(0, 640),
    "relu": lambda y, x: (y * SIZES).relu(),
    "factor": lambda y, x: boxes_and_scores(y) * 2,
    "mask": lambda y, x: boxes_and_scores(y) * (x[..., :1] > 0),
    "maximum": lambda y, x: boxes_and_scores(y).amax(1),
    "order": lambda y, x: boxes_and_scores(y)[..., [1, 0, 3, 2, 5, 4]],
    "best": lambda y, x: boxes_and_scores(y).gather(1, x[..., :1].topk(4, 1)[1].expand(-1, -1, 6)),
    "padding": lambda y, x: F.pad(y[..., :4] * 640, (0, 2)) + F.pad(y[..., 4:].sigmoid(), (4, 0)),
    "statistic": lambda y, x: y * (x[..., :6] * SIZES).abs().mean(1, keepdim=True),
}


def snr_of(model, samples, judged):
    module = neutrond.quantize(model, samples[0], samples).module()
    return fidelity(lambda x: judged(model(x)), lambda x: judged(module(x)), samples)


@pytest.mark.parametrize("name", ENDINGS)
def test_scores_beside_boxes_survive(name):
    model, samples = seeded(function(lambda f, x: ENDINGS[name](f(x), x), lambda: mlp(8, 6)), (1, 8, 8))
    assert snr_of(model, samples, lambda y: (y[..., :4], y[..., 4:])) > 25


@pytest.mark.parametrize(
    "ending",
    [lambda y: y + 300, lambda y: (300 - y)[None], lambda y: (y / 2 + 150) * 2, lambda y: y - (-300)],
    ids=["add", "moved", "scaled", "sub"],
)
def test_an_offset_is_no_signal(ending):
    model, samples = seeded(function(lambda f, x: ending(f(x)), mlp), (8, 8))
    assert snr_of(model, samples, lambda y: y - 300) > 25


@pytest.mark.parametrize(
    "activation", [nn.ReLU(), nn.SiLU(), nn.Softmax(1), Function(lambda x: x * x.sigmoid())]
)
def test_a_quiet_channel_of_an_activation_is_no_part(activation):
    model = nn.Sequential(nn.Linear(8, 4), activation, nn.Flatten(0))
    (result,) = torch.export.export(model, (torch.zeros(32, 8),)).graph.output_node().all_input_nodes
    expected = torch.tensor([1, 1, 1, 1e-4]).repeat(32)
    tally = Fidelity(result)
    tally.add(expected, expected.round())
    assert tally.worst_part()[1] == ""


def test_columns_that_are_standardized_one_by_one():
    means, deviations = [101325, 3000, 0.5, 1e6], [500, 800, 0.2, 2e5]

    def body(f, x):
        return f(torch.stack([(x[:, i] - means[i]) / deviations[i] for i in range(4)], 1))

    model, samples = seeded(function(body, lambda: mlp(4)), (8, 4))
    samples = [(torch.tensor(means) + torch.tensor(deviations) * x,) for (x,) in samples]
    program = neutrond.quantize(model, samples[0], samples)
    assert fidelity(model, program.module(), samples) > 25
    assert "linear" not in float_operators(program)
