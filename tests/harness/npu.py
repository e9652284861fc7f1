"""What the Neutron NPU takes, restated apart from the compiler's own rules.

LiteRT on a host runs far more than the NPU does, so right numbers do not prove a partition valid.
"""

import math
from collections.abc import Callable

from tests.harness.pte import require
from tests.harness.tflite import INT8, INT32, Model, Operator

MAX_WINDOW = 4096
Rule = Callable[[Operator], bool]


def keeps_quantization(op: Operator) -> bool:
    return all(t.quantization == op.output.quantization for t in op.inputs if t.type == INT8)


def broadcasts_one_side_only(op: Operator) -> bool:
    return any(math.prod(t.shape) == math.prod(op.output.shape) for t in op.inputs)


def has_constant_symmetric_weights(op: Operator) -> bool:
    weights = op.inputs[1]
    return bool(weights.data) and weights.type == INT8 and not any(weights.zero_points)


def has_bias(op: Operator) -> bool:
    return op.inputs[-1].type == INT32 and bool(op.inputs[-1].data)


def has_per_tensor_weights(op: Operator) -> bool:
    return len(op.inputs[1].scales) == 1


def is_not_grouped(op: Operator) -> bool:
    return op.inputs[0].shape[3] == op.inputs[1].shape[3]


def has_small_filter(op: Operator) -> bool:
    _, height, width, channels = op.inputs[1].shape
    return max(height, width) <= MAX_WINDOW and height * width * (channels + -channels % 8) <= 65535


def has_short_transposed_strides(op: Operator) -> bool:
    _, height, width, _ = op.inputs[1].shape
    return bool(op.options.scalar(1, "i") <= min(2, width) and op.options.scalar(2, "i") <= min(2, height))


def _window_options(*slots: int) -> Rule:
    def has_small_window(op: Operator) -> bool:
        return all(op.options.scalar(slot, "i") <= MAX_WINDOW for slot in slots)

    return has_small_window


def _fixed_output(scale: float, zero_point: int) -> Rule:
    def has_fixed_output_quantization(op: Operator) -> bool:
        return op.output.quantization == ((scale,), (zero_point,))

    return has_fixed_output_quantization


def has_small_softmax(op: Operator) -> bool:
    *outer, channels = op.output.shape
    return channels <= 2040 and math.prod(outer) <= 4096 and math.prod(outer) * channels <= 524288


def has_symmetric_inputs(op: Operator) -> bool:
    return all(t.zero_points == (0,) for t in op.inputs)


def has_rank_up_to_6(op: Operator) -> bool:
    return len(op.output.shape) <= 6


def scales_by_1_2_4_or_8(op: Operator) -> bool:
    corner = int(op.name == "RESIZE_BILINEAR" and op.options.scalar(2, "?"))
    sizes = zip(op.inputs[0].shape[1:3], op.output.shape[1:3], strict=True)
    return all(new - corner in {(old - corner) << shift for shift in range(4)} for old, new in sizes)


_CONVOLUTION = [has_constant_symmetric_weights, has_bias, has_small_filter]
_FAMILIES: list[tuple[str, list[Rule]]] = [
    ("ABS EXP HARD_SWISH LEAKY_RELU LOG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RSQRT", []),
    ("ADD MUL PRELU SUB", [broadcasts_one_side_only]),
    ("MAXIMUM MINIMUM", [broadcasts_one_side_only, keeps_quantization]),
    ("CONCATENATION MIRROR_PAD PAD PADV2 RESHAPE SLICE", [keeps_quantization]),
    ("MEAN REDUCE_MAX REDUCE_MIN SUM", [keeps_quantization]),
    ("TRANSPOSE", [keeps_quantization, has_rank_up_to_6]),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", [keeps_quantization, scales_by_1_2_4_or_8]),
    ("AVERAGE_POOL_2D", [keeps_quantization, _window_options(1, 2, 3, 4)]),
    ("MAX_POOL_2D", [keeps_quantization, _window_options(1, 2)]),
    ("CONV_2D", [*_CONVOLUTION, is_not_grouped, _window_options(1, 2, 4, 5)]),
    ("DEPTHWISE_CONV_2D", [*_CONVOLUTION, is_not_grouped, _window_options(1, 2, 5, 6)]),
    ("TRANSPOSE_CONV", [*_CONVOLUTION, has_short_transposed_strides]),
    ("FULLY_CONNECTED", [has_constant_symmetric_weights, has_per_tensor_weights]),
    ("BATCH_MATMUL", [has_symmetric_inputs]),
    ("LOGISTIC", [_fixed_output(1 / 256, -128)]),
    ("TANH", [_fixed_output(1 / 128, 0)]),
    ("SOFTMAX", [_fixed_output(1 / 256, -128), has_small_softmax]),
]
RULES = {name: rules for names, rules in _FAMILIES for name in names.split()}


def _does_work(op: Operator) -> bool:
    source = op.inputs[0]
    match op.name:
        case "RESHAPE":
            return False
        case "CONCATENATION":
            return len(op.inputs) > 1
        case "TRANSPOSE":
            long_axes = [axis for axis in op.inputs[1].integers() if source.shape[axis] > 1]
            return long_axes != sorted(long_axes)
        case "RELU":
            return source.zero_points != (-128,) or not keeps_quantization(op)
    return True


def check(model: Model) -> None:
    """Raises BadProgram if NXP's converter is known to refuse the model."""
    for op in model.operators:
        require(op.name in RULES, f"the NPU has no {op.name}")
        require(op.output.type == INT8, f"{op.name} does not give int8")
        for rule in RULES[op.name]:
            require(rule(op), f"{op.name} on {[t.shape for t in op.inputs]} fails {rule.__name__}")
    # The converter drops idle operators, and fails if none is left.
    require(any(map(_does_work, model.operators)), "a partition computes nothing")
    ports = model.inputs + model.outputs
    require(all(port.type == INT8 for port in ports), "a port is not int8")
    require(len({port.name for port in ports}) == len(ports), "two ports have one name")
