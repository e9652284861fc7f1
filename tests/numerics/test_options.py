"""Options, layout and clean-up change the program as they promise, and never its numbers."""

import pytest

from tests.numerics.layers import conv, flatten, linear, view, weights
from tests.numerics.quantized import call, constant, dq, float_input, move, q, sample, uniform


def block(channels_last=False):
    x = q(conv(sample(1, 3, 9, 7, channels_last=channels_last), 6, 3, 1, 1))
    return q(call("add.Tensor", x, q(conv(x, 6))))


def transposes(compiled):
    return compiled.method.npu_operators["TRANSPOSE"], compiled.method.runtime_transposes


def test_excludes_exactly_the_operator_named(workbench):
    x = q(linear(sample(3, 11), 7))
    compiled = workbench.check(q(call("add.Tensor", x, x)), "--exclude-operator", "aten::add")
    assert compiled.cpu_work == ["add"]
    assert compiled.method.npu_operators["FULLY_CONNECTED"] == 1


def test_excludes_exactly_the_node_named(workbench):
    x = sample(1, 3, 9, 7)
    for _ in range(12):
        x = q(conv(x, 3))
    compiled = workbench.check(x, "--exclude-node", "convolution_1")
    assert compiled.cpu_work == ["convolution"]
    assert [len(p.model.inputs) for p in compiled.method.partitions] == [1, 1]


@pytest.mark.parametrize(
    ("flags", "types", "kernels"),
    [
        (["--int8-inputs"], ("int8", "float32"), 1),
        (["--int8-outputs"], ("float32", "int8"), 1),
        (["--int8-inputs", "--int8-outputs"], ("int8", "int8"), 0),
    ],
)
def test_int8_ports_drop_the_cpu_kernels(workbench, flags, types, kernels):
    method = workbench.check(block(), *flags).method
    assert (method.inputs[0].dtype, method.outputs[0].dtype) == types
    assert len(method.kernels) == kernels


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], (2, 0)),
        (["--layout-conversion", "cpu"], (0, 2)),
        (["--channels-last-inputs"], (1, 0)),
        (["--channels-last-outputs"], (1, 0)),
        (["--channels-last-inputs", "--channels-last-outputs"], (0, 0)),
        (["--channels-last-inputs", "--int8-inputs", "--layout-conversion", "cpu"], (0, 1)),
    ],
    ids=str,
)
def test_who_transposes(workbench, flags, expected):
    compiled = workbench.check(block(), *flags)
    compiled.assert_one_partition()
    assert transposes(compiled) == expected


def test_a_channels_last_model_needs_no_transposes(workbench):
    assert transposes(workbench.check(block(channels_last=True))) == (0, 0)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("conversion", ["npu", "cpu"])
def test_one_channel_needs_no_transposes(workbench, channels_last, conversion):
    x = q(conv(q(conv(sample(2, 1, 9, 7, channels_last=channels_last), 4, 3)), 1))
    assert transposes(workbench.check(x, "--layout-conversion", conversion)) == (0, 0)


def test_a_value_is_transposed_once_for_all_its_users(workbench):
    x = sample(1, 3, 9, 7)
    branches = [move("mean.dim", q(conv(x, 4, size)), [2, 3], True) for size in (1, 2, 3)]
    assert transposes(workbench.check(branches)) == (1, 0)


def test_flatten_folds_into_the_weights(workbench):
    x = block(channels_last=True)
    compiled = workbench.check(q(linear(q(flatten(x), x.grid), 5)))
    compiled.assert_one_partition()
    assert transposes(compiled) == (0, 0)


def test_weights_shared_by_a_flattened_and_a_plain_input_stay_right(workbench):
    x, matrix = block(), weights([5, 6 * 9 * 7])
    inputs = [q(flatten(x), x.grid), sample(1, 6 * 9 * 7)]
    workbench.check([q(linear(rows, 5, shared=matrix)) for rows in inputs]).assert_one_partition()


def test_weights_shared_across_the_cpu_and_the_npu_stay_right(workbench):
    filters = weights([3, 3, 2, 2], axis=0)
    x = q(conv(q(conv(sample(1, 3, 9, 7), 3, shared=filters)), 3, shared=filters))
    assert workbench.check(x, "--exclude-node", "convolution_0").cpu_work == ["convolution"]


def test_constants_are_folded(workbench):
    offsets = q(call("mul.Scalar", call("permute_copy", constant(uniform([7, 9], -1, 2)), [1, 0]), 0.5))
    workbench.check(q(call("add.Tensor", block(), offsets))).assert_one_partition()


def test_an_idle_quantize_pair_does_not_cut_a_partition(workbench):
    x = block()
    workbench.check(q(conv(q(x, x.grid), 4)), "--no-rewrites").assert_one_partition()


def test_the_cpu_moves_int8_where_the_grids_agree(workbench):
    x = move("permute_copy", block(), [0, 1, 3, 2])
    compiled = workbench.check(q(conv(x, 4)), "--exclude-operator", "permute_copy")
    [permute] = [call for call in compiled.method.kernels if call.op == "aten::permute_copy"]
    assert permute.arguments[0].dtype == "int8"
    assert len(compiled.method.kernels) == 3


def test_a_cpu_operator_on_one_branch_makes_no_cycle(workbench):
    x = block()
    compiled = workbench.check(q(call("add.Tensor", q(conv(x, 6)), q(call("sin", x)))))
    assert (compiled.cpu_work, len(compiled.method.partitions)) == (["sin"], 2)


@pytest.mark.parametrize(
    "build",
    [
        lambda: call("sin", float_input(3, 5)),
        lambda: q(view(x := sample(2, 3, 4), [6, 4]), x.grid),
        lambda: move("relu", sample(3, 5, low=0)),
        lambda: move("permute_copy", sample(1, 5, 1), [2, 1, 0]),
    ],
    ids=["float", "reshape", "idle relu", "idle permute"],
)
def test_nothing_to_delegate_gives_a_cpu_program_and_a_warning(workbench, build):
    compiled = workbench.check(build())
    assert not compiled.method.partitions
    assert compiled.report["warnings"]


def test_outputs_may_repeat_and_be_inputs(workbench):
    x = float_input(1, 3, 9, 7)
    y = dq(q(conv(q(x), 4)))
    assert len(workbench.check([y, x, y]).method.partitions) == 1


def test_a_partition_has_at_most_255_ports(workbench):
    x = sample(1, 4)
    compiled = workbench.check([q(linear(x, 2)) for _ in range(300)])
    assert compiled.cpu_work == []
    assert len(compiled.method.partitions) == 2
