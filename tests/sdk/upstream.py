"""Has ExecuTorch's own backend work with the SDK double, which must be on the path.

In the current directory it makes upstream.payload from partition.tflite and ports.json, and upstream.pte
from a model of its own.
"""

import json
from pathlib import Path

import executorch.extension.pybindings.portable_lib
import executorch.kernels.quantized  # noqa: F401 - registers the quantize kernels' out variants
import torch
from executorch.backends.nxp.backend.data_format import DataFormat
from executorch.backends.nxp.nxp_backend import PayloadComposer
from executorch.backends.nxp.tests.executorch_pipeline import to_quantized_executorch_program

try:
    from executorch.backends.nxp.backend.neutron_compiler_manager import NeutronCompilerManager

    convert = NeutronCompilerManager().compile
except ImportError:
    from executorch.backends.nxp.backend.neutron_converter_manager import NeutronConverterManager

    convert = NeutronConverterManager().convert


def main() -> None:
    ports = json.loads(Path("ports.json").read_text())
    formats = {
        side: {
            p["name"]: DataFormat.CHANNELS_LAST if p.get("channelsLast") else DataFormat.FORMATLESS
            for p in ports[side]
        }
        for side in ("inputs", "outputs")
    }
    converted = convert(Path("partition.tflite").read_bytes(), "imxrt700", "tag")
    Path("upstream.payload").write_bytes(PayloadComposer().get_binary_payload(formats, converted))

    model = torch.nn.Sequential(torch.nn.Conv2d(4, 8, 3), torch.nn.ReLU()).eval()
    Path("upstream.pte").write_bytes(to_quantized_executorch_program(model, (1, 4, 9, 7)).buffer)


if __name__ == "__main__":
    main()
