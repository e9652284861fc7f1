"""Spreads the outlier channels of a transformer's residual stream over all channels, by turning it.

Factors cannot pass a layer norm, but a rotation that keeps the vector of ones does: it changes neither a
token's mean nor its variance. The layers that write the stream turn it, and those that read it turn it back.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg

from neutrond._checks import named_arguments
from neutrond._quantization.calibration import spread
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of
from neutrond._quantization.execution import Runner
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, along, is_affine, tied_layers
from neutrond._quantization.operators import Kind, kind_of

aten = torch.ops.aten

_SAMPLES = 8
# The stream's rounding noise must fall to this share, since turning it also blurs what factors could mend.
_MOST_NOISE = 0.7


@dataclass(eq=False)
class _Stream:
    axes: dict[Node, int] = field(default_factory=dict)  # Its tensors, and the axis of their channels.
    writers: list[Node] = field(default_factory=list)
    # Each layer that reads it, and the norm between the two.
    readers: dict[Node, Node | None] = field(default_factory=dict)
    norms: list[Node] = field(default_factory=list)
    is_closed: bool = True  # Whether nothing else sees it.

    @property
    def width(self) -> int:
        node, axis = next(iter(self.axes.items()))
        return shape_of(node)[axis]


def rotate_streams(job: Job) -> None:
    streams = [
        stream for stream in _Finder(job).streams() if stream.is_closed and stream.norms and stream.width > 2
    ]
    rotations = {stream: _rotation(stream.width) for stream in streams}
    for stream, share in _noise_after(job, rotations).items() if streams else ():
        if share < _MOST_NOISE:
            _rotate(job.edit, stream, rotations[stream])
            job.remedies |= dict.fromkeys(
                stream.writers, "the residual stream turned, to spread its outliers"
            )
    job.edit.finish()


class _Finder:
    def __init__(self, job: Job) -> None:
        self._edit, self._tied = job.edit, tied_layers(job.edit)
        self._stream_of: dict[Node, _Stream] = {}
        self._norm_before: dict[Node, Node] = {}

    def streams(self) -> list[_Stream]:
        for node in self._edit.graph.nodes:
            if not self._edit.is_constant(node):
                self._visit(node)
        return list(dict.fromkeys(self._stream_of.values()))

    def _visit(self, node: Node) -> None:
        sources = [source for source in node.all_input_nodes if source in self._stream_of]
        layer = None if node in self._tied or is_affine(node) else Layer.of(self._edit, node)
        if sources and (axis := self._axis_after(node, sources)) is not None:
            self._join(node, sources, axis)
            return
        for source in sources:
            stream = self._stream_of[source]
            if layer and layer.is_linear and stream.axes[source] == layer.axis:
                stream.readers[node] = self._norm_before.get(source)
            else:
                stream.is_closed = False
        if layer and layer.groups == 1 and not layer.is_transposed:
            self._stream_of[node] = _Stream({node: layer.axis}, [node])
        elif operator_name(node) == "embedding" and is_float(node) and self._edit.is_constant(node.args[0]):
            self._stream_of[node] = _Stream({node: len(shape_of(node)) - 1}, [node])

    def _join(self, node: Node, sources: list[Node], axis: int) -> None:
        stream = self._stream_of[sources[0]]
        for other in dict.fromkeys(self._stream_of[source] for source in sources):
            if other is not stream:
                stream.axes |= other.axes
                stream.readers |= other.readers
                stream.writers += other.writers
                stream.norms += other.norms
                stream.is_closed &= other.is_closed
                self._stream_of |= dict.fromkeys(other.axes, stream)
        stream.axes[node], self._stream_of[node] = axis, stream
        if operator_name(node) == "layer_norm":
            stream.norms.append(node)
            self._norm_before[node] = node
        elif sources[0] in self._norm_before:
            self._norm_before[node] = self._norm_before[sources[0]]

    def _axis_after(self, node: Node, sources: list[Node]) -> int | None:
        """None if the node does not treat all channels alike and apart."""
        name, rank = operator_name(node), len(shape_of(node)) if is_float(node) else 0
        others = [other for other in node.all_input_nodes if other not in sources]
        if not rank or not all(self._edit.is_constant(other) and is_float(other) for other in others):
            return None
        axes = {self._stream_of[source].axes[source] - len(shape_of(source)) for source in sources}
        axis, width = min(axes), self._stream_of[sources[0]].width
        # A norm's gains and offsets move into the layers after it, so only movement and means may be between.
        is_normed = any(source in self._norm_before for source in sources)
        if name == "layer_norm":
            is_over_channels = axes == {-1} and len(named_arguments(node)["normalized_shape"]) == 1
            return (
                rank - 1
                if is_over_channels and sources == node.all_input_nodes[:1] and not is_normed
                else None
            )
        if len(axes) > 1 or (is_normed and len(node.all_input_nodes) > 1):
            return None
        if name in ("add", "sub", "cat"):
            is_wide = all(
                len(shape_of(o)) >= -axis and shape_of(o)[axis] == width
                for o in (node, *node.all_input_nodes)
            )
            return rank + axis if is_wide and len(node.all_input_nodes) > 1 else None
        if name == "mean" and (reduced := named_arguments(node).get("dim")):
            old_rank = len(shape_of(sources[0]))
            later = sum(other % old_rank - old_rank > axis for other in reduced)
            is_apart = all(other % old_rank - old_rank != axis for other in reduced)
            return rank + axis + (0 if rank == old_rank else later) if is_apart else None
        if kind_of(node) is Kind.MOVEMENT and "pad" not in name and node.all_input_nodes == sources[:1]:
            return _moved_axis(node, self._stream_of[sources[0]].axes[sources[0]])
        return None


def _moved_axis(node: Node, axis: int) -> int | None:
    shape = shape_of(node.all_input_nodes[0])
    channels = torch.arange(shape[axis])
    target: Any = node.target
    arguments: Any = map_arg(
        (node.args, node.kwargs), lambda _: along(channels, axis, len(shape)).expand(shape)
    )
    moved = target(*arguments[0], **arguments[1])
    alike = (
        i
        for i, size in enumerate(moved.shape)
        if size == len(channels) and (moved == along(channels, i, moved.dim())).all()
    )
    return next(alike, None)


def _rotation(width: int) -> Tensor:
    """A random one, within the space at right angles to the vector of ones."""

    def basis() -> Tensor:
        columns = torch.cat([torch.ones(width, 1), torch.randn(width, width - 1)], 1).double()
        vectors, triangle = torch.linalg.qr(columns)
        return vectors * triangle.diagonal().sign()  # type: ignore[no-any-return]

    return (basis() @ basis().T).float()


def _noise_after(job: Job, rotations: dict[_Stream, Tensor]) -> dict[_Stream, float]:
    """The mean over a stream's sums of their range squared, as a share of what it is now."""
    runner = Runner(job.edit)
    streams = {n: stream for stream in rotations for n in stream.axes if operator_name(n) in ("add", "sub")}
    spans = {node: torch.zeros(2) for node in streams}
    with torch.no_grad():
        for chunk in runner.chunks(spread(range(len(job.samples)), _SAMPLES)):
            for node, values in runner.trace(job.samples.stacked(chunk)):
                if stream := streams.get(node):
                    rows = values.movedim(1 + stream.axes[node], -1)
                    both = [side.max() - side.min() for side in (rows, rows @ rotations[stream])]
                    spans[node] = spans[node].maximum(torch.stack(both))
    shares: dict[_Stream, list[Tensor]] = {}
    for node, (before, after) in spans.items():
        shares.setdefault(streams[node], []).append((after / before).square())
    return {stream: float(torch.stack(own).mean()) for stream, own in shares.items()}


