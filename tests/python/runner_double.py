"""A double of nxp_executor_runner. It has that program's flags and files, but it is no simulator.

It runs the LiteRT models that the SDK double left in the payloads.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.harness import runner
from tests.sdk_double import decode


def main() -> None:
    parser = argparse.ArgumentParser()
    for flag in ("--model", "--inputs", "--output", "--firmware"):
        parser.add_argument(flag, required=True)
    flags = parser.parse_args()
    method = runner.Program(Path(flags.model).read_bytes(), decode).forward
    for folder in map(Path, flags.inputs.split(",")):
        inputs = []
        for file, port in zip(sorted(folder.iterdir()), method.inputs, strict=True):
            stored = np.fromfile(file, port.dtype).reshape([port.shape[axis] for axis in port.dim_order])
            inputs.append(stored.transpose(np.argsort(port.dim_order)))
        results = Path(flags.output, folder.name)
        results.mkdir(parents=True)
        for position, (output, port) in enumerate(zip(method.run(inputs), method.outputs, strict=True)):
            (results / f"{position:04}.bin").write_bytes(output.transpose(port.dim_order).tobytes())


if __name__ == "__main__":
    main()
