"""The keyword arguments of `compile` and `analyze`, and their form on the wire."""

import difflib
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, cast

from neutrond._errors import OptionError
from neutrond.v1 import service_pb2


class Options(TypedDict, total=False):
    """Everything that can change a result. service.proto describes each."""

    toolchain: str
    target: str
    rules: str
    executorch: str
    extra_kernels: Sequence[str]
    keep_cpu_calls: bool
    excluded_operators: Sequence[str]
    excluded_nodes: Sequence[str]
    no_rewrites: bool
    int8_inputs: bool
    int8_outputs: bool
    channels_last_inputs: bool
    channels_last_outputs: bool
    layout_conversion: Literal["npu", "cpu"]
    fetch_constants_to_sram: bool
    dump_kernel_selection_code: bool
    use_profiling: bool
    strict: bool
    diagnose: bool


_LAYOUT_CONVERSIONS = {"npu": service_pb2.LAYOUT_CONVERSION_NPU, "cpu": service_pb2.LAYOUT_CONVERSION_CPU}


def to_message(options: Options) -> service_pb2.Options:
    message = service_pb2.Options()
    for name, value in cast(dict[str, Any], options).items():
        if name not in Options.__annotations__:
            similar = difflib.get_close_matches(name, Options.__annotations__, n=1, cutoff=0.5)
            hint = f"Did you mean {similar[0]}?" if similar else "See neutrond.Options."
            raise OptionError(f"There is no option {name}. {hint}")
        try:
            message.MergeFrom(service_pb2.Options(**{name: _field_value(name, value)}))
        except (TypeError, ValueError) as error:
            raise OptionError(f"The option {name} cannot be {value!r}: {error}.") from None
    return message


def _field_value(name: str, value: Any) -> Any:
    if name == "layout_conversion":
        if value not in _LAYOUT_CONVERSIONS:
            raise ValueError('choose "npu" or "cpu"')
        return _LAYOUT_CONVERSIONS[value]
    if name.startswith(("excluded_", "extra_")) and isinstance(value, str):
        raise TypeError("it takes a list of names")
    return value
