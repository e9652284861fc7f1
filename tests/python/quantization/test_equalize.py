"""Per-channel factors."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import neutrond
from neutrond._quantization.editing import operator_name
from neutrond._quantization.equalize import equalize
from neutrond._quantization.factors import Term, best_factors
from tests.python.models import Function, seeded
from tests.python.quantization.support import (
    IMAGE,
    conv,
    fidelity,
    float_operators,
    function,
    nodes,
    observed,
    quantized,
    uneven,
)


def squeeze_excite(first, gate, last, x):
    y = F.hardswish(first(x))
    return last(y * F.hardsigmoid(gate(y.mean((2, 3), keepdim=True))))


def around(body, *middle):
    """`body` stands between uneven channels and the layer that needs them all."""

    def build():
        first, _, last = uneven(nn.Identity())
        return Function(lambda a, b, *rest: b(body(a, *rest)), first, last, *(layer() for layer in middle))

    return build


def with_gate():
    first, _, last = uneven(nn.Identity())
    return Function(
        squeeze_excite,
        first,
        nn.Conv2d(8, 8, 1).requires_grad_(False).apply(lambda c: c.weight.mul_(0.01)),
        last,
    )


PATHS = {
    **{
        type(f).__name__: lambda f=f: uneven(f)
        for f in (nn.ReLU(), nn.PReLU(8), nn.Hardswish(), nn.SiLU(), nn.GELU())
    },
    "hardswish by hand": around(lambda a, x: (lambda y: y * F.relu6(y + 3) / 6)(a(x))),
    "pools and padding": around(lambda a, x: F.max_pool2d(F.pad(F.avg_pool2d(a(x), 2, 1), (1, 0)), 2)),
    "a residual sum": around(lambda a, b, x: (lambda y: y + b(y))(a(x)), lambda: conv(8, 8, groups=8)),
    "a shuffle": around(lambda a, x: F.channel_shuffle(F.channel_shuffle(a(x), 2), 4)),
    "a split and a cat": around(lambda a, x: torch.cat([p.relu() for p in a(x).split([3, 5], 1)], 1)),
    "squeeze-excite": with_gate,
}


@pytest.mark.parametrize("name", PATHS)
def test_uneven_channels_keep_their_precision(name, server):
    model, samples = seeded(PATHS[name], IMAGE, count=48)
    program = neutrond.quantize(model, samples[0], samples[:32])
    assert not neutrond.analyze(program).cpu_nodes
    assert fidelity(model, program.module(), samples[32:]) > 24


@pytest.mark.parametrize("name", PATHS)
def test_factors_change_no_float_result(name):
    model, samples = seeded(PATHS[name], IMAGE)
    job = observed(model, samples)
    equalize(job)
    assert fidelity(model, job.edit.module, samples) > 90


def test_relu6_still_clips_the_channels_that_reach_it():
    model, samples = seeded(lambda: nn.Sequential(function(lambda x: x / 30)(), uneven(nn.ReLU6())), IMAGE)
    job = observed(model, samples)
    equalize(job)
    assert job.remedies
    assert fidelity(model, job.edit.module, samples) > 90


def test_a_healthy_model_pays_nothing():
    program, _ = quantized(lambda: nn.Sequential(conv(), nn.Hardswish(), conv(), nn.SiLU(), conv()))
    names = [name for node in program.graph.nodes if (name := operator_name(node))]
    assert names == ["conv2d", "hardswish", "conv2d", "sigmoid", "mul", "conv2d"]


def test_factors_weigh_a_tensor_against_the_weights_that_read_it():
    numbers, ones = torch.tensor([[0, 1], [2, 2]]), torch.ones(2, dtype=torch.float64)
    tensor = Term(numbers, 1, torch.tensor([[1, 100], [0, 0]]).double(), ones / torch.tensor([1, 1e4]))
    weights = Term(numbers, -1, torch.stack([ones, 0 * ones]), ones * 1e3)
    bounds = torch.tensor([0, 0, 1]).double(), torch.tensor([math.inf, math.inf, 1]).double()
    alone, both = (best_factors(terms, *bounds) for terms in ([tensor], [tensor, weights]))
    assert alone[0] / alone[1] == pytest.approx(100, rel=0.05)
    # The minimum of 1e4 / r^2 + 1e3 r^2.
    assert both[0] / both[1] == pytest.approx(10**0.25, rel=0.05)


def test_channels_that_weight_decay_has_taken_to_nothing(server):
    model, samples = seeded(lambda: nn.Sequential(conv(4, 8), nn.BatchNorm2d(8), nn.ReLU(), conv(8)), IMAGE)
    with torch.no_grad():
        model[1].weight[:2] = model[1].bias[:2] = torch.tensor([1e-40, 1e-20])
    program = neutrond.quantize(model, samples[0], samples)
    assert fidelity(model, program.module(), samples) > 28
    assert all("quantize_per" in node.op for node in neutrond.compile(program).report.cpu_nodes)


def test_factors_start_at_an_uneven_input_that_runs_on_through_gates():
    def body(first, second, last, x):
        x = x * first(x).sigmoid()
        return last(x * second(x).sigmoid())

    model, samples = seeded(function(body, conv, conv, conv), IMAGE, count=32)
    sizes = torch.logspace(0, 1.5, 4)[:, None, None]
    with torch.no_grad():
        for layer in model.layers:
            layer.weight /= sizes
    samples = [(x * sizes,) for (x,) in samples]
    program = neutrond.quantize(model, samples[0], samples)
    assert fidelity(model, program.module(), samples) > 28
    assert float_operators(program) == {"mul": 1}


def test_a_returned_feature_map_gets_a_branch_and_its_quiet_channels_are_no_fault(server):
    def body(layers, x):
        features = layers[1](layers[0](x))
        return layers[2](features), features

    model, samples = seeded(function(body, lambda: uneven(nn.ReLU(), 1000)), IMAGE, count=32)
    program = neutrond.quantize(model, samples[0], samples, min_snr_db=25)
    assert neutrond.verify(neutrond.compile(program), samples[:4], model=model, min_snr_db=25).ok


def test_a_norm_at_its_end_leaves_a_residual_stream_its_factors():
    def body(first, norm, last, *rest):
        *blocks, x = rest
        y = first(x)
        for block in blocks:
            y = y + block(y)
        return last(norm(y.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))

    def build():
        first, _, last = uneven(nn.Identity(), 10)
        return Function(body, first, nn.LayerNorm(8), last, *(conv(8, 8, groups=8) for _ in range(6)))

    model, samples = seeded(build, IMAGE)
    job = observed(model, samples)
    equalize(job)
    assert job.remedies[nodes(job, "conv2d")[0]] == "channels evened out"
    assert fidelity(model, job.edit.module, samples) > 90


def test_channels_shrink_to_match_an_input_that_is_millions_of_times_smaller():
    def build():
        first, last = nn.Linear(4, 4), nn.Linear(8, 4)
        with torch.no_grad():
            first.weight *= 100
            last.weight *= torch.tensor([0.01] * 4 + [1e6] * 4)
        return Function(lambda a, b, x, y: b(torch.cat([a(x), y], 1)), first, last)

    model, samples = seeded(build, (1, 4), (1, 4), count=64)
    samples = [(x, y * 1e-6) for x, y in samples]
    assert fidelity(model, neutrond.quantize(model, samples[0], samples).module(), samples) > 32
