"""The options of ExecuTorch's own Neutron backend, under its names."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from torch.fx import Graph

from neutrond._errors import OptionError

_SWITCHES = (
    "use_neutron_for_format_conversion",
    "fetch_constants_to_sram",
    "dump_kernel_selection_code",
    "use_profiling",
)
# These describe the chip, which the daemon knows.
_NEEDLESS = ("output_format", "system_config")
_RENAMED = {"config": "target", "intermediates_dir": "emit"}


def read_compile_spec(compile_spec: Iterable[Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for spec in compile_spec:
        text = bytes(spec.value).decode()
        if spec.key in _SWITCHES:
            settings[spec.key] = text == "True"
        elif spec.key == "operators_not_to_delegate":
            settings[spec.key] = text.split(",")
        elif text not in ("", "None"):
            settings[spec.key] = text
    return settings


def translate(settings: dict[str, Any]) -> dict[str, Any]:
    """Gives our names. Only operators_not_to_delegate is left, since it needs the graph."""
    ours = {_RENAMED.get(name, name): value for name, value in settings.items() if name not in _NEEDLESS}
    if "use_neutron_for_format_conversion" in ours:
        ours["layout_conversion"] = "npu" if ours.pop("use_neutron_for_format_conversion") else "cpu"
    for name in ("extra_flags", "compile_flags"):
        if ours.pop(name, None):
            warnings.warn(
                f"{name} has no effect: ExecuTorch's backend never passes it on either.", stacklevel=3
            )
    if getattr(ours.pop("custom_delegation_options", None), "allow_no_op_partitions", False):
        raise OptionError("allow_no_op_partitions is not offered: NXP's converter fails on such partitions.")
    if isinstance(ours.get("operators_not_to_delegate"), str):
        raise OptionError("operators_not_to_delegate takes a list of names.")
    return ours


def nodes_not_to_delegate(graph: Graph, entries: Sequence[str]) -> list[str]:
    """An entry is an operator ("aten::add") or a node's name, or that name's start up to an underscore."""
    names = [node.name for node in graph.nodes if node.op == "call_function"]
    found: dict[str, None] = {}
    for entry in filter(None, entries):
        start = f"{entry.replace('::', '_')}_"
        matches = [name for name in names if f"{name}_".startswith((start, f"aten_{start}"))]
        if not matches:
            warnings.warn(f"operators_not_to_delegate has {entry!r}, which matches no node.", stacklevel=1)
        found |= dict.fromkeys(matches)
    return list(found)
