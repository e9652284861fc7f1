"""Norms in int8."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import neutrond
from neutrond._accuracy import attached
from neutrond._units import labels_of
from tests.python.models import seeded
from tests.python.quantization.support import calls, conv, expanded, fidelity, function, nodes, on_npu

SHAPE = (2, 4, 5, 12)


def trained(norm):
    for parameter in norm.parameters():
        nn.init.uniform_(parameter, 0.5, 1.5)
    return norm


def by_hand(x, axis):
    centred = x - x.mean(axis, keepdim=True)
    return centred / (centred.pow(2).mean(axis, keepdim=True) + 1e-3).sqrt()


NORMS = {
    "layer": lambda: trained(nn.LayerNorm(12, eps=0.1)),
    "layer, over three axes": lambda: trained(nn.LayerNorm(SHAPE[1:])),
    "layer, bare": lambda: nn.LayerNorm(12, elementwise_affine=False),
    "rms": lambda: trained(nn.RMSNorm(12)),
    "rms, over two axes": lambda: trained(nn.RMSNorm(SHAPE[2:])),
    "group": lambda: trained(nn.GroupNorm(2, 4)),
    "instance": lambda: trained(nn.InstanceNorm2d(4, affine=True)),
    "normalize": function(lambda x: F.normalize(x, dim=2)),
    "over its length": function(lambda x: x / x.norm(dim=-1, keepdim=True)),
    "rms by hand": function(lambda x: x * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 0.01)),
    "layer by hand, on an inner axis": function(lambda x: by_hand(x, 2)),
    "by var": function(lambda x: (x - x.mean(-1, keepdim=True)) * (x.var(-1, keepdim=True) + 1e-5) ** -0.5),
    "by std": function(lambda x: (x - x.mean((1, 3), keepdim=True)) / (x.std((1, 3), keepdim=True) + 1e-6)),
}
READERS = {
    "a linear layer": lambda: nn.Linear(12, 6),
    "a padded convolution": conv,
    "a sum and a layer": function(lambda a, x: x + a(x), lambda: nn.Linear(12, 12)),
}


def around(norm, reader):
    return lambda: nn.Sequential(conv(), norm(), reader())


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("name", NORMS)
def test_every_spelling_becomes_a_product_and_changes_no_result(name, reader):
    model, samples = seeded(around(NORMS[name], READERS[reader]), SHAPE)
    job = expanded(model, samples)
    assert nodes(job, "bmm")
    assert fidelity(model, job.edit.module, samples) > 60


@pytest.mark.parametrize("name", ["layer", "rms", "group", "instance", "normalize", "by std"])
def test_it_runs_on_the_npu(name, server):
    model, samples = seeded(around(NORMS[name], READERS["a linear layer"]), SHAPE, count=48)
    on_cpu, decibels = on_npu(model, samples)
    assert not on_cpu
    assert decibels > 30


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x / (x.std(-1, keepdim=True) + 1e-6),
        lambda x: x / (x.norm(dim=-1, keepdim=True) + 0.5),
        lambda x: x * (x.square().mean(-1, keepdim=True) + 0.1).sqrt(),
        lambda x: (x - x.mean(1, keepdim=True)) / x.std(-1, keepdim=True),
        lambda x: F.cosine_similarity(x, x.flip(1) + 1, dim=-1),
    ],
)
def test_what_only_looks_like_a_norm_keeps_its_result(body):
    model, samples = seeded(function(lambda a, x: body(a(x) + 1), conv), SHAPE)
    assert fidelity(model, expanded(model, samples).edit.module, samples) > 60


def test_rows_of_very_different_lengths_get_a_sum_for_each_piece_of_the_range(server):
    model, samples = seeded(lambda: nn.Sequential(nn.RMSNorm(64), nn.Linear(64, 8)), (1, 4, 64), count=48)
    samples = [(x * torch.tensor([1, 2, 4, 6])[:, None],) for (x,) in samples]
    assert len(nodes(expanded(model, samples), "bmm")) == 2
    on_cpu, decibels = on_npu(model, samples)
    assert not on_cpu
    assert decibels > 26


def test_a_row_of_zeros_gives_the_offsets(server):
    model, samples = seeded(
        lambda: nn.Sequential(trained(nn.LayerNorm(16)), nn.Linear(16, 8)), (1, 4, 16), count=48
    )
    on_cpu, decibels = on_npu(model, [(x * torch.tensor([1, 1, 1, 0])[:, None],) for (x,) in samples])
    assert not on_cpu
    assert decibels > 32


def test_a_norm_whose_input_int8_cannot_hold_stays_one_node_in_float_and_says_why():
    model, samples = seeded(lambda: nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 8)), (1, 4, 16), count=48)
    samples = [(x * torch.tensor([1, 30, 1000, 30000])[:, None],) for (x,) in samples]
    program = neutrond.quantize(model, samples[0], samples)
    (norm,) = calls(program, "layer_norm")
    (entry,) = (layer for layer in attached(program).layers if layer.kept_in_float)
    assert entry.node == norm.name
    assert "int8 cannot hold" in entry.remedy
    assert fidelity(model, program.module(), samples) > 32


def test_without_rewrites_a_norm_stays_as_it_is():
    model, samples = seeded(around(NORMS["group"], conv), SHAPE)
    assert nodes(expanded(model, samples, no_rewrites=True), "group_norm")


def test_a_channel_whose_gain_has_decayed_is_no_part_of_the_output():
    model, samples = seeded(lambda: nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16)), (1, 4, 16), count=32)
    with torch.no_grad():
        model[1].weight[3] = 5e-33
    program = neutrond.quantize(model, samples[0], samples, min_snr_db=30)
    assert not calls(program, "layer_norm")


@pytest.mark.parametrize("after", [lambda y: y, lambda y: F.normalize(y.sum(1))], ids=["last", "pooled"])
def test_a_norms_gains_part_no_channels_but_constants_after_them_do(after):
    def norm():
        layer = nn.LayerNorm(16).requires_grad_(False)
        layer.weight[3], layer.bias[3] = 1e-9, 1e-7
        return layer

    def units(last):
        build = function(lambda a, n, x: last(after(n(a(x)))), lambda: nn.Linear(16, 16), norm)
        model, samples = seeded(build, (1, 8, 16), count=24)
        program = neutrond.quantize(model, samples[0], samples)
        return len(labels_of(program.graph.output_node().all_input_nodes[0]).channels.unique())

    assert units(lambda y: y) == 1
    assert units(lambda y: y * torch.linspace(1, 2, 16)) == 16
