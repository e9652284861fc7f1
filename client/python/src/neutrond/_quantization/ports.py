"""The tensors at a program's edges whose parameters the caller relies on: pinned inputs, and state."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import Node
from torch.utils import _pytree as pytree

from neutrond._errors import OptionError
from neutrond._interface import Key, interface_of, resolve_inputs, resolve_state
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of
from neutrond._quantization.settings import Ports
from neutrond._quantization.weights import LARGEST_SCALE, SMALLEST_SCALE

BYTES_AS_INT8 = (1.0, -128)
# Larger steps would overflow the int16 arithmetic that takes them.
LARGEST_WHOLE_SCALE = 256


def ports_of(
    program: ExportedProgram,
    state: Mapping[Key, Key] | None,
    pins: Mapping[Key, tuple[float, int]] | None,
) -> Ports:
    """Checks the user's `state` and `input_quantization`."""
    if not isinstance(pins, Mapping | None):
        raise OptionError("`input_quantization` maps an input's position or name to (scale, zero_point).")
    feedback = {} if state is None else resolve_state(program, state)
    inputs, outputs = _user_ports(program)
    names = [port.name for port in interface_of(program).inputs]
    for fed, feeding in feedback.items():
        given, returned = _type_of(inputs[fed]), _type_of(outputs[feeding])
        if given is None or given != returned:
            raise OptionError(
                f"`state` feeds the input {names[fed]}, which is {given or 'no tensor'}, from output "
                f"{feeding}, which is {returned or 'no tensor'}. They must be tensors of one type and shape."
            )
        if not inputs[fed].users:
            raise OptionError(f"`state` feeds the input {names[fed]}, which the model never reads.")
    pinned = resolve_inputs(program, pins or {})
    return Ports(feedback, {i: _checked(pin, inputs[i], names[i]) for i, pin in pinned.items()})


def _user_ports(program: ExportedProgram) -> tuple[list[Node], list[Any]]:
    signature, graph = program.graph_signature, program.graph
    inputs = zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True)
    outputs = zip(pytree.tree_leaves(graph.output_node().args), signature.output_specs, strict=True)
    return (
        [node for node, spec in inputs if spec.kind.name == "USER_INPUT"],
        [result for result, spec in outputs if spec.kind.name == "USER_OUTPUT"],
    )


def _type_of(port: Any) -> str | None:
    example = port.meta.get("val") if isinstance(port, Node) else None
    return f"{example.dtype} {list(example.shape)}" if isinstance(example, Tensor) else None


def _checked(pin: Any, node: Node, name: str) -> tuple[float, int]:
    try:
        scale, zero_point = map(float, pin)
    except (TypeError, ValueError):
        scale = zero_point = math.nan
    dtype = getattr(node.meta["val"], "dtype", None)
    if not (SMALLEST_SCALE <= scale <= LARGEST_SCALE and zero_point in range(-128, 128)):
        fault = "Give a positive scale, and a whole zero point from -128 to 127"
    elif dtype == torch.uint8 and (scale, zero_point) != BYTES_AS_INT8:
        fault = "A uint8 input always reaches the NPU exactly, with (1, -128), and the model then scales it"
    elif dtype == torch.int16 and scale not in range(1, LARGEST_WHOLE_SCALE + 1):
        fault = f"An int16 input's scale is in its own units: a whole number up to {LARGEST_WHOLE_SCALE}"
    elif dtype not in (torch.float32, torch.uint8, torch.int16):
        fault = "Only a float32, uint8 or int16 tensor is quantized"
    else:
        return float(torch.tensor(scale, dtype=torch.float32)), int(zero_point)
    raise OptionError(f"`input_quantization` gives {name} {pin!r}. {fault}.")


def integer_entrances(edit: Editor) -> dict[Node, Node]:
    """Each cast of a uint8 or int16 input to float, with that input."""
    return {
        user: source
        for source in edit.graph.find_nodes(op="placeholder")
        if is_narrow_integer(source)
        for user in source.users
        if operator_name(user) == "to" and is_float(user) and user.args[0] is source
    }


def is_narrow_integer(node: Node) -> bool:
    return getattr(node.meta.get("val"), "dtype", None) in (torch.uint8, torch.int16)


def pinned_inputs(edit: Editor, ports: Ports | None) -> dict[Node, tuple[float, int]]:
    """For an integer input it is its cast that has the parameters."""
    inputs = edit.graph.find_nodes(op="placeholder")
    pins = {inputs[position]: pin for position, pin in ports.pins.items()} if ports else {}
    for cast, source in integer_entrances(edit).items():
        if pin := (BYTES_AS_INT8 if source.meta["val"].dtype == torch.uint8 else pins.get(source)):
            pins[cast] = pin
    return {node: pin for node, pin in pins.items() if is_float(node)}


def state_pairs(edit: Editor, ports: Ports) -> dict[Node, Node]:
    """Each float input that is state, with the output that feeds it."""
    inputs = edit.graph.find_nodes(op="placeholder")
    outputs = pytree.tree_leaves(edit.graph.output_node().args)
    pairs = ((inputs[fed], outputs[feeding]) for fed, feeding in ports.feedback.items())
    return {state: result for state, result in pairs if is_float(state) and not edit.is_constant(result)}


def drop_writes_to_state(edit: Editor, ports: Ports) -> None:
    """The caller overwrites such an input anyway, and in int8 it could not take a float."""
    inputs = edit.graph.find_nodes(op="placeholder")
    for state in map(inputs.__getitem__, ports.feedback):
        for user in state.users:
            if user.target is torch.ops.aten.copy_.default and user.args[0] is state:
                user.target, user.meta["val"] = torch.ops.aten.copy.default, state.meta["val"]
    edit.finish()


def buffer_updates(edit: Editor) -> dict[Node, Node]:
    """Each float buffer that the model overwrites once, with the copy that does so."""
    reads = [node for node in edit.graph.find_nodes(op="get_attr") if edit.is_state(node)]
    updates = {}
    for buffer in filter(is_float, reads):
        copies = [user for user in buffer.users if operator_name(user) == "copy_"]
        if len(copies) == 1 and [node.target for node in reads].count(buffer.target) == 1:
            source = copies[0].all_input_nodes[-1]
            is_alike = is_float(source) and shape_of(source) == shape_of(buffer)
            if is_alike and source is not buffer and not edit.is_constant(source):
                updates[buffer] = copies[0]
    return updates
