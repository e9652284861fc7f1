"""Rounding weights, and correcting biases."""

import pytest
import torch
from torch import nn

import neutrond
from neutrond._quantization import regression
from neutrond._quantization.editing import size_of
from neutrond._quantization.execution import outputs_of
from neutrond._quantization.layers import Layer
from tests.python.models import seeded, signal_to_noise
from tests.python.quantization.support import (
    IMAGE,
    calls,
    fidelity,
    mlp,
    quantized,
    started,
)

LAYERS = {
    "strided": (lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), groups=2), (2, 4, 7, 8)),
    "same": (lambda: nn.Conv2d(4, 4, (2, 3), padding="same", dilation=(1, 2), groups=4), (4, 5, 7)),
    "1-D": (lambda: nn.Conv1d(4, 3, 3, 2, padding="valid"), (1, 4, 9)),
    "linear": (lambda: nn.Linear(7, 3), IMAGE),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", LAYERS)
def test_patches_times_weights_are_the_results(name):
    model, samples = seeded(*LAYERS[name])
    job = started(model, samples)
    layer = Layer(job.edit, outputs_of(job.edit)[0])
    places = size_of(layer.node) // layer.channels
    rows = regression.Rows(layer, 8, torch.full([places], 1 / places))
    rows.add(torch.stack([x for (x,) in samples]), torch.stack([model(*x).detach() for x in samples]))
    patches, results = rows.centred()
    torch.testing.assert_close(patches @ layer.weights().flatten(2).mT, results)


@pytest.mark.parametrize("block", [40, 1280])
def test_rounding_together_beats_rounding_alone_on_related_inputs(block, monkeypatch):
    monkeypatch.setattr(regression, "_BLOCK", block)
    torch.manual_seed(0)
    mixing, steps = torch.randn(2, 6, 100), torch.randn(2, 5, 100) * 30
    patches, others = (torch.randn(2, 2000, 6) @ mixing + 0.2 * torch.randn(2, 2000, 100) for _ in range(2))
    together, alone = regression.Regression(patches).round_together(steps), steps.round()
    assert torch.equal(together, together.round().clamp(-127, 127))
    assert (others @ (together - steps).mT).norm() < (others @ (alone - steps).mT).norm() / 2


def test_the_fit_takes_up_an_error_of_earlier_layers_but_not_chance():
    torch.manual_seed(0)
    weights, patches = torch.randn(1, 3, 20), torch.randn(1, 4000, 20)
    torch.testing.assert_close(
        regression.Regression(0.9 * patches).fit(weights, patches @ weights.mT),
        weights / 0.9,
        rtol=0.01,
        atol=0.01,
    )
    few = patches[:, :10]
    assert (
        signal_to_noise(
            weights, regression.Regression(few + 0.1 * torch.randn_like(few)).fit(weights, few @ weights.mT)
        )
        > 30
    )


@pytest.mark.parametrize(
    "layer", [lambda: nn.Conv2d(4, 4, 3, bias=False), lambda: nn.ConvTranspose2d(4, 4, 1)]
)
def test_the_mean_error_is_corrected(layer):
    model, samples = seeded(layer, (1, 4, 24, 24))
    samples = [(x / 4 + 3,) for (x,) in samples]
    module = neutrond.quantize(model, samples[0], samples).module()
    errors = torch.cat([module(*x) - model(*x) for x in samples]).detach()
    assert errors.mean((0, 2, 3)).abs().max() < 0.1 * errors.std()


def test_a_linear_layer_gets_a_scale_for_each_row_where_that_helps(server):
    def build():
        layer = nn.Linear(64, 8)
        with torch.no_grad():
            layer.weight[0, 0] = 3
        return layer

    model, samples = seeded(build, (1, 3, 64), count=16)
    samples = [(x * torch.tensor([0.1] + [1] * 63),) for (x,) in samples]
    program = neutrond.quantize(model, samples[0], samples)
    assert fidelity(model, program.module(), samples) > 30
    (partition,) = neutrond.analyze(program, no_rewrites=True, require_full_npu=True).partitions
    assert [entry.name for entry in partition.operators if entry.name != "RESHAPE"] == ["CONV_2D"]
    assert calls(quantized(mlp, (1, 8))[0], "linear")
