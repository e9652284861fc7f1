"""Random graphs of views, state and in-place kernels, where a wrong alias or plan gives a wrong number."""

import random

import pytest
import torch

from tests.compiler.executorch.programs import rewrite, run, to_pte

SHAPES = [(24,), (4, 6), (1, 24), (6, 1, 4), (1, 2, 3, 4), (1, 4, 1, 6), (2, 3, 4, 1)]
CHANNELS_LAST = "@[0,2,3,1]"
CALLS = 3


def numbers(items):
    return str(list(items)).replace(" ", "")


class RandomGraph:
    """Builds a graph's text, and beside it the steps that compute it on tensors that never share memory."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.steps, self.shapes = [], [], {}
        self.live, self.constants, self.initial = [], set(), {}
        self.state = {}  # For each buffer, the value that holds its bytes now.
        self.inputs = [self.define("input {}" + self.maybe_unplanned(), self.shape()) for _ in range(2)]
        for kind in ("const", "state", "state"):
            data = torch.tensor([float(self.random.randint(-9, 9)) for _ in range(24)]).view(self.shape())
            name = self.define(f'{kind} {{}} hex"{data.numpy().tobytes().hex()}"', data.shape)
            self.initial[name] = data
            self.constants.add(name) if kind == "const" else self.state.update({name: name})
        for _ in range(self.random.randint(3, 25)):
            self.random.choice([self.view, self.view, self.permute, self.clone, self.add, self.overwrite])()
        self.outputs = [self.output() for _ in range(3)]
        self.lines.append("return " + ", ".join(self.outputs))

    def shape(self):
        return self.random.choice(SHAPES)

    def pick(self):
        return self.random.choice(self.live[-4:] if self.random.random() < 0.5 else self.live)

    def maybe_unplanned(self):
        return " caller_allocated" if self.random.random() < 0.3 else ""

    def define(self, statement, shape, compute=None, *operands):
        name = f"%v{len(self.shapes)}"
        self.lines.append(f"{name} = " + statement.format(f"f32{numbers(shape)}"))
        self.shapes[name] = tuple(shape)
        self.live.append(name)
        if compute:
            self.steps.append((name, compute, operands))
        return name

    def view(self, x=None, shape=None, attributes=""):
        x, shape = x or self.pick(), shape or self.shape()
        statement = f"aten::view_copy.out({x}, {numbers(shape)}) : {{}}{attributes}"
        return self.define(statement, shape, lambda t: t.reshape(shape), x)

    def permute(self, x=None, dims=None, attributes=""):
        x = x or self.pick()
        dims = dims or self.random.sample(range(len(self.shapes[x])), len(self.shapes[x]))
        statement = f"aten::permute_copy.out({x}, {numbers(dims)}) : {{}}{attributes}"
        return self.define(statement, [self.shapes[x][d] for d in dims], lambda t: t.permute(dims), x)

    def clone(self):
        x = self.pick()
        self.define(f"aten::clone.out({x}, none) : {{}}", self.shapes[x], torch.clone, x)

    def add(self):
        x = self.pick()
        y = self.view(shape=self.shapes[x])
        self.define(f"aten::add.out({x}, {y}, 2) : {{}}", self.shapes[x], lambda a, b: a + 2 * b, x, y)

    def overwrite(self):
        target = self.random.choice([self.pick(), *self.state.values()])
        if target in self.constants:
            return
        source = self.view(shape=self.shapes[target])
        statement = f"aten::copy_({target}, {source}, false) : {{}} overwrites={target}"
        result = self.define(statement, self.shapes[target], torch.clone, source)
        self.live.remove(target)
        self.state = {name: result if holder == target else holder for name, holder in self.state.items()}

    def output(self):
        if self.random.random() < 0.6:
            return self.view(attributes=self.maybe_unplanned())
        result = self.permute(
            self.view(shape=(2, 3, 2, 2)), [0, 3, 1, 2], CHANNELS_LAST + self.maybe_unplanned()
        )
        self.live.remove(result)  # The portable kernels do not mix dim orders.
        return result

    def evaluate(self, calls):
        values, results = dict(self.initial), []
        for inputs in calls:
            values.update(zip(self.inputs, inputs, strict=True))
            for name, compute, operands in self.steps:
                values[name] = compute(*(values[operand] for operand in operands))
            results.append([values[name] for name in self.outputs])
            values.update({name: values[holder] for name, holder in self.state.items()})
        return results


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_sharing_memory_never_changes_a_result(first_seed):
    for seed in range(first_seed, first_seed + 50):
        graph = RandomGraph(seed)
        torch.manual_seed(seed)
        calls = [[torch.randint(-9, 9, graph.shapes[x]).float() for x in graph.inputs] for _ in range(CALLS)]
        text = "\n".join(graph.lines)
        written = to_pte(text)
        for program in (written, rewrite(written)):
            torch.testing.assert_close(
                run(program, calls), graph.evaluate(calls), msg=f"seed {seed}:\n{text}"
            )
