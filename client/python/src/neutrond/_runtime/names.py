"""Finds a compiled method's names and state, and puts a call's inputs in its order."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch.utils import _pytree as pytree

from neutrond import _pte
from neutrond._errors import OptionError
from neutrond._interface import KEY_PREFIX, dotted, feedback_of, interface_of, parse, paths_in
from neutrond._result import Result
from neutrond.v1.graph_pb2 import Interface


def interface_in(program: object, method: _pte.MethodOutline) -> Interface:
    """It is empty if neither the file nor the result that it came in has one."""
    if (stored := method.named_data(KEY_PREFIX + method.name)) is not None:
        return _for_method(parse(stored), method)
    if not isinstance(program, Result):
        return Interface()
    if method.name in program.programs:
        return _for_method(interface_of(program.programs[method.name]), method)
    reports = (entry for entry in program.report.message.methods if entry.name == method.name)
    names = [port.name for entry in reports for port in entry.inputs if port.name]
    return Interface(inputs=[Interface.Port(name=name) for name in names if len(names) == len(method.inputs)])


def _for_method(interface: Interface, method: _pte.MethodOutline) -> Interface:
    """ExecuTorch returns the inputs that a method writes to, before its own outputs."""
    for _ in range(len(method.outputs) - len(interface.outputs)):
        interface.outputs.insert(0, Interface.Port())
        for position in feedback_of(interface):
            interface.inputs[position].fed_by += 1
    return interface


def as_call(inputs: Any, interface: Interface) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """A dictionary holds the arguments by name, unless it is the model's only argument itself."""
    if not isinstance(inputs, Mapping):
        return inputs if isinstance(inputs, tuple | list) else [inputs], {}
    names = _argument_names(interface)
    is_argument = len(names) == 1 and names[0] not in inputs and interface.inputs[0].name != names[0]
    return ([dict(inputs)], {}) if is_argument or (not names and len(inputs) == 1) else ([], inputs)


def in_order(inputs: Sequence[Any], keywords: Mapping[str, Any], interface: Interface) -> list[Any]:
    """The flattened inputs. Those of a dictionary go by their keys, in whatever order they come."""
    wanted, names = [port.name for port in interface.inputs], _argument_names(interface)
    if keywords and not wanted:
        raise OptionError("This program does not have its inputs' names. Pass the inputs in their order.")
    found = [
        (dotted([name, *path]), leaf)
        for name, argument in (*zip(names, inputs, strict=False), *keywords.items())
        for leaves, nesting in [pytree.tree_flatten(argument)]
        for path, leaf in zip(paths_in(nesting), leaves, strict=True)
    ]
    given = [name for name, _ in found]
    if sorted(given) == sorted(wanted) and len(inputs) <= len(names):
        return list(map(dict(found).__getitem__, wanted))
    if keywords:
        raise OptionError(f"The program takes the inputs {wanted}, but was given {given}.")
    return pytree.tree_leaves(inputs)


def _argument_names(interface: Interface) -> list[str]:
    return list(dict.fromkeys(port.name.partition(".")[0] for port in interface.inputs))
