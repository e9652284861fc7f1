"""Decomposes one ATen call that the daemon cannot, with PyTorch's own rules.

to_edge traces the whole program again, several times. This traces each distinct call once, on meta tensors.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, _decomp
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Graph, Node
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode

from neutrond._edge import kernels
from neutrond._edge.mutation import functional_twin
from neutrond._errors import ModelError

aten = torch.ops.aten

# In the meta of a placeholder that is no operand.
CONSTANT = "constant"
# In the meta of a call.
KERNEL = "kernel"


class Decomposer:
    def __init__(self) -> None:
        self._known: dict[str, Graph] = {}

    def graph_for(self, node: Node) -> Graph:
        """Its first placeholders stand for `node.all_input_nodes`, and it returns a list of the results."""
        operands = {
            source: (position, source.meta["val"].dtype, tuple(source.meta["val"].shape))
            for position, source in enumerate(node.all_input_nodes)
        }
        arguments = torch.fx.map_arg((node.args, node.kwargs), operands.__getitem__)
        key = repr((str(node.target), arguments))
        if key not in self._known:
            self._known[key] = _trace(node)
        return self._known[key]


def _trace(node: Node) -> Graph:
    recorder = _Recorder(node.target)
    operands = {source: recorder.add_operand(source.meta["val"]) for source in node.all_input_nodes}
    arguments, keywords = torch.fx.map_arg((node.args, node.kwargs), operands.__getitem__)
    try:
        with torch.no_grad(), enable_python_dispatcher():
            result = recorder.call(node.target, arguments, keywords)
    except (RuntimeError, NotImplementedError) as error:
        raise ModelError(f"PyTorch cannot decompose it without data: {error}") from None
    results, examples = _listed(result), _listed(node.meta["val"])
    if [(t.dtype, t.shape) for t in results] != [(t.dtype, t.shape) for t in examples]:
        raise ModelError("Its decomposition has other results.")
    recorder.graph.output([recorder.node_of(tensor) for tensor in results])
    recorder.graph.eliminate_dead_code(lambda step: step.op != "call_function")
    return recorder.graph


def _listed(result: Any) -> list[Tensor]:
    results = list(result) if isinstance(result, list | tuple) else [result]
    if not all(isinstance(item, Tensor) for item in results):
        raise ModelError("Its result is no tensor.")
    return results


@functools.cache
def _rules() -> dict[Any, Callable[..., Any]]:
    """Those of to_edge, but for the operators that PyTorch itself defines in terms of others."""
    rules: dict[Any, Any] = _decomp._core_aten_decompositions_post_autograd() | _decomp.get_decompositions(
        [aten.linalg_vector_norm]
    )
    # Some turn a copy back into its view.
    return {op: rule for op, rule in rules.items() if torch.Tag.view_copy not in op.tags} | {
        aten.copy.default: lambda like, source, *_: source.to(like.dtype).expand(like.shape).clone(),
        aten.empty_like.default: torch.zeros_like,
        aten.new_empty.default: aten.new_zeros.default,
        aten.empty.memory_format: lambda size, memory_format=None, **options: torch.zeros(size, **options),
    }


class _Recorder(TorchDispatchMode):
    """Tensors count as values, as in the daemon: what depends on strides or on shared storage is refused."""

    def __init__(self, refused: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph = Graph()
        self._refused = refused  # By the daemon.
        self._nodes: dict[Tensor, Node] = {}

    def add_operand(self, example: Tensor) -> Tensor:
        tensor = torch.empty(example.shape, dtype=example.dtype, device="meta")
        self._name(tensor, self.graph.placeholder("operand"))
        return tensor

    def node_of(self, tensor: Tensor) -> Node:
        if tensor not in self._nodes:
            if tensor.is_meta:
                raise ModelError("Its decomposition makes a constant that has no data.")
            self._name(tensor, self.graph.placeholder(CONSTANT)).meta[CONSTANT] = tensor
        return self._nodes[tensor]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.call(op, args, kwargs or {})

    def call(self, op: Any, arguments: Sequence[Any], keywords: Any) -> Any:
        arguments, keywords = map_aggregate((arguments, keywords), _on_meta)
        if op._schema.is_mutable:
            return self._overwrite(op, arguments, keywords)
        if "as_strided" in op.name():
            raise ModelError("It depends on strides.")
        if op.name().startswith("aten::_assert"):
            return None
        if op is aten.scalar_tensor.default:
            return torch.tensor(arguments[0], dtype=keywords.get("dtype") or torch.float32)
        if op is aten._to_copy.default:
            if keywords.get("memory_format") not in (None, torch.preserve_format, torch.contiguous_format):
                raise ModelError("Only to_edge knows which results inherit its dim order.")
            return self._cast(arguments[0], keywords.get("dtype") or arguments[0].dtype)
        if not kernels.kept_by_to_edge(op) and not (
            op is not self._refused and kernels.daemon_decomposes(op)
        ):
            with self:
                result = _rules().get(op, op.decompose)(*arguments, **keywords)
            if result is not NotImplemented:
                return result
            if op.is_view:
                return self.call(_copying_twin(op), arguments, keywords)
            if not kernels.out_variant(op):
                raise ModelError(f"{op.name()} has neither a decomposition nor an out variant.")
        result = op(*arguments, **keywords)
        if op is self._refused or not kernels.takes_numbers(op):
            arguments = _numbers_as_tensors(op, arguments)
        return self._record(op, arguments, keywords, result)

    def _cast(self, tensor: Tensor, dtype: torch.dtype) -> Any:
        if dtype == tensor.dtype:
            return self.call(aten.clone.default, (tensor,), {})
        keywords = {"non_blocking": False, "dim_order": list(range(tensor.dim()))}
        return self._record(aten._to_copy.default, (tensor,), keywords, tensor.to("meta", dtype))

    def _overwrite(self, op: Any, arguments: Sequence[Any], keywords: Any) -> Tensor:
        written: Tensor = arguments[0]
        storage = written.untyped_storage()._cdata
        is_shared = any(t is not written and t.untyped_storage()._cdata == storage for t in self._nodes)
        if is_shared or self.node_of(written).op == "placeholder":
            raise ModelError("Its decomposition writes to a tensor that others can see.")
        result = self.call(functional_twin(op), arguments, keywords)
        self._nodes[written] = self._nodes.pop(
            result if result.dtype == written.dtype else self._cast(result, written.dtype)
        )
        return written

    def _record(self, op: Any, arguments: Sequence[Any], keywords: Any, result: Any) -> Any:
        given: Any = map_aggregate(
            (tuple(arguments), keywords), lambda a: self.node_of(a) if isinstance(a, Tensor) else a
        )
        node = self.graph.call_function(op, *given)
        node.meta["val"] = result
        node.meta[KERNEL] = kernels.CAST if op is aten._to_copy.default else kernels.of_aten_node(node)
        if not node.meta[KERNEL] or (node.meta[KERNEL].is_aten and op is self._refused):
            node.meta[KERNEL] = kernels.out_variant(op)
        if isinstance(result, Tensor):
            self._nodes[result] = node
        else:
            for position, item in enumerate(_listed(result)):
                self._name(item, self.graph.call_function(operator.getitem, (node, position)))
        return result

    def _name(self, tensor: Tensor, node: Node) -> Node:
        self._nodes[tensor] = node
        node.meta["val"] = tensor
        return node


def _copying_twin(view: Any) -> Any:
    packet = getattr(aten, view._schema.name.removeprefix("aten::") + "_copy", None)
    if not hasattr(packet, view._overloadname):
        raise ModelError(f"{view.name()} has no form that copies.")
    return getattr(packet, view._overloadname)


def _on_meta(argument: Any) -> Any:
    return torch.device("meta") if isinstance(argument, torch.device) else argument


def _numbers_as_tensors(op: Any, arguments: Sequence[Any]) -> list[Any]:
    """PyTorch takes a number where the schema has a tensor, and kernels do not."""
    like = next((item for item in arguments if isinstance(item, Tensor)), 0)
    return [
        torch.tensor(item, dtype=torch.result_type(like, item))
        if isinstance(declared.type, torch.TensorType) and not isinstance(item, Tensor)
        else item
        for item, declared in zip(arguments, op._schema.arguments, strict=False)
    ]
