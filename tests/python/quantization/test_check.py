"""The comparison with the float model that ends `quantize`."""

import math

import pytest
import torch
from torch import nn

import neutrond
from neutrond._accuracy import attached
from neutrond._fidelity import Fidelity
from neutrond._quantization.execution import outputs_of
from tests.python.models import Streaming, seeded
from tests.python.quantization.support import (
    IMAGE,
    conv,
    fidelity,
    function,
    started,
)


def test_a_ruined_model_is_refused_with_the_cause():
    model, samples = seeded(function(lambda c, x: (c(x) * 300).sin(), conv), IMAGE)
    with pytest.raises(neutrond.AccuracyError) as caught:
        neutrond.quantize(model, samples[0], samples)
    error = caught.value
    for phrase in ("output 0 is at", "layers.0", ".py:", "excluded_modules", "min_snr_db=None"):
        assert phrase in str(error)
    assert error.node == "conv2d"
    assert error.accuracy.outputs[0].snr_db == pytest.approx(
        fidelity(model, error.program.module(), samples), abs=0.01
    )
    assert attached(neutrond.quantize(model, samples[0], samples, min_snr_db=None)) == attached(error.program)


def test_the_floor_is_the_users():
    model, samples = seeded(conv, IMAGE)
    with pytest.raises(neutrond.AccuracyError, match="least allowed is 60 dB"):
        neutrond.quantize(model, samples[0], samples, min_snr_db=60)
    with pytest.raises(neutrond.OptionError, match="decibels"):
        neutrond.quantize(model, samples[0], samples, min_snr_db=math.nan)


def test_indices_are_judged_too():
    model, samples = seeded(function(lambda c, x: (c(x) * 300).sin().argmax(1), conv), IMAGE)
    with pytest.raises(neutrond.AccuracyError) as caught:
        neutrond.quantize(model, samples[0], samples)
    assert caught.value.accuracy.outputs[0].top1_agreement < 50


def test_the_shares_of_the_loss_point_at_the_layer_that_loses():
    def body(fine, coarse, x, y):
        return fine(x).sin() + (coarse(y) * 8).sin()

    model, samples = seeded(function(body, conv, conv), IMAGE, IMAGE, count=36)
    program = neutrond.quantize(model, samples[0], samples)
    accuracy = attached(program)
    assert accuracy.samples == 6
    assert sum(layer.loss_share for layer in accuracy.layers) == pytest.approx(1)
    worst = max(accuracy.layers, key=lambda layer: layer.loss_share)
    assert (worst.module, worst.loss_share > 0.9) == ("layers.1", True)
    assert {layer.node for layer in accuracy.layers} <= {node.name for node in program.graph.nodes}


def test_layers_keep_their_names_in_a_program_that_is_traced_again():
    model, samples = seeded(Streaming, (1, 4, 3))
    program = neutrond.quantize(model, samples[0], samples)
    assert "conv" in [layer.module for layer in attached(program).layers]


def worst_part(model, samples, spoil):
    job = started(model, samples)
    tally = Fidelity(outputs_of(job.edit)[0])
    for sample in samples:
        tally.add(model(*sample), spoil(model(*sample)))
    return tally.snr_db, *tally.worst_part()


def test_small_channels_are_judged_apart():
    def boxes_and_scores(box, score, x):
        return torch.cat([box(x) * 200, score(x).sigmoid()], 1).flatten(2).transpose(1, 2)

    whole, part, name = worst_part(
        *seeded(function(boxes_and_scores, conv, conv), IMAGE), lambda y: (y / 3).round() * 3
    )
    assert (whole > 40, part < 1, name) == (True, True, "[:, :, 4:8]")


def test_a_rare_class_is_no_part():
    build = function(lambda c, x: (c(x) - torch.tensor([0, 0, 0, 9.0])[:, None, None]).softmax(1), conv)
    whole, part, name = worst_part(*seeded(build, IMAGE), lambda y: (y * 256).round() / 256)
    assert (whole, name) == (part, "")


@pytest.mark.parametrize(("largest", "is_apart"), [(50, False), (1000, True)])
def test_a_channel_whose_mean_is_near_0_by_chance_is_no_part(largest, is_apart):
    means = torch.tensor([largest, -largest / 2, 0, largest / 3])
    model, samples = seeded(lambda: nn.Linear(8, 4), (1, 8), count=32)
    model.bias.data = means
    program = neutrond.quantize(model, samples[0], samples)
    assert any(layer.kept_in_float for layer in attached(program).layers) == is_apart
