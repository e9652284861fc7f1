"""Programs of the real exporter compute the same in the real runtime after we have rewritten them."""

from pathlib import Path

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

from tests.compiler.executorch.programs import (
    Function,
    Refused,
    assert_survives,
    export,
    lower,
    rewrite,
    run,
    to_text,
)
from tests.harness import pte

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def kernels(program, method="forward"):
    return [call.op for call in pte.parse(program)[method].calls]


def plans(program):
    """As ExecuTorch's own parser sees them."""
    return {plan.name: plan for plan in deserialize_pte_binary(program).program.execution_plan}


def views(self, x):
    a = x.view(6, 4).sin()
    b = a.cos().exp()  # As large as `a`, so that the plan reuses places.
    c = b.view(4, 6) * self.weight.view(4, 6)
    return c.unsqueeze(0).permute(1, 0, 2).tanh().squeeze(1), (b + a).view(24)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"remove_view_copy": False},
        {"memory_planning_pass": MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)},
    ],
    ids=["elided", "copied", "caller_allocated"],
)
def test_views_of_inputs_constants_and_activations(config):
    x = torch.randn(2, 3, 4)
    rewritten = assert_survives(export(Function(views, weight=torch.randn(24)), (x,), **config), [x])
    copies = [op for op in kernels(rewritten) if op.endswith("_copy")]
    # Only an output that the caller allocates still needs a copy.
    assert len(copies) == (2 if "memory_planning_pass" in config else 0)


def test_every_kind_of_argument_and_result():
    def body(self, x, count, index):
        first, second = x.split([1, 3], dim=1)
        pooled, where = torch.nn.functional.max_pool2d(x, 2, return_indices=True)
        return (
            torch.cat([second, first, x[:, :0]], dim=1) * count,
            pooled.clamp(min=-0.0),
            where,
            torch.nn.functional.gelu(x, approximate="tanh"),
            torch.nn.functional.interpolate(x, scale_factor=2.0),
            x[:, :, index],
            x.topk(2).values.sum() > 0,
            x,
        )

    inputs = (torch.randn(1, 4, 6, 8), 3, torch.tensor([4, 1]))
    assert_survives(export(Function(body), inputs), inputs)


def test_channels_last():
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 5, 3), torch.nn.ReLU(), torch.nn.Conv2d(5, 4, 1))
    x = torch.randn(2, 3, 7, 9).to(memory_format=torch.channels_last)
    program = export(model.to(memory_format=torch.channels_last), (x,))
    assert "f32[2,4,5,7]@[0,2,3,1]" in to_text(assert_survives(program, [x]))


def stream(self, x):
    window = torch.cat([self.history.view(2, 3), x])
    self.history.copy_(window[1:].reshape(6))
    self.count.add_(1)
    return window * self.count


def streaming_model():
    return Function(stream, history=torch.arange(6.0), count=torch.full((1,), 2.0))


def test_state_lasts_from_call_to_call():
    calls = [[torch.randn(1, 3)] for _ in range(4)]
    passes = [InitializedMutableBufferPass(["history", "count"])]
    program = export(streaming_model(), tuple(calls[0]), passes=passes)
    rewritten = assert_survives(program, *calls)
    eager = streaming_model()
    torch.testing.assert_close(run(rewritten, calls), [[eager(*inputs)] for inputs in calls])
    assert "state f32[6] {0,1,2,3,4,5}" in to_text(rewritten)


def test_state_that_the_caller_allocates_keeps_its_name():
    planning = MemoryPlanningPass(alloc_mutable_buffers=False)
    program = export(
        streaming_model(), (torch.ones(1, 3),), memory_planning_pass=planning, emit_mutable_buffer_names=True
    )
    assert 'state f32[6] caller_allocated known_as="history"' in to_text(rewrite(program))


def test_in_place_kernels_and_changed_inputs():
    def body(self, x, index):
        self.cache[index] = x
        x.mul_(2)
        return self.cache.sum(0) + x

    calls = [[torch.randn(1, 3), torch.tensor([row])] for row in (2, 0, 2)]
    passes = [InitializedMutableBufferPass(["cache"])]
    module = Function(body, cache=torch.ones(4, 3))
    program = export(module, tuple(calls[0]), passes=passes, run_reinplace_pass=True)
    assert "aten::index_put_" in kernels(assert_survives(program, *calls))


