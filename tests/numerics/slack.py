"""How far a quantize node's codes may lie from the real numbers, given its inputs' codes.

Figures are in steps of the output, and include rounding, so 0.5 is perfect.
"""

from tests.numerics.graph import SIGNED_UNIT, UNIT, Grid, Node, Value

EXACT = 0.51
# LiteRT rescales an accumulator with two roundings.
ONE_KERNEL = 1.01
# These kernels work with 16-bit or table approximations.
APPROXIMATE = 1.51
# The compiler may spend about two steps on an intermediate that the quantizer gave no grid.
DERIVED_RANGE = 3.0

# Operators that only pick among their inputs and constants.
_SELECTING = set(
    """_clone_dim_order adaptive_max_pool2d amax amin cat clamp clone constant_pad_nd expand_copy hardtanh
    index index_select max max_pool2d_with_indices maximum min minimum permute_copy relu repeat select_copy
    slice_copy split_copy split_with_sizes_copy squeeze_copy unsqueeze_copy upsample_nearest2d
    view_copy""".split()  # noqa: SIM905
)
_APPROXIMATING = {"_softmax", "hardswish", "mean", "rsqrt", "upsample_bilinear2d"}
# These are fitted with segments, or have tensors of their own inside.
_COMPOSITE = {"_log_softmax", "elu", "erf", "expm1", "gelu", "log1p", "pow", "reciprocal", "sqrt"}
_KEEPING_THE_GRID = {"_adaptive_avg_pool2d", "avg_pool2d", "mean", "upsample_bilinear2d"}
_FIXED_GRIDS = {"_softmax": UNIT, "sigmoid": UNIT, "tanh": SIGNED_UNIT}
# These mix in numbers that are off their input's grid.
_MIXING = {"cat", "clamp", "constant_pad_nd", "hardtanh", "maximum", "minimum"}


def _stretch(values: list[Value]) -> set[Node]:
    """The nodes that give these floats, back to and including the dequantize nodes."""
    nodes: set[Node] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value.node and value.node not in nodes and value.data.is_floating_point():
            nodes.add(value.node)
            pending += value.node.inputs
    return nodes


def _computes(node: Node) -> bool:
    return node.name not in _SELECTING and not node.name.startswith(("dequantize", "_to_dim_order"))


def _is_composite(node: Node) -> bool:
    if node.name not in ("_adaptive_avg_pool2d", "upsample_bilinear2d"):
        return node.name in _COMPOSITE or (node.name == "div" and len(_stretch(node.inputs[1:])) > 1)
    sides = list(zip(node.inputs[0].shape[-2:], node.outputs[0].shape[-2:], strict=True))
    if node.name == "_adaptive_avg_pool2d":
        return any(old % new for old, new in sides)
    _, _, corners, factors = node.arguments
    is_fractional = not corners and any(factor % 1 for factor in factors or [])
    return is_fractional or any(
        old == corners or new - corners not in [k * (old - corners) for k in (1, 2, 4, 8)]
        for old, new in sides
    )


def allowed(real: Value, grid: Grid) -> float:
    nodes = _stretch([real])
    same_grid = all(node.inputs[0].grid == grid for node in nodes if node.name.startswith("dequantize"))
    match [node for node in nodes if _computes(node)]:
        case []:
            return EXACT if same_grid else ONE_KERNEL
        case [node] if _is_composite(node):
            return DERIVED_RANGE
        case [node] if not any(before.name in _MIXING for before in _stretch(node.inputs)):
            # Where LiteRT dictates an operator's output grid, any other one takes a second operator.
            if same_grid if node.name in _KEEPING_THE_GRID else _FIXED_GRIDS.get(node.name, grid) == grid:
                return APPROXIMATE if node.name in _APPROXIMATING else ONE_KERNEL
    return DERIVED_RANGE
