"""Makes a random quantized graph, and options to compile it with, from a seed."""

import torch

from tests.numerics.graph import Graph, Value
from tests.numerics.quantized import dq, sample
from tests.numerics.scene import Scene, Unfit
from tests.numerics.steps import STEPS

MAX_ELEMENTS = 6000
MAX_RANK = 6
# Each flag, and how often it is given.
FLAGS = {
    "--no-rewrites": 0.1,
    "--int8-inputs": 0.1,
    "--int8-outputs": 0.1,
    "--channels-last-inputs": 0.12,
    "--channels-last-outputs": 0.12,
    "--layout-conversion=cpu": 0.25,
}


def _first_input(s: Scene) -> Value:
    rank = s.choice([1, 2, 3, 3, 4, 4, 4, 4, 4, 4, 4, 5])
    shape = [s.choice([1, 1, 2]), s.choice([1, 2, 3, 4, 6, 8]), *s.numbers(3, 1, 2, 3, 4, 5, 6, 7, 8, 9)]
    low, high = s.choice([(-1, 3), (-4, 1), (0, 1), (-1, 1), (-8, 20), (-3, -1)])
    if s.chance(0.1):  # LiteRT has other kernels for wide tensors.
        shape[1] = s.choice([16, 24, 33])
    return sample(*shape[:rank], low=low, high=high, channels_last=rank == 4 and s.chance(0.3))


def _is_usable(value: Value, max_elements: int) -> bool:
    """A dilated pool can give infinities, which have no grid."""
    fits = 0 < value.data.numel() <= max_elements and value.rank <= MAX_RANK
    return fits and bool(value.data.isfinite().all())


def take_step(s: Scene, max_elements: int = MAX_ELEMENTS) -> list[Value]:
    while True:
        x = s.values[-1] if s.chance(0.7) else s.choice(s.values)
        [step] = s.choices(list(STEPS), list(STEPS.values()))
        try:
            made = step(s, x)
        except (Unfit, RuntimeError):  # PyTorch refuses a window that is larger than its input, and the like.
            continue
        values = made if isinstance(made, list) else [made]
        if all(_is_usable(value, max_elements) for value in values):
            return values


def generate(seed: int) -> tuple[Graph, list[str]]:
    torch.manual_seed(seed)
    s = Scene(seed)
    s.values.append(_first_input(s))
    for _ in range(s.randint(1, 14)):
        s.values += take_step(s)

    used = {value for node in Graph(s.values).nodes for value in node.inputs}
    outputs = [value for value in s.values if value not in used or s.chance(0.08)]
    graph = Graph(map(dq, s.sample(outputs, len(outputs))))
    flags = [flag for flag, probability in FLAGS.items() if s.chance(probability)]
    operators = [node.op for node in graph.nodes if node.op.startswith("aten::")]
    if operators and s.chance(0.15):
        flags.append(f"--exclude-operator={s.choice(operators)}")
    return graph, flags
