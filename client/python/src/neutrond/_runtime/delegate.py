"""The host of delegate.cpp: it runs each partition's model in LiteRT."""

import ctypes
import functools
import importlib
import itertools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from neutrond import _executorch
from neutrond._errors import RunError
from neutrond._runtime.build import delegate_library

# Receives the bytes of each argument of a delegate call, once the call is done.
Observer = Callable[[list[bytes]], None]


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))


_Buffers = ctypes.POINTER(_Buffer)
_Open = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_size_t)
_Invoke = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_int64, _Buffers, ctypes.c_size_t)
_Observe = ctypes.CFUNCTYPE(None, _Buffers, ctypes.c_size_t)
_Close = ctypes.CFUNCTYPE(None, ctypes.c_int64)
_Complain = ctypes.CFUNCTYPE(None, ctypes.c_char_p)


class _Host(ctypes.Structure):
    _fields_ = (
        ("open", _Open),
        ("invoke", _Invoke),
        ("observe", _Observe),
        ("close", _Close),
        ("complain", _Complain),
    )


class _CallInProgress(threading.local):
    observer: Observer | None = None
    failure: BaseException | None = None


_call = _CallInProgress()
_interpreters: dict[int, Any] = {}
_handles = itertools.count(1)
_registration = threading.Lock()


def _keeping_failures(callback: Callable[..., Any]) -> Callable[..., Any]:
    """An exception cannot cross C++, so it waits for `calling`."""

    def guarded(*arguments: Any) -> Any:
        try:
            return callback(*arguments)
        except BaseException as failure:
            _call.failure = failure
            return 0

    return guarded


def _open(model: int, size: int) -> int:
    # XNNPACK would replace LiteRT's integer kernels with its own, which round differently.
    interpreter = Interpreter(
        model_content=ctypes.string_at(model, size),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    handle = next(_handles)
    _interpreters[handle] = interpreter, interpreter.get_input_details(), interpreter.get_output_details()
    return handle


def _invoke(handle: int, buffers: Any, count: int) -> bool:
    interpreter, inputs, outputs = _interpreters[handle]
    sizes = [buffer.size for buffer in buffers[:count]]
    if sizes != [np.prod(port["shape"]) for port in inputs + outputs]:
        raise RunError("A delegate call's tensors do not have the sizes of its model's ports.")
    for port, buffer in zip(inputs, buffers[: len(inputs)], strict=True):
        data = np.frombuffer(ctypes.string_at(buffer.data, buffer.size), np.int8)
        interpreter.set_tensor(port["index"], data.reshape(port["shape"]))
    interpreter.invoke()
    for port, buffer in zip(outputs, buffers[len(inputs) : count], strict=True):
        ctypes.memmove(buffer.data, interpreter.get_tensor(port["index"]).tobytes(), buffer.size)
    return True


def _observe(buffers: Any, count: int) -> None:
    if _call.observer:
        _call.observer([ctypes.string_at(buffer.data, buffer.size) for buffer in buffers[:count]])


def _complain(message: bytes) -> None:
    raise RunError(message.decode())


_HOST = _Host(
    _Open(_keeping_failures(_open)),
    _Invoke(_keeping_failures(_invoke)),
    _Observe(_keeping_failures(_observe)),
    _Close(_interpreters.pop),
    _Complain(_keeping_failures(_complain)),
)
# The runtime may destroy a method while Python shuts down, after this module has gone.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_HOST))


def runtime() -> Any:
    """ExecuTorch's runtime, with the reference backend and the quantized kernels."""
    with _registration:
        return _load_runtime()


@functools.cache
def _load_runtime() -> Any:
    if sys.platform == "win32":
        raise RunError("Running a program needs Linux or macOS. On Windows, use WSL.")
    library = delegate_library(_executorch.bindings_file())
    try:
        register = ctypes.CDLL(str(library)).neutrond_register_reference_backend
    except OSError as error:
        raise RunError(f"This build of ExecuTorch does not take an outside delegate: {error}") from None
    register.restype = ctypes.c_bool
    if not register(ctypes.byref(_HOST)):
        raise RunError("ExecuTorch refused the reference backend: it has one already, or too many backends.")
    return importlib.import_module("executorch.runtime").Runtime.get()


@contextmanager
def calling(what: str, observer: Observer | None = None) -> Iterator[None]:
    """Surrounds a call into the runtime, which reports a delegate's failure only as a number."""
    _call.observer, _call.failure = observer, None
    try:
        yield
    except RuntimeError as error:
        cause: BaseException | None = _call.failure
        if cause is not None and not isinstance(cause, Exception):
            raise cause from None
        raise RunError(f"ExecuTorch could not {what}: {cause or error}") from cause or error
    finally:
        _call.observer = None
