"""Runs a quantized graph in PyTorch, with a view of the tensors inside it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Interpreter, Node

from neutrond._edge.serialize import stored_tensors


def _kernel(node: Node) -> str:
    return str(getattr(getattr(node.target, "_schema", None), "name", ""))


def is_quantize(node: Node) -> bool:
    return _kernel(node) == "quantized_decomposed::quantize_per_tensor"


def is_dequantize(node: Node) -> bool:
    return _kernel(node) == "quantized_decomposed::dequantize_per_tensor"


def step_of(result: Any) -> float | None:
    scale = result.args[1] if isinstance(result, Node) and is_dequantize(result) else None
    return scale if isinstance(scale, float) else None


def value_node(node: Node) -> Node | None:
    """The node that holds an operator's result, if only one of its results is used."""
    if not isinstance(node.meta["val"], list | tuple):
        return node
    used = [user for user in node.users if user.users]
    return used[0] if len(used) == 1 else None


def has_state(program: ExportedProgram) -> bool:
    copies = (node for node in program.graph.nodes if _kernel(node) == "aten::copy_")
    return bool(program.graph_signature.buffers_to_mutate) or any(
        n.all_input_nodes[0].op == "placeholder" for n in copies
    )


class Reference(Interpreter):
    """With `rounds` off, activations are clipped to their ranges but keep their float precision."""

    def __init__(self, program: ExportedProgram, *, rounds: bool = True) -> None:
        super().__init__(program.graph_module)
        self._signature = program.graph_signature
        self._rounds = rounds
        self._stored = stored_tensors(program)
        # An ATen program updates its buffers in place.
        self._stored |= {name: self._stored[name].clone() for name in self._signature.inputs_to_buffers}
        self._replacements: Mapping[Node, torch.Tensor] = {}
        self.computed: dict[Node, torch.Tensor] = {}

    def user_results(self) -> list[Any]:
        returned: Any = self.graph.output_node().args[0]
        results = zip(returned, self._signature.output_specs, strict=True)
        return [result for result, spec in results if spec.kind == OutputKind.USER_OUTPUT]

    def __call__(
        self, inputs: Sequence[Any], replacements: Mapping[Node, torch.Tensor] | None = None
    ) -> list[Any]:
        """Goes on with `replacements` in place of those nodes' results, which are kept in `computed`."""
        self._replacements = replacements or {}
        given = (item.clone() if isinstance(item, torch.Tensor) else item for item in inputs)
        specs = self._signature.input_specs
        arguments = [
            next(given) if s.kind == InputKind.USER_INPUT else self._stored[s.arg.name] for s in specs
        ]
        with torch.no_grad():
            results = list(
                zip(
                    self.run(*arguments, enable_io_processing=False),
                    self._signature.output_specs,
                    strict=True,
                )
            )
        buffers = {target: name for name, target in self._signature.inputs_to_buffers.items()}
        for result, spec in results:
            if spec.kind == OutputKind.BUFFER_MUTATION:
                self._stored[buffers[spec.target or ""]] = result
        return [result for result, spec in results if spec.kind == OutputKind.USER_OUTPUT]

    def run_node(self, n: Node) -> Any:
        arguments, _ = self.fetch_args_kwargs_from_env(n)
        if not self._rounds and is_quantize(n):
            result = _stored_unrounded(*arguments[:5])
        elif is_dequantize(n) and arguments[0].is_floating_point():
            result = (arguments[0] - arguments[2]) * arguments[1]
        else:
            result = super().run_node(n)
        if n not in self._replacements:
            return result
        self.computed[n] = result.clone()
        return torch.empty_like(result).copy_(self._replacements[n])


def _stored_unrounded(x: torch.Tensor, scale: float, zero_point: int, low: int, high: int) -> torch.Tensor:
    return (x / scale + zero_point).clamp(low, high)
