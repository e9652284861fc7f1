"""Turns the user's model into a functional ATen graph that the quantizer owns."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from neutrond._checks import require_inference, require_real_tensors, require_static_inputs
from neutrond._errors import ModelError, OptionError
from neutrond._interface import argument_names, traced_arguments
from neutrond._quantization.mutation import make_functional, read_before_updating
from neutrond._quantization.settings import Settings
from neutrond._quantization.tracing import trace
from neutrond._samples import as_arguments, checked_example, in_order


def export(
    model: Any,
    example_inputs: Sequence[Any],
    settings: Settings,
    *,
    keywords: Sequence[str] = (),
    for_training: bool = False,
) -> ExportedProgram:
    """The last of `example_inputs` go by `keywords`."""
    if isinstance(model, ExportedProgram):
        require_static_inputs(model)
        program = model
    else:
        program = _trace(model, example_inputs, keywords, settings, for_training)
    if not for_training:
        require_inference(program.graph)
    require_real_tensors(program)
    return program


def example_for(model: Any, given: Any) -> tuple[tuple[Any, ...], list[str]]:
    """The user's `example_inputs` as one tuple, and the keywords by which its last items go."""
    if isinstance(model, ExportedProgram):
        require_static_inputs(model)
        traced = traced_arguments(model)
        if isinstance(given, Mapping):
            given = in_order(given, traced, argument_names(model), {}, "The example")
        return traced if given is None else checked_example(as_arguments(given), traced), []
    if given is None:
        raise OptionError(
            "`example_inputs` is None. A module needs them to be traced; only a program has its own."
        )
    if not isinstance(given, Mapping) or not isinstance(model, torch.nn.Module):
        return as_arguments(given), []
    signature = inspect.signature(model.forward)
    try:
        bound = signature.bind(**given)
    except TypeError as error:
        try:
            signature.bind(given)
        except TypeError:
            raise OptionError(
                f"`example_inputs` has the keys {list(given)}, which do not fit forward{signature}: {error}."
            ) from None
        return as_arguments(dict(given)), []
    # In the signature's order, so that positions mean the same however the dictionary was written.
    names = list(dict.fromkeys([name for name in bound.arguments if name in given] + list(given)))
    return as_arguments([given[name] for name in names]), names


def own_module(program: ExportedProgram) -> GraphModule:
    """A copy without in-place operators, but for the final updates of buffers and inputs."""
    module = copy_as_module(program)
    # A block under torch.no_grad is a graph of its own, until a functionalizing trace inlines it.
    has_blocks = any("wrap_with" in str(node.target) for node in module.graph.nodes)
    if has_blocks or make_functional(module.graph):
        module = copy_as_module(program.run_decompositions({}))
        read_before_updating(module)
    return module


def copy_as_module(program: ExportedProgram) -> GraphModule:
    """A program shares its tensors with the user's model, which calibration and training must not change."""
    module: GraphModule = program.module(check_guards=False)
    copies: dict[int, Any] = {}
    for node in module.graph.find_nodes(op="get_attr"):
        path, _, name = str(node.target).rpartition(".")
        owner = module.get_submodule(path)
        if isinstance(tensor := getattr(owner, name), torch.Tensor):
            setattr(owner, name, copy.deepcopy(tensor, copies) if tensor.is_leaf else tensor.detach().clone())
    return module


def _trace(
    model: Any, example_inputs: Sequence[Any], keywords: Sequence[str], settings: Settings, for_training: bool
) -> ExportedProgram:
    if not isinstance(model, torch.nn.Module):
        raise ModelError(
            f"Cannot quantize a {type(model).__name__}. Pass a module, an exported program or a .pt2 path."
        )
    unknown = settings.excluded_modules - {path for path, _ in model.named_modules(remove_duplicate=False)}
    if unknown:
        raise OptionError(
            f"The model has no module {min(unknown)!r}. See model.named_modules() for the paths."
        )
    # An exported module claims to be training, whatever it was exported from.
    if not isinstance(model, GraphModule):
        if for_training:
            model = copy.deepcopy(model).eval()
        elif model.training:
            raise ModelError("The model is in training mode. Call model.eval() first.")
    # Export takes one tensor, given twice, for a single input.
    distinct = pytree.tree_map_only(torch.Tensor, torch.clone, tuple(example_inputs))
    count = len(distinct) - len(keywords)
    return trace(model, distinct[:count], dict(zip(keywords, distinct[count:], strict=True)))
