"""The daemon's import of an EdgeGraph, as a client in any language would meet it."""

import re

import pytest
import torch
from google.protobuf import text_format

import neutrond
from neutrond.v1.graph_pb2 import EdgeGraph
from tests.harness import ROOT


def documented_graph():
    (text,) = re.findall(r"```textproto\n(.*?)```", (ROOT / "docs/edge-graph.md").read_text(), re.DOTALL)
    return text_format.Parse(text, EdgeGraph())


def test_the_documented_example_compiles_and_runs(server):
    result = neutrond.compile(documented_graph(), require_full_npu=True)
    (node,) = result.report.nodes
    assert (node.name, node.source[0].file, node.source[0].line) == ("shift", "model.py", 12)
    (output,) = neutrond.run(result, torch.tensor([10, 20, 30, 40], dtype=torch.int8))
    assert output.tolist() == [11, 22, 33, 44]


def assign(path, value):
    def damage(graph):
        *parents, name = path.split(".")
        for parent in parents:
            graph = graph[int(parent)] if parent.isdigit() else getattr(graph, parent)
        if isinstance(value, list):
            getattr(graph, name)[:] = value
        else:
            setattr(graph, name, value)

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (assign("version", 0), "no version"),
        (assign("version", 2), "Upgrade the server"),
        (assign("buffers", [b"123"]), "takes 4 bytes, but buffer 0 has 3"),
        (assign("buffers", []), "no buffer 0"),
        (assign("methods.0.values.0.scalar_type", 99), "Scalar type 99"),
        (assign("methods.0.values.0.shape", [-4]), "value 0"),
        (assign("methods.0.values.0.shape", [2**40, 2**40]), "value 0"),
        (assign("methods.0.values.0.dim_order", [1]), "value 0"),
        (assign("methods.0.nodes.0.name", "shift"), "name of its own"),
        (assign("methods.0.nodes.0.kernel.op", ""), "neither a kernel nor a delegate"),
        (assign("methods.0.nodes.0.stack", 5), "no stack 5"),
        (assign("methods.0.nodes.0.arguments.0.tensor", 2**32 - 1), "real_x"),
        (assign("methods.0.nodes.0.arguments.0.tensor", 4), "real_x"),
        (assign("methods.0.nodes.0.outputs", [0]), "real_x"),
    ],
)
def test_a_damaged_graph_is_refused(damage, message, server):
    graph = documented_graph()
    damage(graph)
    with pytest.raises(neutrond.ModelError, match=message):
        neutrond.compile(graph)


def test_a_small_message_cannot_claim_much_memory(start_daemon):
    graph = documented_graph()
    graph.methods[0].nodes[0].arguments.extend([EdgeGraph.Argument()] * 50_000)
    with pytest.raises(neutrond.LimitError, match="parts"):
        neutrond.compile(graph, server=start_daemon("--max-nodes", 10).address)
