"""Plays sequences through a model whose caller feeds its state back."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from neutrond._interface import fed_back, split_arguments
from neutrond._quantization.export import copy_as_module

Arguments = tuple[Any, ...]
Caller = Callable[[Sequence[Any]], list[Any]]  # From the arguments in one tuple to the outputs, flattened.


def caller_of(module: GraphModule) -> Caller:
    def call(values: Sequence[Any]) -> list[Any]:
        spec: Any = module._in_spec
        # A model may write to its inputs.
        arguments, keywords = split_arguments(spec, pytree.tree_map_only(Tensor, torch.clone, values))
        with torch.no_grad():
            return pytree.tree_leaves(module(*arguments, **keywords))

    return call


def caller_of_program(program: ExportedProgram) -> Caller:
    """It has its own buffers. To make a module of a long graph takes a quarter of the quantizer's time."""
    signature = program.graph_signature
    targets = [spec.target for spec in signature.input_specs if spec.kind != InputKind.USER_INPUT]
    stored = {**program.constants, **program.state_dict}
    constants = [stored.get(target or "") for target in targets]
    returns_updates = any(spec.kind != OutputKind.USER_OUTPUT for spec in signature.output_specs)
    if returns_updates or not all(isinstance(constant, Tensor) for constant in constants):
        return caller_of(copy_as_module(program))
    constants = copy.deepcopy(constants)

    def call(values: Sequence[Any]) -> list[Any]:
        leaves = pytree.tree_map_only(Tensor, torch.clone, pytree.tree_leaves(values))
        with torch.no_grad():
            return pytree.tree_leaves(program.graph_module(*constants, *leaves))

    return call


def play(
    call: Caller, steps: Iterable[Arguments], feedback: Mapping[int, int]
) -> Iterator[tuple[Arguments, list[Any]]]:
    """Yields each step's arguments and outputs. The state of the first step starts the loop."""
    outputs = None
    for step in steps:
        if outputs is not None and feedback:
            leaves, nesting = pytree.tree_flatten(step)
            fed = zip(leaves, fed_back(leaves, outputs, feedback), strict=True)
            # The graph was traced for the example's strides.
            leaves = [new if new is old else torch.empty_like(old).copy_(new) for old, new in fed]
            step = pytree.tree_unflatten(leaves, nesting)
        outputs = call(step)
        yield step, outputs
