"""Ways to spoil a converted model. Each takes the model and its NeutronGraph, and may return the file."""

import struct
from collections.abc import Callable
from dataclasses import replace

from ._litert import INT8, Model, Operator, Tensor, write

Damage = Callable[[Model, Operator], bytes | None]


def add_to_word(index: int) -> Damage:
    def damage(_model: Model, graph: Operator) -> None:
        microcode = bytearray(graph.inputs[-3].data)
        struct.pack_into("<I", microcode, 4 * index, struct.unpack_from("<I", microcode, 4 * index)[0] + 1)
        graph.inputs[-3].data = bytes(microcode)

    return damage


def change_output(**fields: object) -> Damage:
    return lambda _model, graph: vars(graph.outputs[0]).update(fields)


def add_unknown_operator(model: Model, graph: Operator) -> None:
    model.operators.append(Operator(114, graph.outputs[:1], [Tensor("new", INT8, (7,))]))


def detach_output(_model: Model, graph: Operator) -> None:
    graph.outputs[0] = replace(graph.outputs[0])


def repeat_input(_model: Model, graph: Operator) -> None:
    graph.inputs[0] = graph.inputs[1]


def drop_kernels(_model: Model, graph: Operator) -> None:
    del graph.inputs[-1]


DAMAGES: dict[str, Damage] = {
    "empty": lambda *_: b"",
    "garbage": lambda *_: b"not a model" * 9,
    "truncated": lambda model, _: write(model)[:-40],
    "two_subgraphs": lambda model, _: setattr(model, "subgraphs", 2),
    "two_graphs": lambda model, graph: model.operators.append(graph),
    "no_operators": lambda model, _: model.operators.clear(),
    "unknown_operator": add_unknown_operator,
    "no_kernels": drop_kernels,
    "no_weights_data": lambda _, graph: setattr(graph.inputs[-2], "data", b""),
    "short_microcode": lambda _, graph: vars(graph.inputs[-3]).update(data=b"nMCd", shape=(4,)),
    "magic": add_to_word(0),
    "undocumented_word": add_to_word(2),
    "microcode_size": add_to_word(6),
    "weights_size": add_to_word(7),
    "scratch_size": add_to_word(9),
    "input_count": add_to_word(13),
    "output_count": add_to_word(14),
    "port_name": change_output(name="renamed"),
    "port_shape": change_output(shape=(1, 1)),
    "port_type": change_output(type=7),
    "port_scale": change_output(scales=(123.0,)),
    "port_detached": detach_output,
    "port_repeated": repeat_input,
    "no_kernel_selection": lambda *_: None,
}
