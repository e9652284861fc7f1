"""Checks the accuracy on torchao's own route, whose `convert_pt2e` asks nothing of a quantizer.

It does ask the observers for their parameters, and the first to be asked runs the check.
"""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from neutrond._errors import AccuracyError
from neutrond._fidelity import DEFAULT_MIN_SNR_DB
from neutrond._quantization import check, observers
from neutrond._quantization.layers import along
from neutrond.v1.graph_pb2 import Interface

_MOST_SAMPLES = 16


class Guard(torch.nn.Module):
    """A node with no readers, which keeps the first inputs. Conversion removes it."""

    def __init__(self, model: GraphModule) -> None:
        super().__init__()
        self._models = [copy.deepcopy(model)]  # In a list, to be no part of the prepared model's state.
        self._observers: dict[Any, Any] = {}
        self._samples: list[tuple[Any, ...]] = []
        model.add_submodule("neutrond_guard", self)
        inputs = tuple(model.graph.find_nodes(op="placeholder"))
        with model.graph.inserting_after(inputs[-1]):
            model.graph.call_module("neutrond_guard", inputs)

    def watch(self, observer_at: dict[Any, Any]) -> None:
        for place, observer in observer_at.items():
            if observer.dtype == torch.int8:
                self._observers[pytree.tree_map_only(Node, lambda node: node.name, place)] = observer
            if isinstance(observer, observers.Guarded):
                observer.guard = self.check

    def forward(self, *inputs: Any) -> None:
        if len(self._samples) < _MOST_SAMPLES:
            self._samples.append(pytree.tree_map_only(Tensor, lambda tensor: tensor.detach().clone(), inputs))

    def check(self) -> None:
        samples, self._samples = self._samples, []
        if not samples:
            return
        results = pytree.tree_leaves(self._models[0].graph.output_node().args)
        exact, rounded = (_Simulation(copy.deepcopy(self._models[0]), own) for own in ({}, self._observers))
        # Calibration may have used other batch sizes than the graph was traced for.
        traced = [node.meta["val"] for node in exact.graph.find_nodes(op="placeholder")]
        shapes = [getattr(example, "shape", None) for example in traced]
        alike = [sample for sample in samples if [getattr(x, "shape", None) for x in sample] == shapes]
        accuracy = check.compare(exact, rounded, results, [alike], Interface(outputs=[{}] * len(results)))
        if shortfall := check.shortfall(accuracy, DEFAULT_MIN_SNR_DB):
            raise AccuracyError(
                f"{shortfall} torchao's functions let the quantizer measure nothing. Use neutrond.quantize.",
                accuracy=accuracy,
            )


class _Simulation(Interpreter):
    def __init__(self, model: GraphModule, observer_at: dict[Any, Any]) -> None:
        super().__init__(model)
        self._observer_at = observer_at

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        # A model may write to its inputs.
        copies = pytree.tree_map_only(Tensor, torch.clone, inputs)
        with torch.no_grad():
            return pytree.tree_leaves(self.run(*copies, enable_io_processing=False))

    def run_node(self, n: Node) -> Any:
        given = {source: self.env[source] for source in n.all_input_nodes}
        self.env |= {source: self._rounded((source.name, n.name), value) for source, value in given.items()}
        result = super().run_node(n)
        self.env |= given
        return self._rounded(n.name, result)

    def _rounded(self, place: Any, values: Any) -> Any:
        if (observer := self._observer_at.get(place)) is None:
            return values
        axis = getattr(observer, "ch_axis", 0)
        scale, zero_point = (along(term, axis, values.dim()) for term in observer.calculate_qparams())
        stored = ((values / scale).round() + zero_point).clamp(observer.quant_min, observer.quant_max)
        return (stored - zero_point) * scale