def test_several_methods_share_their_weights():
    x, weight = torch.randn(4, 64), torch.randn(64, 64)
    bodies = {"encode": lambda self, x: x @ self.weight, "decode": lambda self, x: (x @ self.weight).relu()}
    programs = {
        name: torch.export.export(Function(body, weight=weight), (x,)) for name, body in bodies.items()
    }
    constants = {"rate": 16000, "gain": 0.5, "window": torch.arange(3)}
    program = lower(programs, constant_methods=constants)
    for method in bodies:
        rewritten = assert_survives(program, [x], method=method)
    for method in constants:
        assert_survives(program, [], method=method)
    assert len(rewritten) < 1.5 * weight.nbytes
    assert plans(rewritten)["encode"].container_meta_type == plans(program)["encode"].container_meta_type


@pytest.mark.parametrize("named", [True, False])
def test_methods_that_share_state_still_do(named):
    def store(self, x):
        self.first.add_(x)
        self.second.add_(x.sum())
        return x * 2

    def load(self, x):
        return self.second * x

    buffers = {"first": torch.zeros(5), "second": torch.zeros(2, 1)}
    programs = {
        body.__name__: torch.export.export(Function(body, **buffers), (torch.ones(5),))
        for body in (store, load)
    }
    planning = MemoryPlanningPass(share_mutable_buffers=True)
    methods = pte.parse(
        rewrite(lower(programs, memory_planning_pass=planning, emit_mutable_buffer_names=named))
    )
    places = [{t.shape: t.offset for t in method.tensors if t.arena == 2} for method in methods.values()]
    assert places[0][2, 1] == places[1][2, 1]
    assert methods["store"].arena_sizes[2] == methods["load"].arena_sizes[2] == 48


class Branches(torch.nn.Module):
    """XNNPACK gets partitions with several inputs and outputs, between kernels that it does not take."""

    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)

    def forward(self, x):
        y = x.erf().atan()
        a = self.first(y.view(6, 8)).relu()
        b = self.second(a)
        return self.first(a.erf() + b.atan().view(8, 6).erf().view(6, 8))


@pytest.mark.parametrize("in_segments", [True, False])
def test_another_backends_delegates_and_named_data(in_segments):
    x = torch.randn(2, 24)
    program = export(
        Branches(), (x,), partitioner=[XnnpackPartitioner()], extract_delegate_segments=in_segments
    )
    text = to_text(assert_survives(program, [x]))
    assert text.count('delegate "XnnpackBackend"') >= 2
    assert text.startswith("data ")
    assert text == to_text(program)


def test_source_lines_reach_the_graph():
    class Sine(torch.nn.Module):
        def forward(self, x):
            return x.sin()

    text = to_text(export(Sine(), (torch.ones(2),), emit_stacktrace=True))
    line = Sine.forward.__code__.co_firstlineno + 1
    assert f'{Path(__file__).name}", {line}, "forward", "return x.sin()")\n' in text


@pytest.mark.parametrize(
    ("body", "options", "complaint"),
    [
        (
            lambda self, x: x.sin(),
            {"dynamic_shapes": (({0: torch.export.Dim("n", max=8)},),)},
            "dynamic shapes",
        ),
        (lambda self, x: x.nonzero(), {}, "dynamic shapes"),
        (lambda self, x: x + x.long().sum().item(), {}, r"Tensor\.item\(\)"),
        (lambda self, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), {}, "control flow"),
        (lambda self, x: x * self.weight, {"external_constants": True}, "external weights"),
    ],
    ids=["dynamic", "data_dependent", "item", "cond", "external"],
)
def test_what_cannot_be_compiled_is_named(body, options, complaint):
    program = export(Function(body, weight=torch.ones(3)), (torch.ones(4, 3),), **options)
    with pytest.raises(Refused, match=complaint):
        rewrite(program)


def test_files_that_pytorch_saves_are_named(tmp_path):
    torch.export.save(torch.export.export(torch.nn.ReLU(), (torch.ones(2),)), tmp_path / "model.pt2")
    with pytest.raises(Refused, match=r"\.pt2"):
        rewrite((tmp_path / "model.pt2").read_bytes())
    torch.save({}, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(Refused, match="pickle"):
        rewrite((tmp_path / "old.pt").read_bytes())
