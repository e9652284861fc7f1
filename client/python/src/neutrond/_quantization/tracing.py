"""`torch.export.export`, but quick for recurrent layers, whose every step it would run to learn a shape."""

import io
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.overrides import TorchFunctionMode

from neutrond._errors import ModelError, OptionError
from neutrond._quantization.constant_reads import Recording
from neutrond._quantization.recurrent import LAYER_NAMES


def _results_of(layer: Callable[..., Any], sequence: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    axis = int(arguments[-1])  # batch_first
    first, *state = layer(sequence.narrow(axis, 0, 1), *arguments)
    outputs = first.new_empty(sequence.shape[axis], *first.squeeze(axis).shape)
    return outputs.movedim(0, axis), *state


_LIBRARY = torch.library.Library("neutrond", "FRAGMENT")
_STAND_INS: dict[Any, Any] = {}  # By the function that a module calls.
_OPERATORS: dict[Any, Any] = {}  # By their stand-in.
for _name in LAYER_NAMES:
    _operator = getattr(torch.ops.aten, _name).input
    _LIBRARY.define(str(_operator._schema).replace(f"aten::{_name}.input", _name))
    _LIBRARY.impl(_name, partial(_results_of, _operator), "Meta")
    _STAND_INS[getattr(torch, _name)] = getattr(torch.ops.neutrond, _name).default
    _OPERATORS[getattr(torch.ops.neutrond, _name).default] = _operator


class _StandIns(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A packed sequence has its weights in this place.
        if function in _STAND_INS and not kwargs and isinstance(args[3], bool):
            function = _STAND_INS[function]
        return function(*args, **(kwargs or {}))


def trace(model: torch.nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> ExportedProgram:
    try:
        # A failure prints the whole graph so far, which helps only if the second try fails too.
        with redirect_stderr(io.StringIO()) as printed:
            program = _export(model, arguments, keywords)
    except Exception:  # It raises whatever the model does.
        pass
    else:
        sys.stderr.write(printed.getvalue())
        return program
    try:
        recording = Recording(model, arguments, keywords)
    except Exception as error:
        raise OptionError(
            f"A copy of the model cannot run on `example_inputs`: {_gist(error)} They must be its arguments "
            "and nothing else, such as labels."
        ) from error
    try:
        return recording.replay(partial(_export, model, arguments, keywords))
    except Exception as error:
        raise ModelError(
            f"torch.export cannot trace the model: {_gist(error)} No branch or shape may depend on an "
            "input's values, and a dataclass needs torch.export.register_dataclass."
        ) from error


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") + "."


def _export(model: torch.nn.Module, *inputs: Any) -> ExportedProgram:
    if not any(isinstance(module, torch.nn.RNNBase) for module in model.modules()):
        return torch.export.export(model, *inputs)
    with _StandIns(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The tensor attributes? .*_flat_weights")
        program = torch.export.export(model, *inputs)
    for module in program.graph_module.modules():
        if isinstance(module, GraphModule):
            for node in module.graph.nodes:
                node.target = _OPERATORS.get(node.target, node.target)
            module.recompile()
    return program
