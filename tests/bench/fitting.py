"""Times fitting beside a plain compile, by the CPU time of the daemon. It exits with 1 if a target is missed.

python -m tests.bench.fitting [MOBILENET_V2.pte]
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import torch

from tests.bench.timing import process_cpu
from tests.harness import Daemon
from tests.numerics.blocks import relu
from tests.numerics.layers import conv
from tests.numerics.quantized import call, q, sample
from tests.numerics.workbench import graph_of, write_pte

MOST_AGAINST_A_COMPILE = 10
MOST_FOR_TEN_TIMES_THE_LAYERS = 15


def write_bottlenecks(path: Path, blocks: int) -> Path:
    """Each has three layers, and must run in bands."""
    torch.manual_seed(0)
    x = sample(1, 4, 32, 16)
    grid = x.grid  # Fixed, or the sums would overflow.
    for _ in range(blocks):
        y = conv(relu(conv(relu(conv(x, 24)), 24, 3, 1, 1, groups=24)), 4)
        x = q(call("add.Tensor", q(y), x), grid)
    return write_pte(graph_of(x).text(), path)


def seconds(daemon: Daemon, model: Path, *flags: str) -> float:
    ports = "--int8-inputs", "--channels-last-inputs"
    runs = []
    for _ in range(7):
        before = process_cpu(daemon.pid)
        daemon.cli.compile(model, daemon.folder / "out.pte", "--no-cache", *ports, *flags)
        runs.append(process_cpu(daemon.pid) - before)
    return statistics.median(runs)


def holds(what: str, first: float, second: float, most: int) -> bool:
    print(f"{what}: {1000 * first:.0f} ms and {1000 * second:.0f} ms, {second / first:.1f} times, of {most}")
    return second <= most * first


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mobilenet", nargs="?", type=Path, help="a quantized MobileNetV2 at 224x224")
    mobilenet = parser.parse_args().mobilenet
    with Daemon() as daemon, tempfile.TemporaryDirectory() as folder:
        stacks = [write_bottlenecks(Path(folder, f"{blocks}.pte"), blocks) for blocks in (50, 500)]
        short, long = (seconds(daemon, stack, "--max-temp-pool=12KiB") for stack in stacks)
        good = holds("Fitting 150 and 1,500 layers", short, long, MOST_FOR_TEN_TIMES_THE_LAYERS)
        if mobilenet:
            plain, fitted = seconds(daemon, mobilenet), seconds(daemon, mobilenet, "--max-ram=400KiB")
            good &= holds("Compiling and fitting MobileNetV2", plain, fitted, MOST_AGAINST_A_COMPILE)
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
