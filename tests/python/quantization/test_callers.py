"""Unusual models and callers."""

import pytest
import torch
from torch import nn

import neutrond
from neutrond._accuracy import attached
from tests.python.models import seeded
from tests.python.quantization.support import IMAGE, calls, conv, fidelity, function, mlp, uneven


def test_inference_mode_changes_nothing():
    model, samples = seeded(lambda: uneven(nn.SiLU()), IMAGE)
    with torch.inference_mode():
        program = neutrond.quantize(model, samples[0], ((x.clone(),) for (x,) in samples))
    assert attached(program) == attached(neutrond.quantize(model, samples[0], samples))


def test_random_numbers_are_no_loss():
    model, samples = seeded(function(lambda f, x: f(x + 3 * torch.randn(8, 8)), mlp), (8, 8))
    assert attached(neutrond.quantize(model, samples[0], samples)).outputs[0].snr_db > 25


def test_dictionaries_are_matched_by_key_and_an_empty_output_is_fine(server):
    model, pairs = seeded(function(lambda f, x: (f(x["a"] + x["b"] / 100), x["a"][:0]), mlp), (8, 8), (8, 8))
    samples = [({"a": a, "b": 100 * b},) for a, b in pairs]
    swapped = [({"b": 100 * b, "a": a},) for a, b in pairs]
    program = neutrond.quantize(model, samples[0], swapped)
    assert attached(program) == attached(neutrond.quantize(model, samples[0], samples))
    assert neutrond.verify(neutrond.compile(program), swapped, model=model, min_snr_db=25).ok


@pytest.mark.parametrize(("trained", "converted"), [(4, 1), (1, 3)])
def test_a_prepared_model_is_converted_with_another_batch_size(trained, converted):
    def build():
        return nn.Sequential(nn.BatchNorm1d(8), mlp(), nn.ReLU(), nn.BatchNorm1d(4))

    model, samples = seeded(build, (trained, 8))
    quantizer = neutrond.Quantizer(is_qat=True)
    prepared = neutrond.prepare(model, samples[0], quantizer=quantizer, calibration=samples)
    batch = (torch.cat([x for (x,) in samples])[:converted],)
    assert fidelity(model, neutrond.convert(prepared, batch).module(), [batch]) > 20


def test_a_model_that_stays_in_float_says_so(server):
    model, samples = seeded(lambda: nn.Conv3d(2, 2, 1), (1, 2, 2, 2, 2))
    with pytest.warns(UserWarning, match="Nothing in the model was quantized"):
        program = neutrond.quantize(model, samples[0], samples)
    with pytest.warns(UserWarning, match="nothing runs on the NPU"):
        assert "Nothing in the model was quantized" in str(neutrond.compile(program).report)


def test_a_mask_that_is_scaled_up_keeps_both_its_values():
    def body(f, x, mask):
        return torch.minimum(f(x), (2 * mask - 1) * 1e4).softmax(1)

    model, pairs = seeded(function(body, lambda: mlp(8, 8)), (8, 8), (8, 8))
    samples = [(5 * x, (mask > -1).float()) for x, mask in pairs]
    assert fidelity(model, neutrond.quantize(model, samples[0], samples).module(), samples) > 25


def test_a_tensor_gets_no_branch_that_only_copies_it():
    model, samples = seeded(function(lambda f, x: f(x) + x, conv), IMAGE)
    sizes = torch.logspace(0, 1, 4)[:, None, None]
    with torch.no_grad():
        model.layers[0].weight *= sizes[..., None]
    model = nn.Sequential(model, conv()).eval()
    with torch.no_grad():
        model[1].weight /= sizes
    samples = [(x * sizes,) for (x,) in samples]
    assert len(calls(neutrond.quantize(model, samples[0], samples), "conv2d")) == 2


def test_what_a_window_clips_does_not_move_a_bias():
    body = function(lambda f, norm, x: norm(f(x).transpose(1, 2)).relu(), mlp, lambda: nn.BatchNorm1d(4))
    model, samples = seeded(body, (1, 16, 8))
    with torch.no_grad():
        model.layers[1].bias.zero_()
    assert fidelity(model, neutrond.quantize(model, samples[0], samples).module(), samples) > 28
