"""Streaming models: state that the caller feeds back, and buffers that the model updates."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

import neutrond
from neutrond import _pte
from tests.python.models import Function, signal_to_noise

pytestmark = pytest.mark.usefixtures("server")

FEATURES, WIDTH = 10, 16


class Streaming(nn.Module):
    def __init__(self, kind: type[nn.RNNBase], layers: int = 1) -> None:
        super().__init__()
        self.recurrent, self.head = kind(FEATURES, WIDTH, layers, batch_first=True), nn.Linear(WIDTH, 4)

    def forward(self, frame: Tensor, hidden: Any) -> tuple[Tensor, Any]:
        features, hidden = self.recurrent(frame, hidden)
        return self.head(features[:, -1]), hidden


def streaming(kind: type[nn.RNNBase], layers: int = 1) -> tuple[nn.Module, Any]:
    torch.manual_seed(0)
    zeros = torch.zeros(layers, 1, WIDTH)
    return Streaming(kind, layers).eval(), (zeros, zeros.clone()) if kind is nn.LSTM else zeros


def sequences(start: Any, count: int, length: int, shape: tuple[int, ...] = (1, 1, FEATURES)) -> list[Any]:
    return [[(frame, start) for frame in torch.randn(length, *shape)] for _ in range(count)]


def decibels_of_the_loop(model: nn.Module, result: neutrond.Result, steps: list[Any]) -> float:
    """As firmware runs it: the state's bytes are copied back, and never converted."""
    method, hidden, expected, actual = neutrond.load(result), steps[0][1], [], []
    state = [
        torch.full(list(port.type.shape), port.quantization.zero_point, dtype=torch.int8)
        for port in result.report.message.methods[0].inputs[1:]
    ]
    for frame, _ in steps:
        with torch.no_grad():
            exact, hidden = model(frame, hidden)
        rough, *state = method(frame, *state)
        assert {tensor.dtype for tensor in state} == {torch.int8}
        expected.append(exact)
        actual.append(rough)
    return signal_to_noise(torch.stack(expected), torch.stack(actual))


def assert_state_overlaps_no_port(result: neutrond.Result, feedback: dict[int, int]) -> None:
    method = _pte.outline(result.pte)["forward"]

    def bytes_of(tensor: Any) -> set[int]:
        size = tensor.elements * (4 if tensor.scalar_type == 6 else 1)
        return set(range(tensor.place[1], tensor.place[1] + size))

    for (i, given), (j, returned) in itertools.product(enumerate(method.inputs), enumerate(method.outputs)):
        if i in feedback or j in feedback.values():
            assert bytes_of(given).isdisjoint(bytes_of(returned)), (i, j)


@pytest.mark.parametrize(("kind", "layers"), [(nn.GRU, 1), (nn.LSTM, 1), (nn.RNN, 1), (nn.LSTM, 2)])
def test_200_steps_with_int8_state_stay_close_to_float(kind: type[nn.RNNBase], layers: int) -> None:
    model, start = streaming(kind, layers)
    data = sequences(start, 6, 30)
    result = neutrond.compile(neutrond.quantize(model, data[0][0], data, state={1: 1}))
    ports = result.report.message.methods[0]
    feedback = {i: i for i in range(1, len(ports.inputs))}
    assert [port.type.dtype for port in ports.inputs] == ["f32"] + ["i8"] * len(feedback)
    for position in feedback:
        assert ports.inputs[position].fed_by == position
        assert ports.inputs[position].quantization == ports.outputs[position].quantization
    assert len(result.report.partitions) == 1 and not result.report.cpu_nodes
    assert_state_overlaps_no_port(result, feedback)

    (steps,) = sequences(start, 1, 200)
    measured = decibels_of_the_loop(model, result, steps)
    assert measured >= 20
    verification = neutrond.verify(result, [steps], model=model)
    assert verification.ok and verification.samples == 200
    assert verification.outputs[0].to_float
    assert verification.outputs[0].to_float.snr_db == pytest.approx(measured, abs=0.01)


def leaky_sum() -> nn.Module:
    """Its state ends up at ten times what one step from zeros gives."""
    return Function(lambda f, x, h: (f(h := 0.9 * h + x.abs()), h), nn.Linear(4, 2)).eval()


