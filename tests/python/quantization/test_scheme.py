"""Which tensors are quantized, and with which parameters."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import neutrond
from neutrond._quantization.editing import operator_name
from neutrond._quantization.ranges import Parameters
from tests.python.models import seeded
from tests.python.quantization.support import (
    IMAGE,
    calls,
    conv,
    fidelity,
    float_operators,
    function,
    mlp,
    quantized,
)

OPERATORS = {
    "wide mul and scalars": lambda x: (
        x * x.flatten().reshape(IMAGE),
        x * 0.5,
        1 - x,
        x / 3,
        torch.add(x, x, alpha=2),
    ),
    "own ranges": lambda x: (
        x.sum((2, 3)),
        (x * 0.5).exp(),
        (x - 4).abs(),
        -(x + 6),
        (x.abs() + 1).log(),
        (x.abs() + 1).rsqrt(),
    ),
    "activations": lambda x: (
        F.hardsigmoid(x),
        F.silu(x),
        F.hardswish(x),
        F.gelu(x),
        F.leaky_relu(x),
        x.tanh(),
        F.glu(x, 1),
    ),
    "clamps": lambda x: (F.relu6(x), x.clamp(-0.5, 2), x.clamp(min=1), torch.maximum(x, -x), x.softmax(1)),
    "pieces": lambda x: (
        x.split([1, 3], 1)[1] * 2,
        x.chunk(3, -1)[2].relu(),
        torch.stack(x.unbind(2)[:2], 1).abs(),
    ),
    "pools": lambda x: (
        F.max_pool2d(x, 2),
        F.avg_pool2d(x, 2),
        x.amax(1),
        F.interpolate(x, scale_factor=2.0),
    ),
    "cat of unequal ranges": lambda x: torch.cat([x.sigmoid(), x * 3, x.tanh()], 1),
    "padding beyond a fixed range": lambda x: F.pad(x.sigmoid(), (1, 2), value=3.0),
    "clamping beyond a fixed range": lambda x: x.sigmoid().clamp(min=2),
    "products": lambda x: x.softmax(-1) @ x.transpose(2, 3),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_are_quantized_with_ranges_that_fit(name):
    program, decibels = quantized(function(OPERATORS[name]), observer="minmax")
    assert float_operators(program) == {}
    assert decibels > 27


def test_the_scheme():
    program, _ = quantized(
        lambda: nn.Sequential(conv(), nn.ReLU(), nn.Flatten(), nn.Linear(140, 3), nn.Softmax(1))
    )
    stored = {
        name: program.state_dict[target] for name, target in program.graph_signature.inputs_to_buffers.items()
    }
    call = {operator_name(node): node for node in program.graph.nodes}

    x, weight, bias = call["conv2d"].all_input_nodes
    assert x.args[3:] == (-128, 127, torch.int8)
    assert weight.args[3:] == (0, -127, 127, torch.int8)
    assert not stored[weight.args[2].name].any()
    assert stored[bias.args[0].name].dtype == torch.int32
    assert stored[bias.args[2].name].dtype == stored[weight.args[2].name].dtype == torch.int64
    torch.testing.assert_close(
        stored[bias.args[1].name], stored[weight.args[1].name] * x.args[1], rtol=1e-6, atol=0
    )
    assert list(call["conv2d"].users) == [call["relu"]]
    assert call["linear"].args[1].args[2:] == (0, -127, 127, torch.int8)
    assert call["linear"].args[0].args[1:] == call["flatten"].args[0].args[1:]
    assert next(iter(call["softmax"].users)).args[1:3] == (1 / 256, -128)


def test_both_operands_of_a_product_have_the_zero_point_0():
    program, _ = quantized(function(lambda x: x.softmax(-1) @ (x + 5).transpose(2, 3)))
    (product,) = (node for node in program.graph.nodes if operator_name(node) == "bmm")
    assert [operand.args[2] for operand in product.args] == [0, 0]


def test_no_steps_are_spent_where_the_only_user_saturates():
    program, _ = quantized(function(lambda x: F.hardsigmoid(x * 50)), observer="minmax")
    (gate,) = (node for node in program.graph.nodes if operator_name(node) == "hardsigmoid")
    assert gate.args[0].args[1] == pytest.approx(6 / 255, rel=0.01)


@pytest.mark.parametrize("layer", [conv, lambda: nn.Linear(7, 1)])
def test_a_bias_beside_tiny_weights_survives(layer):
    def build():
        built = layer()
        with torch.no_grad():
            built.weight[0] *= 1e-9
            built.bias[0] = 3
        return built

    assert quantized(build)[1] > 35


def test_movement_between_float_operators_stays_in_float():
    program, _ = quantized(function(lambda x: x.relu().sin().transpose(1, 2).cos()))
    assert float_operators(program) == {"transpose": 1, "cos": 1}


@pytest.mark.parametrize(("low", "high"), [(-6.5, 100), (0, 1), (-3, 0), (-1e-9, 1), (-1e-7, 3e-7), (2, 5)])
def test_parameters_cover_both_ends_and_zero(low, high):
    own = Parameters.covering(low, high)
    assert own.low <= min(low, 0) * (1 - 1e-6) <= max(high, 0) * (1 - 1e-6) <= own.high
    assert own.high - own.low < 1.03 * (max(high, 0) - min(low, 0))


def test_the_tail_of_a_large_tensor_is_clipped_unless_the_user_says_no():
    torch.manual_seed(0)
    model, samples = nn.Conv2d(1, 1, 1).eval(), [(torch.randn(1, 1, 256, 256),) for _ in range(160)]
    ends = {}
    for observer in ("histogram", "minmax"):
        program = neutrond.quantize(
            model, samples[0], samples, quantizer=neutrond.Quantizer(observer=observer)
        )
        ends[observer] = Parameters(*calls(program, "conv2d")[0].args[0].args[1:3]).high
    assert 3.5 < ends["histogram"] < max(x.max() for (x,) in samples) <= ends["minmax"]


def test_a_range_has_room_for_what_few_samples_did_not_show():
    model, samples = seeded(mlp, (1, 8), count=216)
    program = neutrond.quantize(model, samples[0], samples[:16])
    assert fidelity(model, program.module(), samples[16:]) > 30


RULES = {
    "hardswish": lambda c, x: F.hardswish(c(x)),
    "hardsigmoid": lambda c, x: F.hardsigmoid(c(x).abs()),
    "softmax of 7": lambda c, x: c(x).softmax(-1),
    "softmax of 2100": lambda c, x: c(x).flatten().repeat(15).softmax(0),
    "rsqrt": lambda c, x: (c(x).abs() + 1).rsqrt(),
    "pool": lambda c, x: c(x).mean((2, 3)) + c(x).sum((2, 3)),
    "dilated pool": lambda c, x: F.max_pool2d(c(x), 2, dilation=2),
    "uneven pool": lambda c, x: F.adaptive_avg_pool2d(c(x), 2),
    "resize by 3": lambda c, x: F.interpolate(c(x), scale_factor=3.0),
    "channel factors": lambda c, x: c(x * torch.tensor([1, 2, 3, 4.0])[:, None, None]),
}


@pytest.mark.parametrize("target", [{"rules": "3.1.3"}, {"no_rewrites": True}], ids=str)
def test_it_rounds_just_what_the_daemon_then_takes(target, server):
    program, decibels = quantized(
        function(lambda c, x: [body(c, x) for body in RULES.values()], conv), **target
    )
    left = [
        node.op.removeprefix("aten::").strip("_") for node in neutrond.analyze(program, **target).cpu_nodes
    ]
    rounded = {
        operator_name(node)
        for node in program.graph.nodes
        if operator_name(node) and all("quantize" in str(user.target) for user in node.users)
    }
    expected = ["softmax", "repeat", "max_pool2d_with_indices", "adaptive_avg_pool2d", "upsample_nearest2d"]
    assert sorted(left) == (sorted(expected) if "no_rewrites" in target else [])
    assert rounded.isdisjoint(["max_pool2d", "adaptive_avg_pool2d", "upsample_nearest2d"]) == bool(left)
    assert decibels > 15


def test_unknown_rules():
    with pytest.raises(neutrond.OptionError, match=r"from .3\.1\.3. on"):
        neutrond.Quantizer(rules="2.0")
