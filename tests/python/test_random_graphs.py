"""The compiler's random graphs, exported for real and run in ExecuTorch's runtime."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # Defines the quantize operators.

import neutrond
from tests.harness.runner import Program
from tests.numerics import oracle
from tests.numerics.generator import generate
from tests.numerics.graph import in_format, substitute
from tests.python.lowering import by_compile, by_partitioner, by_partitioner_and_compile

QUICK_SEEDS, LONG_SEEDS = 12, 200
pytestmark = pytest.mark.filterwarnings("ignore:nothing runs on the NPU")
CODE_TYPES = {1: torch.int8, 3: torch.int32}


class Replay(torch.nn.Module):
    def __init__(self, graph):
        super().__init__()
        self.replayed = graph
        for i, value in enumerate(graph.constants):
            self.register_buffer(f"constant{i}", value.data)

    def forward(self, *inputs):
        graph = self.replayed
        tensors = dict(zip(graph.inputs, inputs, strict=True))
        tensors |= {value: getattr(self, f"constant{i}") for i, value in enumerate(graph.constants)}
        for node in graph.nodes:
            if node.op.startswith("quantized_decomposed::"):
                *arguments, code = [a for a in substitute(node.arguments, tensors.get) if a is not None]
                results = [getattr(torch.ops.quantized_decomposed, node.name)(*arguments, CODE_TYPES[code])]
            elif node.name == "_clone_dim_order":
                results = [in_format(tensors[node.inputs[0]], node.outputs[0].channels_last)]
            else:
                results = node.run(tensors.get)
            tensors.update(zip(node.outputs, results, strict=True))
        return tuple(tensors[value] for value in graph.outputs)


def by_partitioner_or_else_with_compile(program, **options):
    try:
        return by_partitioner(program, **options)
    except neutrond.ModelError as refusal:
        assert "check_kernels=False" in str(refusal)
    return by_partitioner_and_compile(program, **options)


def check(seed):
    graph, flags = generate(seed)
    inputs = tuple(value.data for value in graph.inputs)
    program = torch.export.export(Replay(graph), inputs)
    options = {
        "no_rewrites": "--no-rewrites" in flags,
        "layout_conversion": "cpu" if "--layout-conversion=cpu" in flags else "npu",
    }
    for route in (by_compile, by_partitioner_or_else_with_compile):
        pte, _ = route(program, **options)
        witnesses = []
        outputs = Program(pte).forward.run([tensor.numpy() for tensor in inputs], witnesses)
        oracle.judge(graph, outputs, witnesses)
        oracle.judge(graph, [tensor.numpy() for tensor in neutrond.run(pte, inputs)], witnesses)


@pytest.mark.parametrize("seed", range(QUICK_SEEDS))
def test_both_routes_match_pytorch(seed, server):
    check(seed)


def test_many_more(server, long_run, subtests):
    for seed in range(QUICK_SEEDS, LONG_SEEDS):
        with subtests.test(seed=seed):
            check(seed)