def test_calibration_runs_the_loop_and_takes_only_the_first_state() -> None:
    torch.manual_seed(0)
    model, start = leaky_sum(), torch.zeros(1, 4)
    # Three sequences side by side, from a generator.
    frames = torch.randn(2, 40, 3, 4)
    data = (((x, None if i else start.expand(3, 4)) for i, x in enumerate(own)) for own in frames)
    result = neutrond.compile(neutrond.quantize(model, (frames[0, 0, :1], start), data, state={1: -1}))
    assert result.report.message.methods[0].inputs[1].quantization.scale * 255 > 10
    assert decibels_of_the_loop(model, result, sequences(start, 1, 100, (1, 4))[0]) > 25


def test_the_check_sees_errors_that_build_up() -> None:
    """Each step adds less than half a step of int8, so the stored sum never moves."""
    model = Function(lambda x, h: (h + x, h + x)).eval()
    data = [[(torch.rand(1, 4), torch.zeros(1, 4)) for _ in range(1500)]]
    with pytest.raises(neutrond.AccuracyError):
        neutrond.quantize(model, data[0][0], data, state={1: 1})


def test_state_that_is_still_growing_is_checked_on_a_longer_run() -> None:
    torch.manual_seed(0)
    model = Function(lambda f, x, h, n: (f(h := h / 2 + x), h, n + 1), nn.Linear(4, 2)).eval()
    data = [[(x, torch.zeros(1, 4), torch.zeros(1)) for x in torch.randn(30, 1, 4)]]
    with (
        pytest.warns(UserWarning, match="still growing .* at 29,") as caught,
        pytest.raises(neutrond.AccuracyError),
    ):
        neutrond.quantize(model, data[0][0], data, state={1: 1, 2: 2})
    assert sum("still growing" in str(warning.message) for warning in caught) == 1


def test_the_model_may_update_its_state_in_place() -> None:
    torch.manual_seed(0)
    model = Function(lambda f, x, h: (f(h.mul_(0.5).add_(x)), h), nn.Linear(4, 2)).eval()
    data = sequences(torch.zeros(1, 4), 2, 30, (1, 4))
    result = neutrond.compile(neutrond.quantize(model, data[0][0], data, state={1: 1}), require_full_npu=True)
    assert not data[0][0][1].any()
    assert decibels_of_the_loop(model, result, data[0]) > 25


def test_later_steps_may_leave_the_state_out() -> None:
    model, start = streaming(nn.LSTM)
    data = sequences(start, 2, 10)
    short = [[steps[0], *(frame for frame, _ in steps[1:])] for steps in data]
    programs = [neutrond.quantize(model, data[0][0], given, state={1: 1}) for given in (data, short)]
    assert neutrond.compile(programs[0]).pte == neutrond.compile(programs[1]).pte


def test_state_that_only_moves_is_copied() -> None:
    torch.manual_seed(0)
    model = Function(lambda f, x, a, b: (f(torch.cat([x, a, b], 1)), x, a), nn.Linear(12, 2)).eval()
    start = torch.zeros(1, 4)
    data = [[(x, start, start) for x in torch.randn(40, 1, 4)]]
    program = neutrond.quantize(model, data[0][0], data, state={1: 1, 2: 2})
    for options in ({}, {"int8_inputs": True, "int8_outputs": True}):
        result = neutrond.compile(program, **options)
        assert_state_overlaps_no_port(result, {1: 1, 2: 2})
        assert neutrond.verify(result, data, model=model, min_snr_db=30)


@pytest.mark.parametrize("option", ["channels_last_inputs", "channels_last_outputs"])
def test_image_state_has_one_layout(option: str) -> None:
    torch.manual_seed(0)
    body: Callable[..., Any] = lambda f, x, h: (h := f(torch.cat([x, h], 1)).tanh(), h)  # noqa: E731
    model = Function(body, nn.Conv2d(5, 3, 3, padding=1)).eval()
    data = sequences(torch.zeros(1, 3, 4, 6), 2, 10, (1, 2, 4, 6))
    result = neutrond.compile(neutrond.quantize(model, data[0][0], data, state={1: 1}), **{option: True})
    ports = result.report.message.methods[0]
    assert ports.inputs[1].type == ports.outputs[1].type and ports.outputs[0].type.dtype == "f32"
    assert neutrond.verify(result, data, model=model, min_snr_db=25)


