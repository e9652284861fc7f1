"""What the user asked of the quantizer, and what the target's rules then allow."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._errors import OptionError
from neutrond._quantization.editing import operator_name, shape_of, size_of
from neutrond._quantization.table import LIMITS, NEWER_SDK, Limits

_OLDEST_SDK = min(LIMITS)


@dataclass(frozen=True)
class Ports:
    """By position among the flattened inputs and outputs."""

    feedback: Mapping[int, int]  # For each input that is state, the output that feeds it.
    pins: Mapping[int, tuple[float, int]]  # Scale and zero point.


@dataclass(frozen=True)
class Settings:
    clips: bool = True
    excluded_operators: frozenset[str] = frozenset()
    excluded_modules: frozenset[str] = frozenset()
    has_newer_operators: bool = True
    no_rewrites: bool = False
    # Without these, as in training, float and int16 inputs and buffers are tensors like any other.
    ports: Ports | None = None

    def excludes(self, node: Node) -> bool:
        paths = (path.split(".") for path, _ in node.meta.get("nn_module_stack", {}).values())
        enclosing = (".".join(path[:end]) for path in paths for end in range(1, len(path) + 1))
        return operator_name(node) in self.excluded_operators or (
            bool(self.excluded_modules) and not self.excluded_modules.isdisjoint(enclosing)
        )

    def npu_takes(self, node: Node) -> bool:
        """False where a rule of docs/operators.md keeps a node on the CPU, so that rounding gains nothing.

        Layers are not asked: their weights are smaller in int8 wherever they run.
        """
        name = operator_name(node)
        limits = LIMITS[max(LIMITS) if self.has_newer_operators else _OLDEST_SDK]
        if self.no_rewrites and _needs_rewrite(node, limits):
            return False
        if name in ("softmax", "_softmax"):
            return _softmax_length(node) <= limits.softmax_channels
        return name != "rsqrt" or self.has_newer_operators


def _softmax_length(node: Node) -> int:
    return int((shape_of(node) or [1])[named_arguments(node)["dim"]])


def _needs_rewrite(node: Node, limits: Limits) -> bool:
    name, arguments = operator_name(node), named_arguments(node)
    if name in ("softmax", "_softmax"):
        length = _softmax_length(node)
        is_large = size_of(node) > min(limits.softmax_elements, length * limits.softmax_rows)
        return is_large or length % limits.softmax_channel_multiple != 0
    if name in ("upsample_nearest2d", "upsample_bilinear2d"):
        corners = int(bool(arguments.get("align_corners")))
        sides = zip(shape_of(node.all_input_nodes[0])[2:], shape_of(node)[2:], strict=True)
        return any(new - corners not in [k * (old - corners) for k in (1, 2, 4, 8)] for old, new in sides)
    if name.startswith("max_pool"):
        return math.prod(arguments["dilation"] or [1]) != 1
    if "adaptive_avg_pool" in name:
        return any(map(int.__mod__, shape_of(node.all_input_nodes[0]), shape_of(node)))
    return "upsample" in name or name in ("expand", "repeat", "repeat_interleave", "roll")


def has_newer_operators(rules: str | None) -> bool:
    """Whether that SDK release has HARD_SWISH and RSQRT. None stands for the newest."""
    if not rules:
        return True
    found = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?", rules) if isinstance(rules, str) else None
    release = tuple(int(part or 0) for part in found.groups()) if found else ()
    if release < _OLDEST_SDK:
        raise OptionError(f'`rules` is {rules!r}. Name an SDK release from "3.1.3" on, such as "3.2".')
    return release >= NEWER_SDK
