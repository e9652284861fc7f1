"""Quantize, compile and check PyTorch models for NXP's eIQ Neutron NPU.

program = neutrond.quantize(model, example_inputs, calibration)
result = neutrond.compile(program)
print(neutrond.verify(result, samples, model=model))
result.save("model.pte")
"""

import importlib
from typing import TYPE_CHECKING

from neutrond._client import Client
from neutrond._compile import analyze, compile
from neutrond._errors import (
    AccuracyError,
    Error,
    GateError,
    LimitError,
    ModelError,
    OptionError,
    RunError,
    ServerError,
    ToolchainError,
)
from neutrond._options import Options
from neutrond._report import Report
from neutrond._result import Result
from neutrond._version import VERSION

if TYPE_CHECKING:
    from neutrond._edge.partitioner import Partitioner
    from neutrond._edge.saving import save
    from neutrond._quantization.quantizer import Quantizer
    from neutrond._quantization.workflow import convert, prepare, quantize
    from neutrond._runtime.program import Method, load, run
    from neutrond._runtime.verification import Check, Difference, PartitionCheck, Verification
    from neutrond._runtime.verify import verify
    from neutrond._serial.board import Board
    from neutrond._serial.timing import Timing

__version__ = VERSION
__all__ = [
    "AccuracyError",
    "Board",
    "Check",
    "Client",
    "Difference",
    "Error",
    "GateError",
    "LimitError",
    "Method",
    "ModelError",
    "OptionError",
    "Options",
    "PartitionCheck",
    "Partitioner",
    "Quantizer",
    "Report",
    "Result",
    "RunError",
    "ServerError",
    "Timing",
    "ToolchainError",
    "Verification",
    "analyze",
    "compile",
    "convert",
    "load",
    "prepare",
    "quantize",
    "run",
    "save",
    "verify",
]

# These import PyTorch, which takes seconds and which the client does not need.
_LAZY_MODULES = {
    "_edge.partitioner": ("Partitioner",),
    "_edge.saving": ("save",),
    "_quantization.quantizer": ("Quantizer",),
    "_quantization.workflow": ("convert", "prepare", "quantize"),
    "_runtime.program": ("Method", "load", "run"),
    "_runtime.verification": ("Check", "Difference", "PartitionCheck", "Verification"),
    "_runtime.verify": ("verify",),
    "_serial.board": ("Board",),
    "_serial.timing": ("Timing",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        home = next((module for module, names in _LAZY_MODULES.items() if name in names), None)
        if home is None:
            raise AttributeError(f"module 'neutrond' has no attribute '{name}'")
        try:
            return getattr(importlib.import_module(f"neutrond.{home}"), name)
        except ModuleNotFoundError as missing:
            raise ModuleNotFoundError(
                f"neutrond.{name} needs {missing.name}. Install this package with its `torch` extra.",
                name=missing.name,
            ) from missing

    def __dir__() -> list[str]:
        return __all__
