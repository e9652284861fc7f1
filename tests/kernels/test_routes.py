"""Exported models meet the same rewrites and refusals on every way to a .pte file."""

import inspect
import re

import pytest
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import nn
from torch.utils import _pytree as pytree

import neutrond
from tests.kernels.calls import channels_last, difference
from tests.numerics.workbench import write_pte
from tests.python.lowering import by_partitioner, by_partitioner_and_compile, through_executorch

pytestmark = [pytest.mark.usefixtures("server"), pytest.mark.filterwarnings("ignore:nothing runs on the NPU")]
IMAGE = torch.randn(2, 4, 6, 8, generator=torch.Generator().manual_seed(0))
ORDERS = {"contiguous": IMAGE, "channels-last": channels_last(IMAGE)}
TRANSPOSED = IMAGE.transpose(2, 3).contiguous().transpose(2, 3)
GAINS = torch.tensor([0.5, -2.0, 3.0, 1.5])


def rounded(x):
    ops, limits = torch.ops.quantized_decomposed, (0.25, 3, -128, 127, torch.int8)
    return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *limits), *limits)


class Net(nn.Module):
    """A layer that the NPU computes exactly, and then `tail` on the CPU."""

    def __init__(self, tail):
        super().__init__()
        self.tail = tail

    def forward(self, x):
        return self.tail(rounded(F.max_pool2d(rounded(x), 3, 1, 1)))


def exported(tail, x=IMAGE):
    return torch.export.export(Net(tail), (x,))


def edge_of(program):
    return to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))


def assert_right(pte, tail, x=IMAGE):
    assert difference(neutrond.run(pte, x), pytree.tree_leaves(Net(tail)(x))) is None


def minds_dim_orders(x):
    return (
        *(x.flip(-1), F.layer_norm(x, [8]), F.group_norm(x, 2), x.argmax(1), x.topk(2, 2).values),
        *(
            x.cumsum(2),
            x.roll(1, 1),
            x.repeat(1, 2, 1, 1),
            x / GAINS.view(4, 1, 1),
            x.sin().flip(1).exp() + x,
        ),
        *(
            x.masked_fill(x[:, :1] > 1, -9).softmax(1),
            torch.where(x > 0, x, GAINS[0]),
            (x.abs() + 1).log().rsqrt(),
        ),
        *(torch.cat([x, x.mean(1, keepdim=True)], 1)[:, 2:], x.mean((2, 3), keepdim=True).cos() * x),
        *(x.flatten(1) @ torch.ones(192, 2), torch.minimum(x, x.transpose(2, 3).sum(2).unsqueeze(-1)).long()),
        *(
            F.pixel_shuffle(x.sin(), 2),
            F.pad(x.sin(), [1, 1, 0, 2], mode="replicate"),
            torch.ones_like(x) - x,
        ),
    )


def lacks_kernels(x):
    return (
        *(F.adaptive_max_pool2d(x, 1), F.adaptive_max_pool2d(x, (4, 3), return_indices=True)),
        *(
            F.local_response_norm(x, 3),
            F.avg_pool3d(x, 2),
            F.max_pool3d(x.unsqueeze(1), 2),
            F.adaptive_max_pool1d(x[0], 3),
        ),
        *(x.sort(1), x.argsort(-1, descending=True), x.median(), x.median(2), x.cumprod(1), x.cummax(3)),
    )


def differs(x):
    return F.interpolate(x, scale_factor=1.1), x.long() % -3, F.pad(x.sin(), [-1, 1])


def everything(x):
    return minds_dim_orders(x), lacks_kernels(x), differs(x)


@pytest.mark.parametrize("order", ORDERS)
def test_programs_and_files_are_rewritten(order, session_daemon, tmp_path):
    x = ORDERS[order]
    program = exported(everything, x)
    assert_right(neutrond.compile(program).pte, everything, x)
    edge = edge_of(program)
    assert_right(neutrond.compile(edge).pte, everything, x)
    (tmp_path / "in.pte").write_bytes(edge.to_executorch().buffer)
    session_daemon.cli.compile(tmp_path / "in.pte", tmp_path / "out.pte")
    assert_right(tmp_path / "out.pte", everything, x)


