"""Reads the files of torch.export.save, and says what to do with a model in another format."""

import os
import zipfile
from pathlib import Path
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # Defines the operators of a quantized program.
from torch.export import ExportedProgram

from neutrond._errors import ModelError
from neutrond._files import PathLike

_SAVE_ADVICE = "Save the model with torch.export.save(torch.export.export(model.eval(), inputs), path)."
_ADVICE = {
    ".onnx": "It is an ONNX model. Install onnx2torch, and pass onnx2torch.convert(path).eval() instead.",
    ".tflite": (
        "It is a LiteRT model, which needs no ExecuTorch: NXP's neutron-converter takes an int8 one, for "
        "TensorFlow Lite Micro. To use neutrond, start from the PyTorch model that it was made from."
    ),
    ".pte": "It is an ExecuTorch program, too late to quantize. Pass the model that it was made from.",
}


def loaded(model: Any) -> Any:
    """The program in a file, for a path. Anything else as it is."""
    return read_program(model) if isinstance(model, str | os.PathLike) else model


def read_program(path: PathLike) -> ExportedProgram:
    """PyTorch may unpickle parts of the file, so it is never sent to the daemon."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                names = {name.rpartition("/")[2] for name in archive.namelist()}
        except zipfile.BadZipFile:
            names = set()
        if names.isdisjoint(("archive_format", "serialized_exported_program.json")):
            advice = _ADVICE.get(Path(path).suffix.lower(), _SAVE_ADVICE)
            raise ModelError(f"{path} is not a whole .pt2 file of an exported program. {advice}")
        file.seek(0)
        try:
            return torch.export.load(file)
        except Exception as error:  # It raises whatever its readers do.
            raise ModelError(
                f"PyTorch {torch.__version__} cannot load {path}: {error} Use the release that saved it, or "
                "export it again."
            ) from error
