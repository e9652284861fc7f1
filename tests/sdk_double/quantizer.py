"""ExecuTorch's own Neutron quantizer, which imports NXP's SDK only to ask for the chip's dimensions."""

import importlib
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from tests.sdk_double import SdkDouble

Inputs = tuple[torch.Tensor, ...]


@cache
def _import_double() -> None:
    with tempfile.TemporaryDirectory() as folder:
        packages = SdkDouble(Path(folder), "3.2.1").package.parent
        with mock.patch.object(sys, "path", [str(packages), *sys.path]):
            for module in ("neutron_compiler", "neutron_library_utils"):
                importlib.import_module(f"eiq_neutron_sdk.{module}")


def quantize(model: torch.nn.Module, example: Inputs, calibration: Iterable[Inputs]) -> Any:
    _import_double()
    from executorch.backends.nxp.backend.neutron_target_spec import NeutronTargetSpec
    from executorch.backends.nxp.quantizer.neutron_quantizer import NeutronQuantizer
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    quantizer = NeutronQuantizer(NeutronTargetSpec("imxrt700"))
    observed = prepare_pt2e(torch.export.export(model, example).module(), quantizer)
    for inputs in calibration:
        observed(*inputs)
    return convert_pt2e(observed)


def register_quantized_kernels() -> None:
    """to_executorch needs the out variants of quantize and dequantize."""
    import executorch.extension.pybindings.portable_lib
    import executorch.kernels.quantized  # noqa: F401
