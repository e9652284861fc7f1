"""The oracle accepts rounding at any depth, and notices small faults at any depth."""

import pytest
import torch

from tests.harness.runner import Codes
from tests.numerics.layers import conv
from tests.numerics.oracle import WrongNumbers, judge
from tests.numerics.quantized import move, q, sample
from tests.numerics.workbench import graph_of

DEPTH = 12


@pytest.fixture
def deep_graph():
    x = move("constant_pad_nd", sample(1, 8, 6, 5), [1, 1], 0.0)
    for _ in range(DEPTH):
        x = q(conv(x, 8, 3, 1, 1))
    return graph_of(x)


def imitate_npu(graph, damaged_layer=None, damage=None):
    """Rounds each convolution up or down at random, and holds tensors channels-last."""
    data, trace = {value: value.data for value in graph.inputs + graph.constants}, []
    for node in graph.nodes:
        [value], [result] = node.outputs, node.run(data.__getitem__)
        if grid := value.grid:
            if node.inputs[0].node and node.inputs[0].node.name == "convolution":
                steps = data[node.inputs[0]] / grid.scale + grid.zero_point
                result = (steps + torch.rand(value.shape)).floor().clamp(-128, 127).to(torch.int8)
            if len(trace) == damaged_layer:
                result = damage(result.int()).clamp(-128, 127).to(torch.int8)
            trace.append(Codes(result.permute(0, 2, 3, 1).numpy(), grid.scale, grid.zero_point))
        data[value] = result
    return [data[value].numpy() for value in graph.outputs], trace


def test_rounding_does_not_add_up(deep_graph):
    outputs, trace = imitate_npu(deep_graph)
    judge(deep_graph, outputs, trace)
    with pytest.raises(WrongNumbers):
        judge(deep_graph, outputs, [])


@pytest.mark.parametrize("layer", [1, 2, DEPTH // 2, DEPTH + 1])
@pytest.mark.parametrize(
    "damage",
    [lambda codes: codes + 1, lambda codes: (codes * 1.02).round(), lambda codes: codes.flip(3)],
    ids=["one step", "two percent", "mirrored"],
)
def test_a_fault_in_any_layer_is_found(deep_graph, layer, damage):
    with pytest.raises(WrongNumbers):
        judge(deep_graph, *imitate_npu(deep_graph, layer, damage))