def test_state_lasts_through_files(tmp_path: Path) -> None:
    model, start = streaming(nn.LSTM)
    data = sequences(start, 2, 10)
    program = neutrond.quantize(model, data[0][0], data, state={"hidden": 1})
    neutrond.save(program, tmp_path / "saved.pte")
    torch.export.save(program, tmp_path / "saved.pt2")
    for name in ("saved.pte", "saved.pt2"):
        result = neutrond.compile(tmp_path / name, toolchain="reference")
        ports = result.report.message.methods[0].inputs
        assert [(p.name, p.type.dtype, p.fed_by) for p in ports[1:]] == [
            ("hidden.0", "i8", 1),
            ("hidden.1", "i8", 2),
        ]
        result.save(tmp_path / "model.pte")
        assert neutrond.verify(tmp_path / "model.pte", data, model=model, quantized=program, min_snr_db=20)
        # A float state starts the loop.
        assert neutrond.run(tmp_path / "model.pte", data[0][0])[2].dtype == torch.int8


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"memory": 1}, "no input 'memory'. Its inputs are: 'frame', 'hidden.0', 'hidden.1'"),
        ({1: 7}, "no output 7"),
        ({1: 0}, "hold 2 and 1 tensors"),
        ({0: 0}, r"torch.float32 \[1, 1, 10\], from output 0, which is torch.float32 \[1, 4\]"),
        ({1: 1, "hidden": 1}, "twice"),
        ([1], "maps an input's position or name"),
    ],
)
def test_wrong_state_is_named(state: Any, message: str) -> None:
    model, start = streaming(nn.LSTM)
    data = sequences(start, 1, 2)
    with pytest.raises(neutrond.OptionError, match=message):
        neutrond.quantize(model, data[0][0], data, state=state)


def test_steps_that_are_not_in_sequences_are_refused() -> None:
    model, start = streaming(nn.GRU)
    (steps,) = sequences(start, 1, 2)
    with pytest.raises(neutrond.OptionError, match="each item is a sequence of steps"):
        neutrond.quantize(model, steps[0], steps, state={1: 1})


class Buffered(nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind, self.cell, self.filter = kind, nn.GRUCell(4, 6), nn.Conv1d(4, 3, 3)
        self.hidden, self.past = nn.Buffer(torch.full((1, 6), 0.25)), nn.Buffer(torch.zeros(1, 4, 2))
        self.count = nn.Buffer(torch.zeros(1))

    def forward(self, x: Tensor) -> Any:
        if self.kind == "cell":
            self.hidden.copy_(self.cell(x[..., 0], self.hidden))
            return self.hidden
        result = self.filter(torch.cat([self.past, x], 2))
        self.past.copy_(x[..., -2:])
        if self.kind == "counter":
            self.count.copy_(self.count.floor() + 1)
            return result, self.count.long()
        return result


@pytest.mark.parametrize(
    ("kind", "types"),
    [
        ("cell", {"hidden": torch.int8}),
        ("filter", {"past": torch.int8}),
        ("counter", {"past": torch.int8, "count": torch.float32}),
    ],
)
def test_buffers_that_the_npu_reads_are_int8(
    kind: str, types: dict[str, torch.dtype], tmp_path: Path
) -> None:
    torch.manual_seed(0)
    model, samples = Buffered(kind).eval(), torch.randn(100, 1, 4, 5)
    program = neutrond.quantize(model, samples[0], list(samples))
    assert {name: program.state_dict[name].dtype for name in types} == types
    result = neutrond.compile(program)
    # The input is quantized and the output dequantized. The state needs neither.
    kernels = _pte.outline(result.pte)["forward"].kernels
    assert sum("quantize" in kernel for kernel in kernels) == 2, kernels
    assert neutrond.verify(result, list(samples), model=model, min_snr_db=30)
    neutrond.save(program, tmp_path / "saved.pte")
    saved, live = neutrond.load(neutrond.compile(tmp_path / "saved.pte")), neutrond.load(result)
    for sample in samples[:3]:
        assert all(map(torch.equal, pytree.tree_leaves(list(saved(sample))), live(sample)))
