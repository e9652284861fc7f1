"""The short run of random graphs. random_graphs.py is the long one."""

import pytest

from tests.numerics.generator import generate
from tests.numerics.graph import Graph
from tests.numerics.layers import conv
from tests.numerics.quantized import call, dq, move, q, sample
from tests.numerics.random_graphs import try_seed
from tests.numerics.shrink import shrink

BATCH = 50


@pytest.mark.parametrize("first", range(0, 300, BATCH))
def test_compiled_programs_match_pytorch(workbench, first):
    trials = []
    for seed in range(first, first + BATCH):
        trials.append(try_seed(workbench, seed))
        if trials[-1].fault:
            pytest.fail(trials[-1].fault, pytrace=False)
    on_npu, on_cpu = (sum(t.placements[f"PLACEMENT_{place}"] for t in trials) for place in ("NPU", "CPU"))
    assert on_npu > on_cpu > 0


def test_litert_does_not_overwrite_a_sum_that_is_read_again(workbench):
    total = q(call("add.Tensor", q(call("abs", sample(4, 6))), sample(4, 6)))
    product = q(call("mul.Tensor", move("view_copy", total, [24]), sample(24)))
    difference = q(call("sub.Tensor", move("view_copy", q(call("abs", product)), [4, 6]), total))
    workbench.check(q(call("abs", difference))).assert_one_partition()


def test_a_seed_always_gives_the_same_case():
    first, second = generate(7), generate(7)
    assert (first[0].text(), first[1]) == (second[0].text(), second[1])


def test_shrinking_keeps_only_what_fails():
    x = q(conv(sample(1, 2, 5, 4), 3))
    y = q(call("add.Tensor", q(conv(q(call("sin", x)), 3)), x))

    def fails(graph, flags):
        return "--b" in flags and any(node.name == "sin" for node in graph.nodes)

    graph, flags = shrink((Graph([dq(x), dq(y)]), ["--a", "--b"]), fails)
    assert [node.name for node in graph.nodes if "quantize" not in node.name] == ["sin"]
    assert flags == ["--b"]