def test_an_aten_program_is_rewritten_without_to_edge():
    def tail(x):
        return F.interpolate(x, scale_factor=1.1), F.avg_pool3d(x, 2), x.sort(1)

    result = neutrond.compile(exported(tail))
    assert not any("to_edge" in warning for warning in result.report.warnings)
    assert_right(result.pte, tail)
    assert {node.op for node in result.report.cpu_nodes} >= {"aten::avg_pool3d", "aten::sort"}


@pytest.mark.parametrize(
    "route", [lambda program: neutrond.compile(program).pte, lambda p: by_partitioner(p)[0]]
)
def test_an_even_adaptive_max_pool_runs_on_the_npu(route):
    def tail(x):
        return rounded(F.adaptive_max_pool2d(x, (3, 2)))

    pte = route(exported(tail))
    assert b"max_pool" not in pte
    assert_right(pte, tail)


def test_elementwise_calls_need_no_copies_and_a_chain_needs_two():
    def copies(tail):
        result = neutrond.compile(edge_of(exported(tail, ORDERS["channels-last"])))
        assert_right(result.pte, tail, ORDERS["channels-last"])
        return sum(step.node.endswith(" layout") for step in result.report.message.methods[0].steps)

    assert copies(lambda x: (x.sin() + x) / GAINS.view(4, 1, 1) * 2) == 0
    assert copies(lambda x: x.flip(1).sin().flip(2)) == 2


def test_a_float_convolution_with_quantized_channels_last_weights():
    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("codes", channels_last((IMAGE[:, :, :3, :2] * 30).to(torch.int8)))
            self.register_buffer("scales", torch.tensor([0.01, 0.02]))

        def forward(self, x):
            dequantize = torch.ops.quantized_decomposed.dequantize_per_channel
            return F.conv2d(x.sin(), dequantize(self.codes, self.scales, None, 0, -128, 127, torch.int8))

    x = ORDERS["channels-last"]
    result = neutrond.compile(edge_of(exported(Layer(), x)))
    assert_right(result.pte, Layer(), x)
    assert "dim_order_ops::_clone_dim_order.out" not in result.report.message.cpu_kernels


def test_rewrites_are_bounded(session_daemon, tmp_path):
    calls = (f"%y{i} = aten::cumprod.out(%y{i - 1}, 0, none) : f32[1000000]\n" for i in range(1, 3001))
    model = write_pte(f"%y0 = input f32[1000000]\n{''.join(calls)}return %y3000\n", tmp_path / "model.pte")
    assert (
        "more than 200000 tensors" in session_daemon.cli.compile(model, tmp_path / "out.pte", status=1).stderr
    )


def test_an_input_in_an_order_that_no_kernel_knows():
    class Model(nn.Module):
        def forward(self, x):
            return rounded(x).sin() * x, x.cumsum(2)

    outputs = neutrond.run(neutrond.compile(torch.export.export(Model(), (TRANSPOSED,))), TRANSPOSED)
    assert difference(outputs, list(Model()(TRANSPOSED))) is None


class Accumulator(nn.Module):
    def __init__(self, like):
        super().__init__()
        self.register_buffer("total", torch.zeros_like(like))
        self.register_buffer("recent", torch.zeros_like(like))

    def forward(self, x):
        self.total.add_(rounded(x).cumsum(2))
        self.recent.index_put_([torch.tensor([1])], x[:1].flip(1))
        return self.total + self.recent


@pytest.mark.parametrize("x", [*ORDERS.values(), TRANSPOSED], ids=[*ORDERS, "transposed"])
def test_buffers_that_change_in_place(x):
    edge = edge_of(torch.export.export(Accumulator(x), (x,)))
    live = neutrond.compile(edge)
    passes = [InitializedMutableBufferPass(["total", "recent"])]
    in_place = edge.to_executorch(ExecutorchBackendConfig(run_reinplace_pass=True, passes=passes)).buffer
    assert b"aten::index_put_" in in_place
    for result in (live, neutrond.compile(bytes(in_place))):
        model, method = Accumulator(x), neutrond.load(result)
        for _ in range(2):
            assert difference(method(x), [model(x)]) is None


