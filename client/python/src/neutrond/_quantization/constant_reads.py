"""Lets a trace pass code that looks at the values of constant tensors, which fake tensors lack.

torchvision's Normalize checks its `std` so, and onnx2torch reads every shape, slice and pad from a tensor.
A real run records what each such line is told, and the trace is then told the same.
"""

import copy
import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

_NUMBER = torch.ops.aten._local_scalar_dense.default  # Behind item(), bool(), and a tensor as an index.
_ARRAYS = (Tensor.numpy, Tensor.__array__)
_LIBRARIES = tuple(f"{Path(file).parent}/" for file in (torch.__file__, __file__))


class Recording:
    """Runs copies of the model: one to learn which buffers are state, and one for the answers."""

    def __init__(self, model: torch.nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self._inputs = arguments, keywords
        trial = copy.deepcopy(model)
        before = {name: (buffer, buffer._version) for name, buffer in trial.named_buffers()}
        self._outputs = _run(trial, copy.deepcopy(self._inputs))
        state = [n for n, (old, at) in before.items() if trial.get_buffer(n) is not old or old._version > at]

        # For each line and kind of read, in their order. None stands for a value that can change.
        self._answers: dict[Hashable, deque[Any]] = defaultdict(deque)
        trial, inputs = copy.deepcopy((model, self._inputs))
        self._varying = _storages([inputs, *map(trial.get_buffer, state)])  # Views share theirs.
        self._has_leaked = False  # A varying value has left its tensor, and may come back in any other.
        with _Calls(self._record), _Operators(self._record):
            _run(trial, inputs)

    def replay(self, export: Callable[[], ExportedProgram]) -> ExportedProgram:
        with _Calls(self._answer), _Operators(self._answer):
            program = export()
        # An answer that went to the wrong read would show here.
        outputs = _run(copy.deepcopy(program.module(check_guards=False)), copy.deepcopy(self._inputs))
        torch.testing.assert_close(outputs, self._outputs, rtol=1e-3, atol=1e-4, equal_nan=True)
        return program

    def _record(self, function: Any, args: Any, kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        is_random = torch.Tag.nondeterministic_seeded in getattr(function, "tags", ())
        varies = self._has_leaked or is_random or not self._varying.isdisjoint(_storages((args, kwargs)))
        if function in (_NUMBER, Tensor.tolist, *_ARRAYS):
            # A fake tensor makes its list number by number.
            answers = self._answers[_place(function in _ARRAYS)]
            answers += [None if varies else copy.copy(answer) for answer in pytree.tree_leaves(result)]
            self._has_leaked = varies
        elif varies:
            self._varying |= _storages(result)
        return result

    def _answer(self, function: Any, args: Any, kwargs: Any) -> Any:
        waiting = self._answers[_place(function in _ARRAYS)] if function in (_NUMBER, *_ARRAYS) else None
        answer = waiting.popleft() if waiting else None
        return function(*args, **kwargs) if answer is None else answer


_Handler = Callable[[Any, Any, Any], Any]


class _Operators(TorchDispatchMode):
    def __init__(self, handler: _Handler) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._handler = handler

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handler(function, args, kwargs or {})


class _Calls(TorchFunctionMode):
    """The reads that are no operators."""

    def __init__(self, handler: _Handler) -> None:
        super().__init__()
        self._handler = handler

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (Tensor.tolist, *_ARRAYS):
            return self._handler(function, args, kwargs or {})
        return function(*args, **(kwargs or {}))


def _run(module: torch.nn.Module, inputs: Any) -> list[Any]:
    with torch.no_grad():
        return pytree.tree_leaves(module(*inputs[0], **inputs[1]))


def _storages(nested: Iterable[Any]) -> set[torch.UntypedStorage]:
    return {leaf.untyped_storage() for leaf in pytree.tree_leaves(nested) if isinstance(leaf, Tensor)}


def _place(is_array: bool) -> Hashable:
    """The line of the model's own code that has led here."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return frame and (is_array, frame.f_code.co_filename, frame.f_lineno)
