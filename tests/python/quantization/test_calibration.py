"""Calibration data: its forms, its keeping, and what it cannot show."""

import pytest
import torch

import neutrond
from neutrond._accuracy import attached
from neutrond._quantization import calibration
from neutrond._quantization.calibration import Samples
from tests.python.models import seeded
from tests.python.quantization.support import (
    IMAGE,
    conv,
    function,
)


def test_calibration_may_come_in_batches_arrays_or_one_tensor():
    model, samples = seeded(conv, IMAGE)
    images = torch.cat([image for (image,) in samples])
    forms = (
        samples,
        images,
        images.split(3),
        images.numpy(),
        list(images),
        iter(samples),
        torch.utils.data.DataLoader(images, 5),
    )
    outputs = [neutrond.quantize(model, images[:1], form).module()(images[:1]) for form in forms]
    assert all(torch.equal(output, outputs[0]) for output in outputs)


@pytest.mark.parametrize(
    ("calibration", "message"),
    [
        (None, "no calibration data"),
        ([], "no calibration data"),
        ([(torch.ones(IMAGE), torch.tensor([3]))], "labels too"),
        ([torch.ones(1, 4, 7, 5)], r"is torch.float32 \[1, 4, 7, 5\], but the model takes"),
        ([torch.ones(IMAGE).double()], "float64"),
        ([torch.full(IMAGE, torch.nan)], "holds NaN"),
    ],
)
def test_bad_calibration_data(calibration, message):
    with pytest.raises(neutrond.OptionError, match=message):
        neutrond.quantize(conv().eval(), torch.ones(IMAGE), calibration)


def test_samples_beyond_the_memory_go_to_a_file_and_come_back_in_any_order(monkeypatch):
    monkeypatch.setattr(calibration, "_MOST_BYTES_IN_MEMORY", 100)
    rows = [[torch.randn(2, 3).T, torch.tensor(i), torch.ones(2).bool()] for i in range(9)]
    samples = Samples(iter(rows))
    assert samples._file._rolled
    assert samples.varies == [True, True, False]
    for index in (7, 0, 8, 7):
        torch.testing.assert_close(samples[index], rows[index], rtol=0, atol=0)


def test_data_that_cannot_serve_is_warned_of():
    model, samples = seeded(function(lambda c, x, y: c(x) + y, conv), IMAGE, IMAGE)
    with pytest.warns(UserWarning, match="input inputs_1 is constant") as caught:
        program = neutrond.quantize(model, samples[0], [(x, torch.zeros(IMAGE)) for x, _ in samples])
    assert list(attached(program).warnings) == [str(caught[0].message)]
    with pytest.warns(UserWarning, match="only 2 samples"):
        neutrond.quantize(model, samples[0], samples[:2])
