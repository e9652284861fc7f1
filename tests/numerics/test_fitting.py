"""A program that is fitted to a budget for RAM computes the very same bytes."""

import pytest

import neutrond
from tests.numerics import blocks, layers
from tests.numerics.blocks import relu
from tests.numerics.graph import Grid
from tests.numerics.layers import conv, linear
from tests.numerics.quantized import call, move, q, sample
from tests.numerics.random_budgets import outputs_of, try_seed
from tests.numerics.workbench import graph_of, write_pte


def image():
    return sample(1, 4, 48, 12)


def widened(middle):
    return q(conv(middle(relu(conv(image(), 32))), 2))


def resized(name, size, *arguments):
    return widened(lambda x: move(f"upsample_{name}2d.vec", x, size, *arguments, None))


def coarsened(x):
    return q(x, Grid(4 * x.grid.scale, 100))


def stack(x, block, count):
    for _ in range(count):
        x = block(x)
    return x


def large_softmax(x):
    weights = call("_softmax", q(linear(x, 368)), 2, False)
    return q(linear(q(weights, Grid(1 / 256, -128)), 4))


MODELS = {
    "residual": lambda: blocks.bottleneck(blocks.bottleneck(image(), 48), 48, kernel=5),
    "stride": lambda: blocks.bottleneck(blocks.bottleneck(image(), 48, stride=2), 64, kernel=2, stride=3),
    "dilation": lambda: blocks.bottleneck(image(), 48, dilation=3),
    "deep and wide": lambda: widened(
        lambda x: stack(x, lambda y: relu(conv(y, 32, [1, 3], 1, [0, 1], groups=32)), 17)
    ),
    "concatenation and pool": lambda: blocks.fire(image(), 24),
    "concatenation of rows": lambda: widened(lambda x: blocks.joined([x, relu(conv(x, 32))], 2)),
    "skip connection": lambda: blocks.hourglass(image(), 16),
    "nearest": lambda: resized("nearest", [192, 12]),
    "bilinear": lambda: resized("bilinear", [192, 24], False),
    "bilinear with corners": lambda: resized("bilinear", [95, 23], True),
    "transposed": lambda: widened(lambda x: relu(conv(x, 32, 3, 2, 1, transposed=True))),
    "reflection": lambda: widened(
        lambda x: relu(conv(q(layers.reflect_pad(x, [2, 2, 3, 3]), x.grid), 32, 3))
    ),
    "wide padding": lambda: widened(lambda x: move("constant_pad_nd", x, [0, 0, 20, 9], 0.5)),
    "pixel shuffle": lambda: widened(lambda x: q(layers.pixel_shuffle(x, 2), x.grid)),
    "squeeze-excite": lambda: blocks.bottleneck(image(), 96, gated=True),
    # LiteRT rounds ties otherwise in the channels that do not fill a vector.
    "channels of a mean": lambda: move("mean.dim", q(conv(sample(1, 2, 2, 2), 1003)), [2, 3], True),
    "channels of a rescale": lambda: move("amax", coarsened(q(conv(sample(1, 2, 2, 2), 1003))), [2, 3], True),
    "sequence": lambda: blocks.causal(blocks.causal(sample(1, 4, 600), 32, 1), 32, 8),
    "attention": lambda: blocks.attention(sample(96, 8), heads=3),
    "a softmax that is cut to the NPU's limits": lambda: large_softmax(sample(4, 368, 4)),
    "perceptron": lambda: q(linear(relu(linear(sample(64, 8), 256)), 8)),
}


@pytest.fixture(scope="module")
def client(session_daemon):
    return neutrond.Client(session_daemon.address)


@pytest.mark.parametrize("name", MODELS)
def test_a_third_of_the_scratch_gives_the_same_bytes(client, tmp_path, name):
    graph = graph_of(MODELS[name]())
    model = write_pte(graph.text(), tmp_path / "model.pte")
    plain = neutrond.compile(model, server=client, toolchain="reference")
    budget = plain.report.message.memory.temp_pool.bytes // 3
    fitted = neutrond.compile(model, server=client, toolchain="reference", max_temp_pool=budget)
    assert fitted.report.message.memory.temp_pool.bytes <= budget
    assert (fitted.report.summary.partitions, fitted.report.summary.cpu_nodes) == (1, 0)
    assert outputs_of(fitted.pte, graph) == outputs_of(plain.pte, graph)


def test_weights_are_stored_once(client, tmp_path):
    graph = graph_of(q(conv(relu(conv(sample(1, 64, 64, 8), 512, 3, 1, 1)), 8)))
    model = write_pte(graph.text(), tmp_path / "model.pte")
    plain = neutrond.compile(model, server=client, toolchain="reference")
    fitted = neutrond.compile(model, server=client, toolchain="reference", max_temp_pool=50_000)
    assert fitted.report.message.fitting.stretches[0].bands >= 8
    assert len(fitted.pte) < 1.05 * len(plain.pte)


def test_branches_run_one_after_the_other(workbench):
    x = sample(1, 2, 8, 8)
    wide = [relu(conv(x, 64)) for _ in range(3)]
    first, second, third = (q(conv(branch, 2)) for branch in wide)
    memory = workbench.check(blocks.add(blocks.add(first, second), third)).report["memory"]
    assert int(memory["tempPool"]["bytes"]) < 1.2 * 64 * 8 * 8


def test_so_do_branches_on_the_cpu(workbench):
    x = sample(1, 64)
    wide = [call("sin", call("repeat", x, [64 + i, 1])) for i in range(3)]
    memory = workbench.check([call("amax", branch, [0]) for branch in wide]).report["memory"]
    assert int(memory["methodPool"]["bytes"]) < 2.2 * 4 * 64 * 64


@pytest.mark.parametrize("first", [0, 40, 80])
def test_random_graphs_under_random_budgets(client, tmp_path, first):
    outcomes = [try_seed(client, tmp_path, seed) for seed in range(first, first + 40)]
    assert outcomes.count("fitted") >= 10
