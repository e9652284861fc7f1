"""Bases for residual streams."""

import pytest
import torch
from torch import nn

from neutrond._quantization import pipeline
from neutrond._quantization.calibration import Samples
from neutrond._quantization.export import export
from neutrond._quantization.settings import Settings
from tests.python.models import seeded
from tests.python.quantization.support import expanded, fidelity, on_npu

WIDTH = 64


class Encoder(nn.Module):
    """One channel of its stream is far larger than the others, as in a trained transformer."""

    def __init__(self, end, norm_first=True):
        super().__init__()
        self.end = end
        self.patches = nn.Conv1d(4, WIDTH, 2, 2)
        self.token, self.places = (nn.Parameter(torch.randn(1, count, WIDTH)) for count in (1, 6))
        self.block = nn.TransformerEncoderLayer(WIDTH, 2, 32, batch_first=True, norm_first=norm_first)
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 8)
        with torch.no_grad():
            self.patches.weight[3] *= 15
            for norm in (self.block.norm1, self.block.norm2, self.norm):
                norm.weight.uniform_(1, 3)[3] = 0.2
                norm.bias.normal_(0, 0.1)

    def forward(self, x):
        stream = torch.cat([self.token, self.patches(x).transpose(1, 2)], 1) + self.places
        return self.end(self, self.block(stream))


ENDS = {
    "one token": (lambda m, y: m.head(m.norm(y)[:, 1]), True),
    "the mean of the tokens": (lambda m, y: m.head(m.norm(y).mean(1)), True),
    "no last norm": (lambda m, y: m.head(y), True),
    "the stream as an output": (lambda m, y: (m.head(m.norm(y)), y), False),
    "an activation on the stream": (lambda m, y: m.head(y.relu()), False),
    "a norm as an output": (lambda m, y: m.norm(y), True),
    "some channels": (lambda m, y: m.head(torch.cat([y[..., 8:], y[..., :8]], -1)), False),
    "the mean of the channels": (lambda m, y: m.head(y) + y.mean(-1, keepdim=True), False),
    "a sum after a norm": (lambda m, y: m.head(m.norm(y) + y), True),
}


@pytest.mark.parametrize("name", ENDS)
def test_it_turns_only_a_stream_that_nothing_else_sees_and_changes_no_result(name):
    end, is_turned = ENDS[name]
    model, samples = seeded(lambda: Encoder(end), (1, 4, 10))
    job = expanded(model, samples)
    assert any("stream" in remedy for remedy in job.remedies.values()) == is_turned
    assert fidelity(model, job.edit.module, samples) > 55


def test_it_turns_the_streams_between_norms_that_follow_their_sums():
    model, samples = seeded(lambda: Encoder(ENDS["one token"][0], norm_first=False), (1, 4, 10))
    job = expanded(model, samples)
    assert any("stream" in remedy for remedy in job.remedies.values())
    assert fidelity(model, job.edit.module, samples) > 55


class Sink(nn.Module):
    """One neuron gives the first token a hundred times the others' length, in one direction."""

    def __init__(self):
        super().__init__()
        self.entry, self.exit = nn.Linear(8, WIDTH), nn.Linear(WIDTH, 8)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH)) for _ in range(3)
        )
        self.norm = nn.LayerNorm(WIDTH)
        places = torch.zeros(12, WIDTH)
        places[0, 5] = 400
        self.register_buffer("places", places)

    def forward(self, x):
        x = self.entry(x) + self.places
        for block in self.blocks:
            x = x + block(x)
        return self.exit(self.norm(x))


def test_an_outlier_token_stays_in_int8_only_in_another_basis(server, monkeypatch):
    model, samples = seeded(Sink, (1, 12, 8), count=72)
    on_cpu, decibels = on_npu(model, samples)
    assert not on_cpu
    assert decibels > 20
    monkeypatch.setattr(pipeline, "turn_streams", lambda *_: {})
    job, _ = pipeline.planned(
        export(model, samples[0], Settings()), samples[0], Samples(samples), Settings(), lambda *_: None
    )
    assert job.in_float
