"""The calls that PyTorch's own operator samples make, once they are decomposed as to_edge does it."""

import contextlib
import itertools
import warnings
from collections import Counter
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from neutrond._edge import arguments
from tests.kernels.calls import Call

# How many calls of one operator to keep for each combination of types.
_FLOAT_CALLS, _OTHER_CALLS = 120, 8
_MOST_ELEMENTS = 5000
_TYPES = (
    *(torch.float32, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool),
    *(torch.float64, torch.float16),
)
_PLACEMENT = ("device", "layout", "memory_format", "pin_memory")
# Their results are arbitrary, or have a size that depends on the data.
_UNCHECKABLE = (
    torch.Tag.nondeterministic_seeded,
    torch.Tag.dynamic_output_shape,
    torch.Tag.data_dependent_output,
)


def _as_edge_operator(op: Any, args: tuple[Any, ...]) -> Any:
    """Views are copies there, and a number is never passed for a tensor."""
    if op.is_view:
        packet = getattr(torch.ops.aten, f"{op._opname}_copy", None)
        return getattr(packet, op._overloadname, None)
    for value, parameter in zip(args, arguments.parameters_of(op._schema), strict=False):
        if isinstance(parameter.declared, torch.TensorType) and not torch.is_tensor(value):
            return getattr(op.overloadpacket, op._overloadname.replace("Tensor", "Scalar"), None)
    return op


def _is_plain(value: Any) -> bool:
    if torch.is_tensor(value):
        return value.layout == torch.strided and value.dtype in _TYPES and value.numel() <= _MOST_ELEMENTS
    return value is None or value in _TYPES or isinstance(value, int | float | str)


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: dict[str, Call] = {}
        self._counts: Counter[tuple[Any, ...]] = Counter()
        self._decompositions = torch.export.default_decompositions().materialize()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op in self._decompositions:
            with self:
                result = self._decompositions[op](*args, **kwargs)
            if result is not NotImplemented:
                return result
        result = op(*args, **kwargs)
        is_uncheckable = any(tag in op.tags for tag in _UNCHECKABLE) and op._opname != "index"
        if op.namespace == "aten" and not (op._schema.is_mutable or is_uncheckable or "empty" in op._opname):
            self._keep(_as_edge_operator(op, args), args, kwargs)
        return result

    def _keep(self, op: Any, args: Any, kwargs: Any) -> None:
        if op is None:
            return
        kwargs = {name: value for name, value in kwargs.items() if name not in _PLACEMENT}
        call = Call(op.__name__, tuple(args), kwargs)
        kind = (call.op, kwargs.get("dtype"), *dict.fromkeys(tensor.dtype for tensor in call.inputs))
        most = _FLOAT_CALLS if torch.float32 in kind[2:3] else _OTHER_CALLS
        is_plain = all(map(_is_plain, pytree.tree_leaves((call.args, kwargs))))
        if self._counts[kind] >= most or not is_plain:
            return
        call = call.with_tensors(lambda tensor: tensor.detach().clone(memory_format=torch.contiguous_format))
        if self.calls.setdefault(str(call), call) is call:
            self._counts[kind] += 1


def record() -> list[Call]:
    from torch.testing._internal.common_methods_invocations import op_db

    torch.manual_seed(0)
    recorder = _Recorder()
    for info, dtype in itertools.product(op_db, _TYPES):
        if dtype not in info.supported_dtypes("cpu") or info.name.startswith(("linalg.", "sparse.", "fft.")):
            continue
        # Some samples need packages or devices that are not here, and some decompositions refuse a sample.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            most = _FLOAT_CALLS if dtype == torch.float32 else _OTHER_CALLS
            for sample in itertools.islice(info.sample_inputs("cpu", dtype), most):
                with contextlib.suppress(Exception), recorder:
                    info.op(sample.input, *sample.args, **sample.kwargs)
    return list(recorder.calls.values())
