"""Takes a camera's uint8 or a microphone's int16 to the NPU with no float tensor on the way.

While the quantizer works, such an input is cast to float at once, and the model's scaling is arithmetic like
any other. At the end, integer operators take the place of that cast and its quantize node.
"""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg
from torch.utils import _pytree as pytree

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of
from neutrond._quantization.folding import as_affine
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, affine, is_affine, tied_layers
from neutrond._quantization.operators import Kind, kind_of
from neutrond._quantization.ports import BYTES_AS_INT8, integer_entrances, is_narrow_integer
from neutrond._quantization.ranges import Parameters
from neutrond._quantization.reordering import as_reordering, remove_reorderings

aten = torch.ops.aten

_CASTS = ("_to_copy", "to", "type_as")
_ARITHMETIC = ("add", "div", "mul", "rsub", "sub", "true_divide")
# These only move values, though they have no quantized form until they are rewritten.
_REWRITTEN_MOVES = ("alias", "chunk", "detach", "split", "split_with_sizes", "stack", "unbind", "view")
_INT16 = torch.iinfo(torch.int16)
# Float32 holds every whole number up to this.
_LARGEST_EXACT = 1 << 24


def cast_at_once(edit: Editor) -> None:
    """Moves each cast to float, written or implied, up to the input. Before the rewrites."""
    twins: dict[Node, Node] = {}  # For an integer tensor, a float one with its values.
    reach: dict[Node, tuple[float, float]] = {}
    for source in filter(is_narrow_integer, edit.graph.find_nodes(op="placeholder")):
        limits = torch.iinfo(source.meta["val"].dtype)
        reach[source] = limits.min, limits.max
        if readers := [user for user in source.users if user.op != "output"]:
            with edit.after(source):
                twins[source] = edit(aten.to.dtype, source, torch.float32)
            twins[source].meta = readers[0].meta | {"val": twins[source].meta["val"]}
    for node in list(edit.graph.nodes) if twins else ():
        sources = [source for source in node.all_input_nodes if source in twins]
        if not sources or node in twins.values():
            continue
        name = operator_name(node)
        if is_float(node) and name in _CASTS and node.args[0] in twins:
            edit.replace(node, twins[node.all_input_nodes[0]])
        elif is_float(node) and name in _ARITHMETIC:
            for source in sources:
                node.replace_input_with(source, twins[source])
            if name == "true_divide":
                node.target = aten.div.Tensor
        elif bounds := _exact_bounds(edit, node, reach):
            reach[node] = bounds
            with edit.before(node):
                arguments: Any = map_arg(node.args, lambda source: twins.get(source, source))
                twins[node] = arguments[0] if name in _CASTS else edit(node.target, *arguments)


def _exact_bounds(
    edit: Editor, node: Node, reach: dict[Node, tuple[float, float]]
) -> tuple[float, float] | None:
    """Those of an integer result that float would give too, since nothing can wrap around."""
    name, sources = operator_name(node), node.all_input_nodes
    example = next(iter(pytree.tree_leaves(node.meta.get("val"))), None)
    if not isinstance(example, Tensor) or example.is_floating_point() or example.dtype == torch.bool:
        return None
    if as_reordering(edit, node):
        return reach.get(sources[0])
    has_options = node.kwargs.keys() - {"memory_format"} and name not in _CASTS
    if has_options or not all(source in reach for source in sources):
        return None
    ends = [end for source in sources for end in reach[source]]
    if name in ("add", "mul", "rsub", "sub") and len(node.args) == 2 and isinstance(node.args[1], int):
        ends = [int(getattr(torch, name)(torch.tensor(end), node.args[1])) for end in ends]
    elif name in ("constant_pad_nd", "pad"):
        ends.append(named_arguments(node)["value"] or 0)
        if ends[-1] % 1:
            return None
    elif name not in _CASTS and not _picks_values(node):
        return None
    limits = torch.iinfo(example.dtype)
    fits = max(limits.min, -_LARGEST_EXACT) <= min(ends) and max(ends) <= min(limits.max, _LARGEST_EXACT)
    return (min(ends), max(ends)) if fits and node.target is not aten.view.dtype else None


