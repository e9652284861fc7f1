"""How far a quantize node's codes may lie from the real numbers, given its inputs' codes.

Figures are in steps of the output, and include rounding, so 0.5 is perfect.
"""

from tests.numerics.graph import SIGNED_UNIT, UNIT, Grid, Value

EXACT = 0.51
# LiteRT rescales an accumulator with two roundings.
ONE_KERNEL = 1.01
# These kernels work with 16-bit or table approximations.
APPROXIMATE = 1.51
# The compiler may spend about two steps on an intermediate that the quantizer gave no grid.
DERIVED_RANGE = 3.0

# Operators that only pick among their inputs and constants.
_SELECTING = set(
    """_clone_dim_order amax amin cat clamp clone constant_pad_nd expand_copy hardtanh index
    max_pool2d_with_indices maximum minimum permute_copy relu select_copy slice_copy split_copy
    split_with_sizes_copy squeeze_copy unsqueeze_copy upsample_nearest2d view_copy""".split()  # noqa: SIM905
)
_APPROXIMATING = {"_softmax", "hardswish", "mean", "rsqrt", "upsample_bilinear2d"}
_KEEPING_THE_GRID = {"_adaptive_avg_pool2d", "avg_pool2d", "mean", "upsample_bilinear2d"}
_FIXED_GRIDS = {"_softmax": UNIT, "sigmoid": UNIT, "tanh": SIGNED_UNIT}


def allowed(real: Value, grid: Grid) -> float:
    """Judges by the operators between `real` and the dequantize nodes before it."""
    arithmetic: list[str] = []
    same_grid = True
    pending, seen = [real], set()
    while pending:
        node = pending.pop().node
        if not node or node in seen:
            continue
        seen.add(node)
        if node.name.startswith("dequantize"):
            same_grid &= node.inputs[0].grid == grid
            continue
        pending += [value for value in node.inputs if value.data.is_floating_point()]
        if node.name not in _SELECTING and node.name != "_to_dim_order_copy":
            arithmetic.append(node.name)
    # Where LiteRT dictates an operator's output grid, any other one takes a second operator.
    rounds_twice = any(
        not same_grid if name in _KEEPING_THE_GRID else _FIXED_GRIDS.get(name, grid) != grid
        for name in arithmetic
    )
    if len(arithmetic) > 1 or rounds_twice:
        return DERIVED_RANGE
    if _APPROXIMATING.intersection(arithmetic):
        return APPROXIMATE
    return EXACT if same_grid and not arithmetic else ONE_KERNEL
