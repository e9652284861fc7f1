"""Residual streams: the tensors that sums, norms and data movement join, with the layers at their ends."""

from dataclasses import dataclass, field

from torch.fx import Node

from neutrond._quantization.editing import is_float, operator_name, shape_of
from neutrond._quantization.job import Job
from neutrond._quantization.layers import Layer, is_affine, tied_layers
from neutrond._quantization.moves import axis_after, dense_layer

_JOINTS = ("add", "sub", "cat")


@dataclass(eq=False)
class Stream:
    """Any matrix can be put on its rows by the writers, and taken off by the readers."""

    axes: dict[Node, int] = field(default_factory=dict)  # Its tensors, and the axis of their channels.
    # Dense layers, affine maps that can become such, and embeddings.
    writers: list[Node] = field(default_factory=list)
    # Each such layer that reads it, and the norm between the two.
    readers: dict[Node, Node | None] = field(default_factory=dict)
    # Other tensors that flow into it, each with the node that takes it in.
    entrances: list[tuple[Node, Node]] = field(default_factory=list)
    norms: list[Node] = field(default_factory=list)
    is_closed: bool = True  # Whether nothing else sees it.

    @property
    def width(self) -> int:
        node, axis = next(iter(self.axes.items()))
        return shape_of(node)[axis]

    @property
    def sums(self) -> list[Node]:
        return [node for node in self.axes if operator_name(node) in ("add", "sub")]


def find_streams(job: Job, norms: set[Node]) -> list[Stream]:
    """`norms` have no gains. Each multiplies a row by a number, and may centre it."""
    return _Finder(job, norms).streams()


class _Finder:
    def __init__(self, job: Job, norms: set[Node]) -> None:
        self._job, self._edit, self._norms, self._tied = job, job.edit, norms, tied_layers(job.edit)
        self._stream_of: dict[Node, Stream] = {}
        self._norm_before: dict[Node, Node] = {}

    def streams(self) -> list[Stream]:
        for node in self._edit.graph.nodes:
            if not self._edit.is_constant(node):
                self._visit(node)
        found = dict.fromkeys(self._stream_of.values())
        return [stream for stream in found if stream.is_closed and stream.norms and stream.sums]

    def _visit(self, node: Node) -> None:
        sources = [source for source in node.all_input_nodes if source in self._stream_of]
        layer = self._layer(node)
        if sources and not layer and (axis := self._axis_after(node, sources)) is not None:
            self._join(node, sources, axis)
            return
        for source in sources:
            stream = self._stream_of[source]
            if layer and stream.axes[source] == layer.axis:
                stream.readers[node] = self._norm_before.get(source)
            else:
                stream.is_closed = False
        if layer:
            self._stream_of[node] = Stream({node: layer.axis}, [node])
        elif operator_name(node) == "embedding" and is_float(node) and self._edit.is_constant(node.args[0]):
            self._stream_of[node] = Stream({node: len(shape_of(node)) - 1}, [node])

    def _layer(self, node: Node) -> Layer | None:
        if self._job.stays_in_float(node):
            return None
        if is_affine(node):
            layer = Layer(self._edit, node)
            return layer if layer.axis == len(shape_of(node)) - 1 else None
        return dense_layer(self._edit, node, self._tied)

    def _join(self, node: Node, sources: list[Node], axis: int) -> None:
        stream = self._stream_of[sources[0]]
        for other in dict.fromkeys(self._stream_of[source] for source in sources):
            if other is not stream:
                stream.axes |= other.axes
                stream.readers |= other.readers
                stream.writers += other.writers
                stream.entrances += other.entrances
                stream.norms += other.norms
                stream.is_closed &= other.is_closed
                self._stream_of |= dict.fromkeys(other.axes, stream)
        stream.axes[node], self._stream_of[node] = axis, stream
        if operator_name(node) in _JOINTS:
            stream.entrances += [(other, node) for other in node.all_input_nodes if other not in sources]
        if node in self._norms:
            stream.norms.append(node)
            self._norm_before[node] = node
        elif sources[0] in self._norm_before:
            self._norm_before[node] = self._norm_before[sources[0]]

    def _axis_after(self, node: Node, sources: list[Node]) -> int | None:
        """None if the node does not treat all channels alike and apart."""
        if not all(map(is_float, (node, *node.all_input_nodes))) or self._job.stays_in_float(node):
            return None
        name, rank, width = operator_name(node), len(shape_of(node)), self._stream_of[sources[0]].width
        # Counted from the end, as broadcasting does.
        axis, *others = {self._stream_of[source].axes[source] - len(shape_of(source)) for source in sources}
        # The layers after a norm centre for it, so they must get its rows and no others.
        is_normed = any(source in self._norm_before for source in sources)

        def size(tensor: Node) -> int:
            return shape_of(tensor)[axis] if len(shape_of(tensor)) >= -axis else 1

        if node in self._norms:
            return rank - 1 if axis == -1 and not is_normed else None
        if name in _JOINTS:
            is_wide = all(size(tensor) == width for tensor in (node, *node.all_input_nodes))
            return (
                rank + axis
                if is_wide and len(node.all_input_nodes) > 1 and not others and not is_normed
                else None
            )
        if name == "mul":
            factors = [other for other in node.all_input_nodes if other not in sources]
            return rank + axis if len(factors) == 1 and size(factors[0]) == 1 else None
        if len(node.all_input_nodes) > 1:
            return None
        return axis_after(node, axis + len(shape_of(sources[0])))
