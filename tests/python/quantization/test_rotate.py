"""Turning a residual stream."""

import pytest
import torch
from torch import nn

import neutrond
from neutrond._quantization import pipeline
from neutrond._quantization.rewrites import rewrite
from neutrond._quantization.rotate import rotate_streams
from tests.python.models import seeded
from tests.python.quantization.support import fidelity, started

WIDTH = 64


class Encoder(nn.Module):
    """One channel of its stream is far larger than the others, as in a trained transformer."""

    def __init__(self, end):
        super().__init__()
        self.end = end
        self.patches = nn.Conv1d(4, WIDTH, 2, 2)
        self.token, self.places = (nn.Parameter(torch.randn(1, count, WIDTH)) for count in (1, 6))
        self.block = nn.TransformerEncoderLayer(WIDTH, 2, 32, batch_first=True, norm_first=True)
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
    "some channels": (lambda m, y: m.head(torch.cat([y[..., 8:], y[..., :8]], -1)), False),
    "the mean of the channels": (lambda m, y: m.head(y) + y.mean(-1, keepdim=True), False),
    "a sum after a norm": (lambda m, y: m.head(m.norm(y) + y), False),
}


@pytest.mark.parametrize("name", ENDS)
def test_it_turns_only_a_stream_that_nothing_else_sees_and_changes_no_result(name):
    end, is_turned = ENDS[name]
    model, samples = seeded(lambda: Encoder(end), (1, 4, 10))
    job = started(model, samples)
    rewrite(job.edit, job.settings)
    rotate_streams(job)
    assert bool(job.remedies) == is_turned
    assert fidelity(model, job.edit.module, samples) > 90


def test_an_outlier_channel_then_needs_no_float_sums(server, monkeypatch):
    model, samples = seeded(lambda: Encoder(ENDS["one token"][0]), (1, 4, 10), count=48)
    turned = neutrond.quantize(model, samples[0], samples[:32])
    assert {node.op for node in neutrond.analyze(turned).cpu_nodes} == {"aten::native_layer_norm"}
    assert fidelity(model, turned.module(), samples[32:]) > 22
    monkeypatch.setattr(pipeline, "rotate_streams", lambda job: None)
    plain = neutrond.quantize(model, samples[0], samples[:32])
    assert "aten::add" in {node.op for node in neutrond.analyze(plain).cpu_nodes}