def _rotate(edit: Editor, stream: _Stream, rotation: Tensor) -> None:
    def turned(constant: Node, axis: int) -> Node:
        """As an expression, so that training still finds the parameter."""
        rows = edit(aten.movedim.int, constant, axis, -1)
        return edit(aten.movedim.int, edit(aten.linear.default, rows, edit.constant(rotation.T)), -1, axis)

    for node, norm in stream.readers.items():
        layer, terms = Layer(edit, node), named_arguments(norm) if norm else {}
        if terms.get("bias") is not None:
            layer.shift(layer.weights()[0, :, :, 0] @ edit.evaluate(terms["bias"]))
        if terms.get("weight") is not None:
            layer.rescale(inputs=edit.evaluate(terms["weight"]))
        with edit.before(node):
            layer.set_terms(turned(layer.weight, 1), layer.bias)
    for node, axis in stream.axes.items():
        with edit.before(node):
            if node in stream.norms:
                # Its gains stay as ones, for the next step's factors.
                gains = edit.constant(torch.ones(stream.width), trainable=True)
                arguments = named_arguments(node) | {"weight": gains, "bias": None}
                node.args, node.kwargs = tuple(arguments.values()), {}
            elif writer := Layer.of(edit, node):
                writer.set_terms(turned(writer.weight, 0), writer.bias and turned(writer.bias, 0))
            else:
                for constant in filter(edit.is_constant, node.all_input_nodes):
                    node.replace_input_with(constant, turned(constant, axis - len(shape_of(node))))
