"""Finds the floats that are really integers. One step of rounding in them picks another row or branch."""

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._quantization.calibration import spread
from neutrond._quantization.editing import Editor, downstream_of, is_float, operator_name
from neutrond._quantization.execution import Runner
from neutrond._quantization.job import Job
from neutrond._quantization.layers import layers_of

STEP_FUNCTIONS = ("ceil", "floor", "floor_divide", "fmod", "remainder", "round", "sign", "trunc")
_EQUALITY_TESTS = ("eq", "isin", "logical_and", "logical_not", "logical_or", "logical_xor", "ne")
_CASTS = ("_to_copy", "to", "type_as")
_SAMPLES = 16

_REASON = "it reaches an index, a cast to an integer or a test for equality, so it must be exact"


def keep_integers_exact(job: Job) -> None:
    """Beside `exact_nodes`, whatever is measured to hold whole numbers on its way to a comparison."""
    decided = [node for node in job.edit.graph.nodes if _jumps(node) or _decides(node)]
    feeding = _ancestors(decided)
    if any(_computes(job, node) for node in feeding):
        exact = exact_nodes(job.edit) | _ancestors(decided, within=_discrete_among(job, feeding))
        job.in_float |= {node: _REASON for node in exact if _computes(job, node)}


def _computes(job: Job, node: Node) -> bool:
    return bool(operator_name(node)) and is_float(node) and not job.edit.is_constant(node)


def exact_nodes(edit: Editor) -> set[Node]:
    """What reaches such a node and lies between no two layers. Nothing can make a layer's result exact."""
    layers = layers_of(edit)
    before_layers, after_layers = _ancestors(list(layers)), downstream_of(edit, layers)
    outside = set(edit.graph.nodes) - (before_layers & after_layers) - set(layers)
    return _ancestors([node for node in edit.graph.nodes if _jumps(node)], within=outside)


def _jumps(node: Node) -> bool:
    name = operator_name(node)
    is_cast = name in _CASTS and not node.meta["val"].is_floating_point()
    rounds = name in STEP_FUNCTIONS or node.kwargs.get("rounding_mode") is not None
    return is_cast or rounds or name in _EQUALITY_TESTS


def _decides(node: Node) -> bool:
    """A comparison or an argmax, which rounding changes only at a tie. Whole numbers tie all the time."""
    example = node.meta.get("val")
    return isinstance(example, Tensor) and not example.is_floating_point()


def _ancestors(nodes: list[Node], within: set[Node] | None = None) -> set[Node]:
    found: set[Node] = set()
    pending = list(nodes)
    while pending:
        fresh = [
            n for n in pending.pop().all_input_nodes if n not in found and (within is None or n in within)
        ]
        found.update(fresh)
        pending += fresh
    return found


def _discrete_among(job: Job, candidates: set[Node]) -> set[Node]:
    """Also what follows from such tensors alone, such as a count divided by a length."""
    runner, layers, discrete = Runner(job.edit), layers_of(job.edit), set(candidates)
    with torch.no_grad():
        for chunk in runner.chunks(spread(range(len(job.samples)), _SAMPLES)):
            for node, values in runner.trace(job.samples.stacked(chunk)):
                if node in discrete and is_float(node) and not torch.equal(values, values.round()):
                    discrete.remove(node)
    for node in runner.steps:
        sources = [source for source in node.all_input_nodes if not job.edit.is_constant(source)]
        if node not in layers and all(is_float(source) and source in discrete for source in sources):
            discrete.add(node)
    return discrete
