"""What a program's inputs and outputs are called, and which outputs are the state for its next call.

Positions here count tensors and other leaves, as ExecuTorch does: a tuple of two takes two.
"""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import torch
from google.protobuf.message import DecodeError
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils._pytree import TreeSpec

from neutrond import _accuracy
from neutrond._errors import ModelError, OptionError
from neutrond.v1.graph_pb2 import Interface

KEY_PREFIX = "neutrond.interface/"  # Of the named data that holds a method's.
_FORMAT_VERSION = 1

Key = int | str
_Path = tuple[Key, ...]
_T = TypeVar("_T")


def keywords_of(spec: TreeSpec) -> list[str]:
    return list(spec.child(1).context)


def split_arguments(spec: TreeSpec, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The package holds a call's arguments in one tuple, with those that go by keyword last."""
    keywords = keywords_of(spec)
    count = len(values) - len(keywords)
    return tuple(values[:count]), dict(zip(keywords, values[count:], strict=True))


def argument_names(program: ExportedProgram) -> list[str]:
    spec, signature = program.call_spec.in_spec, program.module_call_graph[0].signature
    count = spec.child(0).num_children
    known = (signature and signature.forward_arg_names) or [f"arg_{i}" for i in range(count)]
    return [*known[:count], *keywords_of(spec)]


def traced_arguments(program: ExportedProgram) -> tuple[Any, ...]:
    """Zeros of the right types, shapes and strides."""
    specs = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True)
    leaves = [node.meta["val"] for node, spec in specs if spec.kind == InputKind.USER_INPUT]
    for i, like in enumerate(leaves):
        if isinstance(like, torch.Tensor):
            leaves[i] = torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=like.device)
            leaves[i].zero_()
    arguments, keywords = program.call_spec.in_spec.unflatten(leaves)
    return (*arguments, *keywords.values())


def interface_of(program: ExportedProgram) -> Interface:
    """That which `quantize` attached, or else the names that the program's signature has."""
    if (text := _accuracy.stored(program, _accuracy.INTERFACE)) is not None:
        return parse(base64.b64decode(text))
    inputs, outputs, names = _input_paths(program), _output_paths(program), argument_names(program)
    interface = Interface(format_version=_FORMAT_VERSION)
    for argument, *rest in inputs:
        interface.inputs.add(name=dotted([names[int(argument)], *rest]))
    for path in outputs:
        interface.outputs.add(name=dotted(path) if _has_name(path) else "")
    interface.stays_in_program = bool(keywords_of(program.call_spec.in_spec)) or any(
        map(_has_name, inputs + outputs)
    )
    return interface


def attach(program: ExportedProgram, interface: Interface) -> None:
    text = base64.b64encode(interface.SerializeToString(deterministic=True)).decode()
    _accuracy.store(program, _accuracy.INTERFACE, text)


def parse(data: bytes) -> Interface:
    try:
        return Interface.FromString(data)
    except DecodeError:
        raise ModelError("The program's list of inputs and outputs is damaged. Quantize it again.") from None


def feedback_of(interface: Interface) -> dict[int, int]:
    return {i: port.fed_by for i, port in enumerate(interface.inputs) if port.HasField("fed_by")}


def fed_back(inputs: Sequence[Any], outputs: Sequence[Any], feedback: Mapping[int, int]) -> list[Any]:
    """A step's inputs, with the state that the step before it returned."""
    return [outputs[feedback[i]] if i in feedback else given for i, given in enumerate(inputs)]


def output_name(interface: Interface, position: int) -> str:
    return interface.outputs[position].name or f"output {position}"


def dotted(path: Sequence[Key]) -> str:
    return ".".join(map(str, path))


