"""Running many samples at once, and what is measured on them."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from neutrond._quantization.execution import Runner, outputs_of
from neutrond._quantization.rewrites import rewrite
from neutrond._quantization.windows import find_windows
from tests.python.models import seeded, signal_to_noise
from tests.python.quantization.support import (
    IMAGE,
    conv,
    function,
    nodes,
    observed,
    started,
    uneven,
)


def test_samples_at_once_give_what_each_gives_alone():
    def body(c, x, rows):
        y = c(x).transpose(1, 2).contiguous().view(5, -1)
        return y.index_select(0, rows.long().abs() % 5).max(1)[0], y.as_strided((2, 2), (3, 1)), x.sort()[1]

    model, samples = seeded(function(body, conv), IMAGE, (3,))
    job = started(model, samples)
    values = dict(Runner(job.edit).trace(job.samples.stacked(range(8))))
    for i, sample in enumerate(samples):
        torch.testing.assert_close([values[node][i] for node in outputs_of(job.edit)], list(model(*sample)))


def test_a_channels_gain_is_what_noise_in_it_costs_at_the_output():
    model, samples = seeded(lambda: uneven(nn.ReLU(), 30), IMAGE, count=64)
    job = observed(model, samples)
    gains = job.statistics[nodes(job, "conv2d")[0]].gains
    with torch.no_grad():
        hidden = model[0](torch.cat([x for (x,) in samples]))
        for channel in (0, 4, 7):
            noise = torch.zeros_like(hidden)
            noise[:, channel].normal_(0, 1e-3)
            decibels = signal_to_noise(model[1:](hidden), model[1:](hidden + noise))
            assert 10 * math.log10(gains[channel] * 1e-6) == pytest.approx(-decibels, abs=1)


def test_extremes_come_from_all_samples():
    model, samples = seeded(conv, IMAGE, count=600)
    samples[599][0][0, 0, 0, 0] = 99
    job = observed(model, samples)
    assert job.statistics[nodes(job, "conv2d")[0].args[0]].extremes[1] == 99


@pytest.mark.parametrize(
    ("body", "window"),
    [
        (F.relu6, (0, 6)),
        (F.silu, (-6.5, math.inf)),
        (lambda y: y * F.relu6(y + 3) / 6, (-3 - 2 * 3 / 255, math.inf)),
        (lambda y: (y * 2).flatten().sigmoid(), (-3.25, 3.25)),
        (lambda y: y * (y.sigmoid() + 1), (-math.inf, math.inf)),
        (lambda y: y * (-y).sigmoid(), (-math.inf, math.inf)),
        (lambda y: (y.relu(), y), (-math.inf, math.inf)),
    ],
)
def test_windows(body, window):
    job = started(*seeded(function(lambda x: body(x.sin())), IMAGE, count=1))
    rewrite(job.edit, job.settings)
    assert find_windows(job.edit, job.stays_in_float)[nodes(job, "sin")[0]].bounds == pytest.approx(window)