class Hopeless(nn.Module):
    def forward(self, x):
        return x.sigmoid().erfinv()


def test_a_refusal_names_the_node_and_its_line(session_daemon, tmp_path):
    line = inspect.getsourcelines(Hopeless.forward)[1] + 1
    place = rf"node \w*erfinv\w* \(.*test_routes.py:{line}: return x.sigmoid.*\) calls aten::erfinv.out"

    program = exported(Hopeless())
    for attempt in (
        neutrond.compile,
        neutrond.analyze,
        lambda p: neutrond.compile(edge_of(p)),
        by_partitioner,
    ):
        with pytest.raises(neutrond.ModelError, match=place) as refusal:
            attempt(program)
        assert "erfinv" in refusal.value.node
    neutrond.save(program, tmp_path / "saved.pte")
    assert re.search(place, session_daemon.cli.run("analyze", tmp_path / "saved.pte", status=1).stderr)
    (tmp_path / "in.pte").write_bytes(edge_of(program).to_executorch().buffer)
    outcome = session_daemon.cli.compile(tmp_path / "in.pte", tmp_path / "out.pte", status=1)
    assert "node erfinv_0 calls aten::erfinv.out" in outcome.stderr and not (tmp_path / "out.pte").exists()
    session_daemon.cli.compile(tmp_path / "in.pte", tmp_path / "out.pte", "--extra-kernel=erfinv.out")


@pytest.mark.parametrize("name", ["aten::sort.values", "sort.values", "aten::sort", "sort"])
def test_a_kernel_that_the_firmware_adds_is_called(name, sorting):
    assert "aten::sort.values" in neutrond.analyze(sorting, extra_kernels=[name]).message.cpu_kernels


@pytest.fixture(scope="module")
def sorting():
    return edge_of(exported(lambda x: x.sort(1)))


def test_the_firmwares_release_decides():
    edge = edge_of(exported(lambda x: (torch.bucketize(x, GAINS.abs().cumsum(0)), x.cummin(1))))
    newest = neutrond.analyze(edge, executorch="1.6.0")
    assert {"aten::bucketize.Tensor_out", "aten::cummin.out"} <= set(newest.message.cpu_kernels)
    with pytest.raises(
        neutrond.ModelError, match=r"ExecuTorch 1.5.1 has no such kernel.*ExecuTorch 1.6 can run it"
    ):
        neutrond.analyze(edge, executorch="1.5.1")
    with pytest.warns(UserWarning, match="needs ExecuTorch 1.6 or later for aten::bucketize"):
        assert "aten::cummin.out" not in neutrond.analyze(edge).message.cpu_kernels
    with pytest.raises(neutrond.OptionError, match="names no ExecuTorch release"):
        neutrond.analyze(edge, executorch="newest")
    with pytest.raises(neutrond.OptionError, match="only for an analysis"):
        neutrond.compile(edge, keep_cpu_calls=True)


@pytest.mark.parametrize(
    ("tail", "order", "message"),
    [
        (lambda x: x.flip(-1), "channels-last", "aten::flip.out .* dim orders"),
        (lambda x: x.sort(1), "contiguous", "aten::sort.values .* no such kernel"),
        (lambda x: F.interpolate(x, scale_factor=1.1), "contiguous", "other pixels than PyTorch"),
    ],
)
def test_a_partitioner_refuses_what_only_compile_can_rewrite(tail, order, message):
    program = exported(tail, ORDERS[order])
    with pytest.raises(neutrond.ModelError, match=message):
        by_partitioner(program)
    assert_right(by_partitioner_and_compile(program)[0], tail, ORDERS[order])


def test_a_partitioner_leaves_sound_calls_alone():
    def tail(x):
        return x.sin() * x

    x = ORDERS["channels-last"]
    assert_right(by_partitioner(exported(tail, x))[0], tail, x)


def test_a_partitioner_lets_pass_an_operator_that_is_kept_whole_for_another_backend():
    layer = nn.Linear(8, 3).requires_grad_(False)
    assert_right(through_executorch(exported(layer), [neutrond.Partitioner(), XnnpackPartitioner()]), layer)
