"""uint8 and int16 inputs, and inputs with pinned parameters, in ExecuTorch's runtime."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch
from torch import Tensor, nn

import neutrond
from neutrond import _pte
from tests.python.models import Function

pytestmark = pytest.mark.usefixtures("server")

MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
CHW, HWC = (1, 3, 8, 10), (1, 8, 10, 3)


def normalized(x: Tensor) -> Tensor:
    return (x - MEAN[:, None, None]) / STD[:, None, None]


def camera(prepare: Callable[[Tensor], Tensor], padding: int) -> nn.Module:
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(3, 8, 3, padding=padding), nn.ReLU(), nn.Flatten(), nn.LazyLinear(5))
    layers(torch.zeros(CHW))
    return Function(lambda f, x: f(prepare(x)), layers).eval()


def pictures(shape: tuple[int, ...]) -> list[Tensor]:
    return list(torch.randint(256, (24, *shape), dtype=torch.uint8))


def kernels_before_the_npu(result: neutrond.Result) -> list[str]:
    method = _pte.outline(result.pte)["forward"]
    (call,) = method.delegate_calls
    return [name.partition("::")[2] for name in method.kernels[: call.instruction] if "view" not in name]


def npu_operators(result: neutrond.Result) -> list[str]:
    return [entry.name for entry in result.report.partitions[0].operators if entry.name != "RESHAPE"]


@pytest.mark.parametrize(
    ("prepare", "shape", "padding", "first"),
    [
        (lambda x: x.float() / 255, CHW, 1, "CONV_2D"),
        (lambda x: normalized(x / 255), CHW, 0, "CONV_2D"),
        # Padding is 0 after the offsets, so they stay a step of their own.
        (lambda x: normalized(x.to(torch.float32) / 255), CHW, 1, "DEPTHWISE_CONV_2D"),
        (lambda x: x.permute(0, 3, 1, 2).float() / 127.5 - 1, HWC, 1, "DEPTHWISE_CONV_2D"),
        (lambda x: normalized((x / 255).permute(0, 3, 1, 2)), HWC, 1, "DEPTHWISE_CONV_2D"),
        (lambda x: ((x * (1 / 255) - MEAN) / STD).permute(0, 3, 1, 2), HWC, 1, "DEPTHWISE_CONV_2D"),
        (lambda x: (x.permute(2, 0, 1)[None].int() - 128) / 128, HWC[1:], 0, "CONV_2D"),
        (lambda x: (255 - x.detach()) / 255, CHW, 0, "CONV_2D"),
        # Another order of channels costs nothing. A rotation is not its own inverse.
        (lambda x: normalized(x.flip(1) / 255), CHW, 0, "CONV_2D"),
        (lambda x: normalized(x[..., [1, 2, 0]].permute(0, 3, 1, 2) / 255), HWC, 1, "DEPTHWISE_CONV_2D"),
        (lambda x: normalized(x / 255).index_select(1, torch.tensor([2, 0, 1])), CHW, 0, "CONV_2D"),
    ],
)
def test_bytes_reach_the_npu_as_they_are(
    prepare: Callable[[Tensor], Tensor], shape: tuple[int, ...], padding: int, first: str
) -> None:
    model, samples = camera(prepare, padding), pictures(shape)
    result = neutrond.compile(neutrond.quantize(model, samples[0], samples), require_full_npu=True)
    assert kernels_before_the_npu(result) == ["bitwise_xor"]
    operators = npu_operators(result)
    assert next(name for name in operators if name not in ("TRANSPOSE", "PADV2")) == first
    assert "MUL" not in operators and "ADD" not in operators
    assert shape == CHW or not result.report.partitions[0].transposed_bytes
    assert neutrond.verify(result, pictures(shape), model=model, min_snr_db=30)


@pytest.mark.parametrize(
    ("prepare", "shape"),
    [
        (lambda x: x[:, [2, 1, 0]], (1, 4, 8, 10)),
        (lambda x: torch.cat(x.chunk(3, 1)[::-1], 1), CHW),
        (lambda x: torch.stack(x.unbind(-1), 1), HWC),
        (lambda x: nn.functional.pad(x, (0, 0, 1, 1), value=114), (1, 3, 6, 10)),
        (lambda x: nn.functional.interpolate(x, scale_factor=2), (1, 3, 4, 5)),
    ],
)
def test_bytes_may_be_moved_before_their_cast(prepare: Callable[[Tensor], Tensor], shape: Any) -> None:
    model, samples = camera(lambda x: prepare(x) / 255, 1), pictures(shape)
    result = neutrond.compile(neutrond.quantize(model, samples[0], samples), require_full_npu=True)
    assert kernels_before_the_npu(result) == ["bitwise_xor"]
    assert neutrond.verify(result, pictures(shape), model=model, min_snr_db=30)


def test_training_keeps_the_bytes() -> None:
    model, samples = camera(lambda x: normalized(x / 255), 1), pictures(CHW)
    quantizer = neutrond.Quantizer(is_qat=True)
    prepared = neutrond.prepare(model, samples[0], quantizer=quantizer, calibration=samples)
    prepared(samples[0]).sum().backward()
    result = neutrond.compile(neutrond.convert(prepared, samples[0]), require_full_npu=True)
    assert kernels_before_the_npu(result) == ["bitwise_xor"]
    assert neutrond.verify(result, pictures(CHW), model=model, min_snr_db=30)


@pytest.mark.parametrize("way", ["option", "strides", "file"])
def test_channels_last_bytes_are_never_transposed(way: str, tmp_path: Path) -> None:
    model, samples = camera(lambda x: normalized(x / 255), 1), pictures(CHW)
    example = samples[0].contiguous(memory_format=torch.channels_last) if way == "strides" else samples[0]
    program: Any = neutrond.quantize(model, example, samples)
    quantized = program
    if way == "file":
        neutrond.save(program, program := tmp_path / "saved.pte")
    result = neutrond.compile(program, channels_last_inputs=way != "strides")
    assert list(result.report.message.methods[0].inputs[0].type.dim_order) == [0, 2, 3, 1]
    assert kernels_before_the_npu(result) == ["bitwise_xor"]
    assert not result.report.partitions[0].transposed_bytes and not result.report.warnings
    assert neutrond.verify(result, samples, model=model, quantized=quantized, min_snr_db=30)


def test_a_picture_is_in_the_arena_once_unless_it_is_read_again() -> None:
    samples = pictures(CHW)
    once = camera(lambda x: x / 255, 1)
    again = Function(lambda f, x: (f(x), x.flatten().flip(0)), once).eval()
    for model, copies in ((once, 1), (again, 2)):
        result = neutrond.compile(neutrond.quantize(model, samples[0], samples))
        assert result.report.message.memory.method_pool.bytes // samples[0].numel() == copies
        assert neutrond.verify(result, samples, model=model, min_snr_db=30)


def test_arithmetic_that_wraps_around_is_left_to_do_so() -> None:
    model, samples = camera(lambda x: (x - 128).float() / 128, 1), pictures(CHW)
    result = neutrond.compile(neutrond.quantize(model, samples[0], samples))
    assert neutrond.verify(result, samples, model=model, min_snr_db=30)


@pytest.mark.parametrize(("centre", "size"), [(0, 20), (0, 900), (2048, 500), (0, 20000)])
def test_int16_takes_steps_that_suit_its_loudness(centre: int, size: int) -> None:
    torch.manual_seed(0)
    model = Function(lambda f, x: f((x[:, None] - 0.0 - centre) / 32768), nn.Conv1d(1, 8, 16, 8, bias=False))
    samples = list((torch.randn(40, 1, 160) * size + centre).clamp(-32768, 32767).short())
    result = neutrond.compile(neutrond.quantize(model.eval(), samples[0], samples), require_full_npu=True)
    assert set(kernels_before_the_npu(result)) <= {"clamp", "add", "div", "_to_dim_order_copy"}
    assert neutrond.verify(result, samples, model=model, min_snr_db=30)


@pytest.mark.parametrize("pin", [(256, 0), (256, -128), (256, 127), (255, -1), (7, -100), (2, 0), (1, 5)])
def test_every_int16_goes_to_the_nearest_step(pin: tuple[int, int]) -> None:
    every = torch.arange(-32768, 32768).short()[None, None]
    model = Function(lambda x: nn.functional.max_pool1d(x.float().repeat_interleave(2, -1), 2)).eval()
    with pytest.warns(UserWarning, match="only 1 sample"):
        program = neutrond.quantize(model, every, [every], input_quantization={0: pin}, min_snr_db=None)
    scale, zero_point = pin
    steps = (every.double() / scale + 0.5).floor().clamp(-128 - zero_point, 127 - zero_point)
    assert torch.equal(neutrond.run(neutrond.compile(program), every)[0], steps.float() * scale)


def test_a_pinned_input_has_those_parameters() -> None:
    """Also beside larger values in a concatenation, and for a reader that stays in float."""
    torch.manual_seed(0)
    model = Function(lambda f, x, y: (f(torch.cat([x, y], 1)), x.sin()), nn.Linear(8, 3)).eval()
    samples = list(zip(torch.rand(30, 1, 4) / 2, torch.randn(30, 1, 4), strict=True))
    program = neutrond.quantize(model, samples[0], samples, input_quantization={0: (1 / 255, -128)})
    result = neutrond.compile(program, int8_inputs=True)
    port = result.report.message.methods[0].inputs[0]
    assert (port.type.dtype, port.quantization.zero_point) == ("i8", -128)
    assert port.quantization.scale == pytest.approx(1 / 255)
    assert neutrond.verify(result, samples, model=model, min_snr_db=30)


@pytest.mark.parametrize(
    ("dtype", "pin", "message"),
    [
        (torch.float32, (0, 0), "positive scale"),
        (torch.float32, (0.1, 128), "from -128 to 127"),
        (torch.float32, 0.1, "positive scale"),
        (torch.uint8, (1 / 255, 0), r"exactly, with \(1, -128\)"),
        (torch.int16, (1 / 128, 0), "a whole number up to 256"),
        (torch.int64, (1, 0), "Only a float32, uint8 or int16"),
    ],
)
def test_a_wrong_pin_is_named(dtype: torch.dtype, pin: Any, message: str) -> None:
    model, example = (
        Function(lambda f, x: f(x.float()), nn.Linear(4, 2)).eval(),
        torch.ones(1, 4, dtype=dtype),
    )
    with pytest.raises(neutrond.OptionError, match=message):
        neutrond.quantize(model, example, [example], input_quantization={0: pin})
