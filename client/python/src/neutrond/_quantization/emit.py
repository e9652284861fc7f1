"""Writes the plan into the graph, as quantize and dequantize nodes and int8 constants."""

from collections.abc import Hashable

import torch
import torch.ao.quantization.fx._decomposed  # Defines the quantize operators.
from torch import Tensor
from torch.fx import Node
from torch.utils import _pytree as pytree

from neutrond._quantization.choose import Plan
from neutrond._quantization.editing import Editor, shape_of
from neutrond._quantization.integers import as_int8
from neutrond._quantization.layers import Layer, is_affine, layers_of
from neutrond._quantization.operators import PICKING
from neutrond._quantization.ranges import Parameters, constant_parameters
from neutrond._quantization.rounding import Rounded, RoundedLayer
from neutrond._quantization.weights import SMALLEST_SCALE

ops = torch.ops.quantized_decomposed

_INT32 = (-(2**31) + 1, 2**31 - 1, torch.int32)


def emit(edit: Editor, plan: Plan, rounded: Rounded) -> dict[Node, list[Node]]:
    """Returns the nodes that have taken the place of others."""
    return _Emitter(edit, plan, rounded).run()


class _Emitter:
    def __init__(self, edit: Editor, plan: Plan, rounded: Rounded) -> None:
        self._edit, self._plan, self._rounded = edit, plan, rounded
        self._made: dict[Hashable, Node] = {}
        self._successors: dict[Node, list[Node]] = {}

    def run(self) -> dict[Node, list[Node]]:
        edit, plan, scheme = self._edit, self._plan, self._plan.scheme
        layers = layers_of(edit)
        # Decided before the graph changes under the scheme.
        fused = set(filter(scheme.is_fused, scheme.kinds))
        reads = {node: {s: plan.read_as(s, node) for s in scheme.operands(node)} for node in scheme.kinds}
        written = scheme.kinds.keys() | scheme.given
        current: dict[Node, Node] = {}
        for node in list(edit.graph.nodes):
            result = node
            if node in scheme.kinds:
                with edit.before(node):
                    for source, wanted in reads[node].items():
                        if source in scheme.entrances:
                            node.replace_input_with(source, self._entered(source, wanted))
                        elif source not in written or (
                            source not in fused and wanted != plan.written_as(source)
                        ):
                            given = current.get(source, source)
                            node.replace_input_with(given, self._rounded_to(given, wanted))
                    if node in layers:
                        result = self._layer(layers[node], reads[node])
                    elif scheme.kinds[node] in PICKING:
                        # The daemon rounds these to the result's steps.
                        self._fold_constants(node)
                    else:
                        self._round_constants(node)
            elif is_affine(node):
                previous = node.prev
                with edit.before(node):
                    result = layers[node].as_arithmetic()
                self._successors[node] = [
                    n for n in edit.added_since(previous, node) if not edit.is_constant(n)
                ]
            elif not edit.is_constant(node):
                self._fold_constants(node)
            readers = list(node.users)
            if node in written and node not in fused:
                with edit.after(node):
                    result = self._rounded_to(result, plan.written_as(node))
            current[node] = result
            for reader in readers if result is not node else ():
                reader.replace_input_with(node, result)
        for buffer, update in scheme.buffers.items():
            self._store_in_int8(buffer, current[buffer], update)
        self._return_state()
        _copy_dequantize_nodes(edit)
        edit.finish()
        return self._successors

    def _entered(self, cast: Node, wanted: Parameters) -> Node:
        edit, own = self._edit, self._plan.written_as(cast)
        if (cast, own) not in self._made:
            with edit.after(cast):
                stored = as_int8(edit, self._plan.scheme.entrances[cast], own)
                self._made[cast, own] = edit(ops.dequantize_per_tensor.default, stored, *_arguments(own))
        return self._rounded_to(self._made[cast, own], wanted)

    def _return_state(self) -> None:
        edit, ports = self._edit, self._plan.scheme.ports
        output, inputs = edit.graph.output_node(), edit.graph.find_nodes(op="placeholder")
        results, nesting = pytree.tree_flatten(output.args)
        # By position, since the model may return the same tensor as a plain output too.
        for fed, feeding in ports.feedback.items() if ports else ():
            if inputs[fed] in self._plan.scheme.carried:
                with edit.before(output, like=results[feeding]):
                    results[feeding] = self._rounded_to(results[feeding], self._plan.written_as(inputs[fed]))
        output.args = pytree.tree_unflatten(results, nesting)

    def _store_in_int8(self, buffer: Node, dequantized: Node, update: Node) -> None:
        edit, own = self._edit, self._plan.written_as(buffer)
        with edit.before(update):
            following = self._rounded_to(update.all_input_nodes[-1], own)
        update.replace_all_uses_with(following)
        stored = following.all_input_nodes[0]
        path, _, name = str(buffer.target).rpartition(".")
        setattr(edit.module.get_submodule(path), name, own.quantize(edit.evaluate(buffer)))
        quantized = dequantized.all_input_nodes[0]
        buffer.meta["val"] = update.meta["val"] = quantized.meta["val"]
        update.args = (buffer, stored)
        edit.replace(quantized, buffer)

    def _rounded_to(self, tensor: Node, own: Parameters) -> Node:
        if tensor.target is ops.dequantize_per_tensor.default and tensor.args[1:] == _arguments(own):
            return tensor
        if (tensor, own) not in self._made:
            stored = self._edit(ops.quantize_per_tensor.default, tensor, *_arguments(own))
            self._made[tensor, own] = self._edit(ops.dequantize_per_tensor.default, stored, *_arguments(own))
        return self._made[tensor, own]

    def _fold_constants(self, node: Node) -> None:
        """Or the CPU would compute them on every run."""
        edit = self._edit
        for source in filter(edit.is_constant, node.all_input_nodes):
            values = edit.evaluate(source) if source.op == "call_function" else None
            # A broadcast would take far more room written out.
            if isinstance(values, Tensor) and 0 not in values.stride():
                if (key := edit.identity(source)) not in self._made:
                    with edit.before(node):
                        self._made[key] = edit.constant(values)
                node.replace_input_with(source, self._made[key])

    def _round_constants(self, node: Node) -> None:
        edit = self._edit
        for source in filter(edit.is_constant, node.all_input_nodes):
            values = edit.evaluate(source)
            own = constant_parameters(values, node)
            key = (edit.identity(source), own)
            if key not in self._made:
                self._made[key] = edit.constant(own.quantize(values))
            node.replace_input_with(
                source, edit(ops.dequantize_per_tensor.default, self._made[key], *_arguments(own))
            )

    def _layer(self, layer: Layer, reads: dict[Node, Parameters]) -> Node:
        edit, own = self._edit, self._rounded.layers[layer.node]
        per_channel = layer.node in self._plan.per_channel
        is_converted = is_affine(layer.node) or (layer.is_linear and per_channel)
        shape = [layer.channels, -1, 1, 1] if is_converted else shape_of(layer.weight)
        weight = self._weights(layer, own, shape, per_channel)
        (source,) = reads.values()
        bias_scales = (own.scales.double() * source.scale).float()
        if bias_scales.min() >= SMALLEST_SCALE:
            if id(own) not in self._made:
                stored = edit.constant(own.biases)
                self._made[id(own)] = self._dequantized(
                    stored, bias_scales, 0 if per_channel else None, _INT32
                )
            bias = self._made[id(own)]
        else:
            # Too fine for a dequantize node. The daemon rounds it to the same integers.
            bias = edit.constant((own.biases * own.scales.double() * source.scale).float())
        if not is_converted:
            layer.set_terms(weight, bias)
            return layer.node
        result = layer.as_convolution(weight, bias)
        self._successors[layer.node] = list(bias.users)[-1:]
        return result

    def _weights(self, layer: Layer, own: RoundedLayer, shape: list[int], per_channel: bool) -> Node:
        key = (self._edit.identity(layer.weight), per_channel, *shape)
        if key not in self._made:
            stored = self._edit.constant(own.weights.reshape(shape))
            axis = int(layer.is_transposed) if per_channel else None
            self._made[key] = self._dequantized(stored, own.scales, axis, (-127, 127, torch.int8))
        return self._made[key]

    def _dequantized(
        self, stored: Node, scales: Tensor, axis: int | None, kind: tuple[int, int, torch.dtype]
    ) -> Node:
        edit = self._edit
        if axis is None:
            return edit(ops.dequantize_per_tensor.default, stored, float(scales[0]), 0, *kind)
        # ExecuTorch's per-channel kernel reads zero points as int64, whatever their type.
        zero_points = edit.constant(torch.zeros_like(scales, dtype=torch.int64))
        return edit(
            ops.dequantize_per_channel.default, stored, edit.constant(scales), zero_points, axis, *kind
        )


def _copy_dequantize_nodes(edit: Editor) -> None:
    """Each reader gets its own, since a partitioner takes a node's dequantize nodes with it."""
    for node in list(edit.graph.nodes):
        if node.target in (ops.dequantize_per_tensor.default, ops.dequantize_per_channel.default):
            for reader in list(node.users)[1:]:
                with edit.graph.inserting_before(reader):
                    reader.replace_input_with(node, edit.graph.node_copy(node))


def _arguments(own: Parameters) -> tuple[float, int, int, int, torch.dtype]:
    return own.scale, own.zero_point, -128, 127, torch.int8
