"""Loads ExecuTorch's native parts, in the order that they need."""

import importlib
import sys
import warnings
from pathlib import Path
from types import ModuleType


def bindings() -> ModuleType:
    """Also loads the quantized kernels, which define the out variants of quantize and dequantize."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This API is experimental")
        module = importlib.import_module("executorch.extension.pybindings.portable_lib")
    importlib.import_module("executorch.kernels.quantized")
    return module


def bindings_file() -> Path:
    """The native module behind `bindings`, whose name changes with the release."""
    file = sys.modules[bindings().ExecuTorchProgram.__module__].__file__
    assert file is not None
    return Path(file)