def resolve_state(program: ExportedProgram, state: Mapping[Key, Key]) -> dict[int, int]:
    """For each input that the user's `state` names, the output that feeds it."""
    if not isinstance(state, Mapping):
        raise OptionError("`state` maps an input's position or name to an output's, as in {1: 1}.")
    interface = interface_of(program)
    inputs = _resolve("input", list(state), _input_paths(program), interface.inputs)
    outputs = _resolve("output", list(state.values()), _output_paths(program), interface.outputs)
    feedback: dict[int, int] = {}
    for (key, value), fed, feeding in zip(state.items(), inputs, outputs, strict=True):
        if len(fed) != len(feeding):
            raise OptionError(
                f"`state` feeds input {key!r} from output {value!r}, but they hold {len(fed)} and "
                f"{len(feeding)} tensors. Name each tensor by itself."
            )
        # The keys of two dictionaries need not be in one order.
        by_key = {interface.outputs[i].name.rpartition(".")[2]: i for i in feeding}
        keys = [interface.inputs[i].name.rpartition(".")[2] for i in fed]
        is_keyed = len(by_key) == len(keys) and by_key.keys() == set(keys)
        if not feedback.keys().isdisjoint(fed):
            raise OptionError(f"`state` feeds input {key!r} twice.")
        feedback |= zip(fed, map(by_key.__getitem__, keys) if is_keyed else feeding, strict=True)
    return feedback


def resolve_inputs(program: ExportedProgram, settings: Mapping[Key, _T]) -> dict[int, _T]:
    found = _resolve("input", list(settings), _input_paths(program), interface_of(program).inputs)
    return {i: value for positions, value in zip(found, settings.values(), strict=True) for i in positions}


def _resolve(
    side: str, keys: Sequence[Key], paths: Sequence[_Path], ports: Sequence[Interface.Port]
) -> list[list[int]]:
    """A number is an argument or a result, with all that it holds, unless one is too large for that."""
    items = list(dict.fromkeys(path[:1] for path in paths))
    counts_leaves = any(isinstance(key, int) and key >= len(items) for key in keys)
    found = []
    for key in keys:
        if isinstance(key, str):
            positions = [i for i, port in enumerate(ports) if key and f"{port.name}.".startswith(f"{key}.")]
        elif not isinstance(key, int) or not -len(items) <= key < len(paths):
            positions = []
        elif counts_leaves:
            positions = [key % len(paths)]
        else:
            positions = [i for i, path in enumerate(paths) if path[:1] == items[key]]
        if not positions:
            known = ", ".join(repr(port.name or i) for i, port in enumerate(ports))
            raise OptionError(f"The model has no {side} {key!r}. Its {side}s are: {known}.")
        found.append(positions)
    return found


def _input_paths(program: ExportedProgram) -> list[_Path]:
    """Each starts with its argument's position."""
    arguments = [child for kind in program.call_spec.in_spec.children() for child in kind.children()]
    return [(i, *path) for i, argument in enumerate(arguments) for path in paths_in(argument)]


def _output_paths(program: ExportedProgram) -> list[_Path]:
    return paths_in(program.call_spec.out_spec)


def paths_in(spec: TreeSpec) -> list[_Path]:
    if spec.is_leaf():
        return [()]
    children = zip(_keys_of(spec), spec.children(), strict=True)
    return [(key, *path) for key, child in children for path in paths_in(child)]


def plain_nesting(spec: TreeSpec) -> Any:
    """Zeros, in the only containers that ExecuTorch can describe. A named tuple or a dataclass is a tuple."""
    if spec.is_leaf():
        return 0
    children = list(map(plain_nesting, spec.children()))
    if spec.type is dict:
        return dict(zip(spec.context, children, strict=True))
    return children if spec.type is list else tuple(children)


def _keys_of(spec: TreeSpec) -> Sequence[Key]:
    """A named tuple's context is its class, a dictionary's its keys, and a dataclass's lists of fields."""
    keys: Any = getattr(spec.context, "_fields", spec.context)
    if isinstance(keys, list) and keys and isinstance(keys[0], list):
        keys = keys[0]
    is_named = isinstance(keys, list | tuple) and len(keys) == spec.num_children
    return [str(key) for key in keys] if is_named else range(spec.num_children)


def _has_name(path: _Path) -> bool:
    return any(isinstance(key, str) for key in path)
