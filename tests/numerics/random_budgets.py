"""Compiles random graphs under random budgets for RAM. Each must give the bytes that it gives without one,
or be refused.

    python -m tests.numerics.random_budgets --count 5000

It prints each fault, and exits with 1 if there is any.
"""

import argparse
import random
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch

import neutrond
from tests.harness import Daemon
from tests.harness.pte import require
from tests.harness.runner import Array, Decoder, Program, decode_reference
from tests.numerics import blocks
from tests.numerics.generator import take_step
from tests.numerics.graph import Graph, Value
from tests.numerics.quantized import dq, sample
from tests.numerics.scene import Scene
from tests.numerics.steps import codes
from tests.numerics.workbench import write_pte

MAX_ELEMENTS = 40_000
# Each option, and how often it is given.
OPTIONS = [
    ("int8_outputs", True, 0.3),
    ("channels_last_inputs", True, 0.3),
    ("channels_last_outputs", True, 0.2),
    ("layout_conversion", "cpu", 0.15),
]


def _block(s: Scene, x: Value) -> Value:
    x, wide = codes(x), s.choice([8, 12, 17, 24, 32])
    if x.rank == 2:
        return blocks.attention(x, s.randint(1, 4))
    if x.rank == 3 and s.chance(0.5):
        return blocks.causal(x, wide, s.choice([1, 2, 4, 16]))
    if x.rank == 4 and s.chance(0.2):
        return blocks.fire(x, wide)
    if x.rank == 4 and s.chance(0.4) and x.shape[2] % 2 == x.shape[3] % 2 == 0:
        return blocks.hourglass(x, wide, s.chance(0.5))
    kernel, (stride, dilation) = s.choice([2, 3, 3, 5]), s.numbers(2, 1, 1, 1, 2)
    return blocks.bottleneck(x, wide, kernel, stride, dilation, gated=s.chance(0.3))


def generate(seed: int) -> tuple[Graph, dict[str, Any]]:
    """Larger tensors than the other generator's, and longer chains on the NPU."""
    torch.manual_seed(seed)
    s = Scene(seed)
    batch, channels = s.choice([1, 1, 1, 2]), s.choice([1, 2, 3, 4, 8])
    image = [batch, channels, s.randint(6, 30), s.randint(4, 16)]
    sequence, tokens = [batch, channels, s.randint(20, 200)], [s.randint(8, 48), s.choice([4, 8, 12])]
    s.values.append(sample(*s.choice([image, image, image, image, sequence, tokens])))
    for _ in range(s.randint(2, 8)):
        x = s.values[-1]
        has_room = (
            x.rank in (2, 3, 4)
            and x.data.numel() < 4000
            and x.shape[0] < 64
            and min(x.shape[2:], default=2) > 1
        )
        s.values += [_block(s, x)] if has_room and s.chance(0.25) else take_step(s, MAX_ELEMENTS)
    outputs = [s.values[-1], *(value for value in s.values[:-1] if s.chance(0.12))]
    return Graph(map(dq, outputs)), {name: value for name, value, odds in OPTIONS if s.chance(odds)}


def outputs_of(pte: bytes, graph: Graph, decode: Decoder = decode_reference) -> list[bytes]:
    """With LiteRT's own memory plan, which reuses buffers."""
    method = Program(pte, decode).forward
    for partition in method.partitions:
        partition.keeps_results = False
    inputs: list[Array] = [value.data.numpy() for value in graph.inputs]
    return [np.ascontiguousarray(output).tobytes() for output in method.run(inputs)]


def try_seed(client: neutrond.Client, folder: Path, seed: int) -> str:
    """Raises at a fault. Returns "fitted", "refused", or "unchanged" if no budget would matter."""
    graph, options = generate(seed)
    model = write_pte(graph.text(), folder / "graph.pte")

    def compiled(**budget: Any) -> neutrond.Result | neutrond.GateError:
        try:
            with warnings.catch_warnings(action="ignore"):
                return neutrond.compile(model, server=client, toolchain="reference", **options, **budget)
        except neutrond.GateError as error:
            return error

    dice = random.Random(seed)
    gate, figure = dice.choice([("max_ram", "ram"), ("max_temp_pool", "temp_pool")])
    plain, tightest = compiled(), compiled(**{gate: 0})
    assert isinstance(plain, neutrond.Result)
    assert tightest.report is not None
    most, least = (getattr(report.message.memory, figure).bytes for report in (plain.report, tightest.report))
    require(least <= most, f"fitting raised {figure} from {most} to {least}")
    if least == most:
        return "unchanged"
    budget = dice.choice([least, dice.randrange(least - (most - least) // 8, most)])
    fitted = compiled(**{gate: max(budget, 0)})
    if isinstance(fitted, neutrond.GateError):
        require(budget < least, f"{gate}={budget} is refused, though {least} can be reached")
        return "refused"
    require(getattr(fitted.report.message.memory, figure).bytes <= budget, f"{gate}={budget} is not met")
    require(
        outputs_of(fitted.pte, graph) == outputs_of(plain.pte, graph), f"{gate}={budget} changes the outputs"
    )
    return "fitted"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    outcomes: Counter[str] = Counter()
    with Daemon() as daemon, tempfile.TemporaryDirectory() as folder:
        client = neutrond.Client(daemon.address)
        for seed in range(arguments.first, arguments.first + arguments.count):
            try:
                outcomes[try_seed(client, Path(folder), seed)] += 1
            except Exception as error:
                outcomes["faults"] += 1
                print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
            if not daemon.alive:
                daemon.start()
    print(", ".join(f"{outcomes[name]} {name}" for name in ("fitted", "refused", "unchanged", "faults")))
    return 1 if outcomes["faults"] else 0


if __name__ == "__main__":
    sys.exit(main())
