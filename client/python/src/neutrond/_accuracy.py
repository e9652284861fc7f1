"""Keeps the quantizer's measurement with a program, wherever the program goes.

It lies in `meta["custom"]`, twice: torch.export.save keeps only the graph module's copy, and to_edge only the
output node's. A layer's node is marked there too, and PyTorch hands the mark on to the nodes that replace it.
"""

import base64
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from google.protobuf.message import DecodeError

from neutrond._errors import ModelError
from neutrond.v1 import report_pb2

if TYPE_CHECKING:
    from torch.export import ExportedProgram
    from torch.fx import Node

_FORMAT_VERSION = 1
_MEASUREMENT = "neutrond_accuracy"  # The message in base64, since meta is saved as JSON.
INTERFACE = "neutrond_interface"  # Likewise, the names and the state.
_LAYER = "neutrond_layer"  # The name of the layer that a node comes from.
_REWRITE = "neutrond_rewrite"  # The id of the quantizer's rewrite that made a node.


def attach(program: "ExportedProgram", accuracy: report_pb2.Accuracy) -> None:
    """Replaces any earlier measurement. Each layer's `node` names a node of `program`."""
    message = report_pb2.Accuracy(format_version=_FORMAT_VERSION)
    message.MergeFrom(accuracy)
    store(program, _MEASUREMENT, base64.b64encode(message.SerializeToString(deterministic=True)).decode())
    layers = {layer.node for layer in accuracy.layers}
    for node in program.graph.nodes:
        is_layer = node.op == "call_function" and node.name in layers
        _set_custom(node.meta, _LAYER, node.name if is_layer else None)


def attached(program: "ExportedProgram") -> report_pb2.Accuracy | None:
    """A copy of the measurement, if there is one."""
    text = stored(program, _MEASUREMENT)
    if text is None:
        return None
    try:
        return report_pb2.Accuracy.FromString(base64.b64decode(text, validate=True))
    except (DecodeError, TypeError, ValueError):
        raise ModelError("The program's measured accuracy is damaged. Quantize the model again.") from None


def keep_through_to_edge(program: "ExportedProgram") -> None:
    """Needed by a program that torch.export.load gave."""
    for key in (_MEASUREMENT, INTERFACE):
        store(program, key, stored(program, key))


def linked(
    accuracy: report_pb2.Accuracy | None, calls: Iterable[tuple["Node", str]]
) -> report_pb2.Accuracy | None:
    """Fills in each layer's `nodes`, and `rewrites`, which a program can have without a measurement.

    `calls` has each node with the name that the daemon knows it by.
    """
    layers: dict[str | None, list[str]] = {}
    rewrites: dict[str, list[str]] = {}
    for node, name in calls:
        layers.setdefault(_custom(node.meta, _LAYER), []).append(name)
        if rewrite := _custom(node.meta, _REWRITE):
            rewrites.setdefault(rewrite, []).append(name)
    if accuracy is None and not rewrites:
        return None
    accuracy = accuracy or report_pb2.Accuracy(format_version=_FORMAT_VERSION)
    for layer in accuracy.layers:
        layer.nodes[:] = layers.get(layer.node, [])
    for rewrite, names in rewrites.items():
        accuracy.rewrites.add(id=rewrite, nodes=names)
    return accuracy


def _holders(program: "ExportedProgram") -> list[dict[str, Any]]:
    return [program.graph_module.meta, program.graph.output_node().meta]


def stored(program: "ExportedProgram", key: str) -> str | None:
    return next(filter(None, (_custom(meta, key) for meta in _holders(program))), None)


def store(program: "ExportedProgram", key: str, text: str | None) -> None:
    for meta in _holders(program):
        _set_custom(meta, key, text)


def _custom(meta: dict[str, Any], key: str) -> str | None:
    value: str | None = (meta.get("custom") or {}).get(key)
    return value


def _set_custom(meta: dict[str, Any], key: str, value: str | None) -> None:
    """Makes a new dictionary, because copies of a node or a module share the old one."""
    custom = {name: item for name, item in (meta.pop("custom", None) or {}).items() if name != key}
    if value is not None:
        custom[key] = value
    if custom:
        meta["custom"] = custom