def _picks_values(node: Node) -> bool:
    name = operator_name(node)
    is_rewritten = name in _REWRITTEN_MOVES or node.target is operator.getitem
    return is_rewritten or kind_of(node) is Kind.MOVEMENT or "upsample_nearest" in name


def fold_scaling(job: Job) -> None:
    """Puts the scaling that follows each cast into the first layer, or else into one step before it.

    Every step that is left would round the input again.
    """
    remove_reorderings(job)
    for cast in integer_entrances(job.edit):
        steps, end = _scaling_after(job, cast)
        if steps:
            _fold(job, steps, end)
    job.edit.finish()


def _scaling_after(job: Job, cast: Node) -> tuple[list[Node], Node]:
    """The steps in a row, and the last tensor. Only one factor for all may pass through data movement."""
    steps: list[Node] = []
    axes: set[int | None] = set()
    tensor = cast
    while len(tensor.users) == 1 and not job.stays_in_float(reader := next(iter(tensor.users))):
        found = as_affine(job.edit, reader)
        is_moved = kind_of(reader) is Kind.MOVEMENT and "pad" not in operator_name(reader)
        if found and len(axes | {found[1]} - {None}) <= 1:
            steps.append(reader)
            axes |= {found[1]} - {None}
        elif axes or not is_moved or len(reader.all_input_nodes) > 1:
            break
        tensor = reader
    return steps, tensor


def _fold(job: Job, steps: list[Node], end: Node) -> None:
    edit = job.edit
    axis, factors, offsets = None, torch.ones(1).double(), torch.zeros(1).double()
    for step in steps:
        found = as_affine(edit, step)
        assert found is not None
        axis = axis if found[1] is None else found[1]
        factors, offsets = factors * found[2], offsets * found[2] + found[3]

    readers = list(end.users)
    layer = Layer.of(edit, readers[0]) if len(readers) == 1 else None
    if layer and axis in (None, layer.axis):
        axis = layer.axis
        is_free = layer.node not in tied_layers(edit) and not job.stays_in_float(layer.node)
        # Padding is 0 in the model's units, and would be the offset in the input's.
        is_padded = not is_affine(layer.node) and (layer.pads or layer.is_transposed)
        if is_free and not (is_padded and offsets.any()):
            channels = shape_of(end)[axis]
            shifts = layer.weights().double().sum(3) * offsets.expand(channels).reshape(layer.groups, 1, -1)
            layer.shift(shifts.sum(2).flatten())
            layer.rescale(inputs=factors.expand(channels).float())
            return _remove(edit, steps)
    if axis is not None and len(steps) > 1:
        with edit.after(end):
            joined = affine(edit, end, axis, factors, offsets)
        for reader in readers:
            reader.replace_input_with(end, joined)
        _remove(edit, steps)


def _remove(edit: Editor, steps: list[Node]) -> None:
    for step in steps:
        edit.replace(step, next(source for source in step.all_input_nodes if not edit.is_constant(source)))


def take_bytes_as_they_are(edit: Editor) -> None:
    """For a graph in which torchao has put a quantize node after the cast of a uint8 input."""
    for cast, source in integer_entrances(edit).items():
        for user in list(cast.users) if source.meta["val"].dtype == torch.uint8 else ():
            is_quantize = user.target is torch.ops.quantized_decomposed.quantize_per_tensor.default
            if is_quantize and user.args[1:3] == BYTES_AS_INT8:
                with edit.before(user, like=cast):
                    stored = as_int8(edit, source, Parameters(*BYTES_AS_INT8))
                edit.replace(user, stored)
    edit.finish()


def as_int8(edit: Editor, source: Node, own: Parameters) -> Node:
    """Adds the integer operators that quantize an input. For int16, `own` has a whole number as its scale."""
    if source.meta["val"].dtype == torch.uint8:
        # Flipping the top bit takes 128 off, as a signed byte reads it.
        return edit(aten.to.dtype, edit(aten.bitwise_xor.Scalar, source, 128), torch.int8)
    step = int(own.scale)
    result = edit(aten.clamp.default, source, max(int(own.low), _INT16.min), min(int(own.high), _INT16.max))
    if offset := own.zero_point * step + step // 2:
        result = edit(aten.add.Scalar, result, offset)
    if step > 1:
        result = edit(aten.floor_divide.default, result, step)
    return edit(aten.to.dtype, result, torch.int8)
