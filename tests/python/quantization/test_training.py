"""`prepare` and `convert`."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import neutrond
from neutrond._accuracy import attached
from tests.python.models import convnet, seeded
from tests.python.quantization.support import (
    IMAGE,
    fidelity,
    float_operators,
    uneven,
)


def test_training_learns_and_conversion_keeps_what_was_learnt():
    model, samples = seeded(lambda: nn.Sequential(convnet(), nn.Tanh()), (4, 3, 8, 8), count=1)
    before = copy.deepcopy(model.state_dict())
    (images,), target = samples[0], torch.linspace(-0.5, 0.5, 5).expand(4, 5)
    prepared = neutrond.prepare(model.train(), images, quantizer=neutrond.Quantizer(is_qat=True))
    optimizer = torch.optim.SGD(prepared.parameters(), lr=0.1)
    losses = []
    for _ in range(40):
        optimizer.zero_grad()
        losses.append(F.mse_loss(prepared(images), target))
        losses[-1].backward()
        optimizer.step()

    program = neutrond.convert(prepared, images)
    assert float_operators(program) == {}
    assert F.mse_loss(program.module()(images), target) < losses[0] / 4
    torch.testing.assert_close(model.state_dict(), before)


@pytest.mark.parametrize("has_calibration", [False, True])
def test_training_starts_from_the_preconditioned_model(has_calibration):
    def build():
        return nn.Sequential(uneven(nn.Hardswish()), nn.Flatten(2), nn.BatchNorm1d(8), nn.Linear(35, 3))

    model, samples = seeded(build, (4, *IMAGE[1:]))
    options = {"calibration": samples} if has_calibration else {}
    prepared = neutrond.prepare(model, samples[0], quantizer=neutrond.Quantizer(is_qat=True), **options)
    assert fidelity(model, prepared, samples) > 22
    # The parameters keep their sizes, and so the learning rate its meaning.
    assert any(torch.equal(parameter, model[0][0].weight) for parameter in prepared.parameters())
    program = neutrond.convert(copy.deepcopy(prepared), samples[0])
    assert float_operators(program) == {}
    assert fidelity(model, program.module(), samples) > 22


def test_a_model_that_is_only_calibrated_gets_all_that_quantize_does():
    model, samples = seeded(lambda: uneven(nn.SiLU()), IMAGE)
    prepared = neutrond.prepare(model, samples[0])
    with pytest.raises(neutrond.OptionError, match="no calibration data"):
        neutrond.convert(prepared, samples[0])
    assert fidelity(model, prepared, samples) > 100
    assert attached(neutrond.convert(prepared, samples[0])) == attached(
        neutrond.quantize(model, samples[0], samples)
    )


def scales(prepared):
    return [
        module.calculate_qparams()[0].tolist() for module in prepared.modules() if hasattr(module, "scale")
    ]


@pytest.mark.parametrize("has_calibration", [False, True])
def test_only_training_mode_moves_the_scales(has_calibration):
    model, samples = seeded(convnet, (4, 3, 8, 8))
    options = {"calibration": samples} if has_calibration else {}
    prepared = neutrond.prepare(model, samples[0], quantizer=neutrond.Quantizer(is_qat=True), **options)
    assert prepared.training
    for module in (nn.Sequential(copy.deepcopy(prepared)), prepared):
        assert fidelity(model, module.eval(), samples) > 20
        before = scales(module)
        module(100 * samples[0][0])
        assert scales(module) == before
        module.train()(100 * samples[0][0])
        assert scales(module) != before


def test_training_goes_on_after_a_conversion():
    model, samples = seeded(convnet, (4, 3, 8, 8))
    quantizer = neutrond.Quantizer(is_qat=True)
    prepared = neutrond.prepare(model, samples[0], quantizer=quantizer, calibration=samples).eval()
    before = prepared(*samples[0])
    neutrond.convert(prepared, samples[0])
    assert torch.equal(prepared(*samples[0]), before)
    prepared.train()(*samples[0]).sum().backward()
    assert all(parameter.grad is not None for parameter in prepared.parameters())
