"""Loads ExecuTorch's native parts, in the order that they need."""

import importlib
import warnings
from types import ModuleType


def bindings() -> ModuleType:
    """Also loads the quantized kernels, which define the out variants of quantize and dequantize."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This API is experimental")
        module = importlib.import_module("executorch.extension.pybindings.portable_lib")
    importlib.import_module("executorch.kernels.quantized")
    return module
