"""Keyword inputs, named outputs, loaders with labels, and files."""

from pathlib import Path
from typing import Any, NamedTuple

import pytest
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import neutrond
from tests.python.models import Function

pytestmark = pytest.mark.usefixtures("server")


class Fusion(nn.Module):
    """Its inputs have one shape, so that only their names tell them apart."""

    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = nn.Linear(4, 3), nn.Linear(4, 3)

    def forward(self, audio: Tensor, unused: Any = None, *, motion: Tensor, gain: float = 1.0) -> Any:
        heard, felt = self.first(audio), self.second(motion)
        return {"scores": heard + gain * felt, "parts": (heard, felt)}


def fusion_samples() -> list[dict[str, Tensor]]:
    return [{"motion": 3 * torch.randn(1, 4), "audio": torch.randn(1, 4)} for _ in range(24)]


def test_names_last_through_the_report_run_and_verify(tmp_path: Path) -> None:
    model, samples = Fusion().eval(), fusion_samples()
    labelled = [sample | {"label": torch.ones(1)} for sample in samples]
    program = neutrond.quantize(model, samples[0], labelled)
    neutrond.save(program, tmp_path / "saved.pte")
    result, from_file = neutrond.compile(program), neutrond.compile(tmp_path / "saved.pte")
    names = ["scores", "parts.0", "parts.1"]
    for report in (result.report.message, from_file.report.message):
        assert [port.name for port in report.methods[0].inputs] == ["audio", "motion"]
        assert [port.name for port in report.methods[0].outputs] == names
        assert [output.name for output in report.accuracy[0].outputs] == names
    verification = neutrond.verify(result, labelled, model=model, min_snr_db=30)
    assert verification.ok and [check.name for check in verification.outputs] == names

    audio, motion = samples[0]["audio"], samples[0]["motion"]
    expected = program.module()(**samples[0])["scores"]
    for compiled in (result, result.pte, from_file.pte):
        method = neutrond.load(compiled)
        for outputs in (
            neutrond.run(compiled, samples[0]),
            method(audio, motion=motion),
            method(audio, motion),
        ):
            assert list(dict(outputs)) == names and outputs["scores"] is outputs[0]
            torch.testing.assert_close(outputs["scores"], expected, atol=0.1, rtol=0)
    with pytest.raises(neutrond.OptionError, match=r"takes the inputs \['audio', 'motion'\], but was given"):
        neutrond.run(result, {"audio": audio, "movement": motion})
    with pytest.raises(KeyError, match="scores"):
        outputs["score"]


def test_a_keyword_may_be_a_number() -> None:
    model, samples = Fusion().eval(), fusion_samples()
    result = neutrond.compile(neutrond.quantize(model, samples[0] | {"gain": 2.0}, samples))
    assert neutrond.verify(result, samples, model=model, min_snr_db=30)


def test_a_sample_cannot_change_a_number() -> None:
    samples = [sample | {"gain": 2.0} for sample in fusion_samples()]
    with pytest.raises(neutrond.OptionError, match=r"gives 2\.0 where the model was exported for 3\.0"):
        neutrond.quantize(Fusion().eval(), samples[0] | {"gain": 3.0}, samples)


def test_keys_that_fit_no_parameter_are_named() -> None:
    model, samples = Fusion().eval(), fusion_samples()
    with pytest.raises(neutrond.OptionError, match=r"keys \['sound'\], which do not fit forward\(audio"):
        neutrond.quantize(model, {"sound": samples[0]["audio"]}, samples)
    with pytest.raises(neutrond.OptionError, match=r"Sample 0 has the keys \['audio'\], but the model takes"):
        neutrond.quantize(model, samples[0], [{"audio": samples[0]["audio"]}])


class Pair(NamedTuple):
    left: Tensor
    right: Tensor


class Batched(Fusion):
    def forward(self, batch: dict[str, Tensor]) -> Pair:  # type: ignore[override]
        return Pair(self.first(batch["audio"]), self.second(batch["motion"]))


def test_a_dictionary_may_be_the_only_argument(tmp_path: Path) -> None:
    model, samples = Batched().eval(), fusion_samples()
    program = neutrond.quantize(model, samples[0], samples)
    neutrond.save(program, tmp_path / "saved.pte")
    assert neutrond.run(neutrond.compile(tmp_path / "saved.pte"), samples[0]).keys() == ["left", "right"]
    result = neutrond.compile(program)
    assert neutrond.verify(result, samples, model=model, min_snr_db=30)
    turned = dict(reversed(samples[0].items()))
    for inputs in (turned, (turned,), {"batch": turned}):
        outputs = neutrond.run(result.pte, inputs)
        torch.testing.assert_close(outputs["right"], model(turned).right, atol=0.1, rtol=0)


def test_training_takes_keywords() -> None:
    model, samples = Fusion().eval(), fusion_samples()
    for is_qat in (False, True):
        prepared = neutrond.prepare(model, samples[0], quantizer=neutrond.Quantizer(is_qat=is_qat))
        for sample in samples:
            prepared(**sample)
        outputs = neutrond.run(neutrond.compile(neutrond.convert(prepared, samples[0])), samples[0])
        torch.testing.assert_close(outputs["scores"], model(**samples[0])["scores"], atol=0.5, rtol=0)


@pytest.mark.parametrize("part", [0, [0], lambda batch: batch[0]])
def test_a_loader_may_have_labels(part: Any) -> None:
    model, data = nn.Linear(4, 3).eval(), torch.randn(24, 4)
    loader = DataLoader(TensorDataset(data, torch.arange(24)), batch_size=5)
    result = neutrond.compile(neutrond.quantize(model, data[:1], loader, inputs=part))
    assert neutrond.verify(result, loader, inputs=part, model=model).samples == 24
    assert neutrond.run(result, {"input": data[:1]})
    with pytest.raises(neutrond.OptionError, match="pass inputs=0"):
        neutrond.quantize(model, data[:1], loader)
    with pytest.raises(neutrond.OptionError, match=r"sample 0 has the parts \[0, 1\]"):
        neutrond.quantize(model, data[:1], loader, inputs="image")


def test_pt2_files_are_quantized_and_compiled(tmp_path: Path) -> None:
    model, samples = Fusion().eval(), fusion_samples()
    path = tmp_path / "float.pt2"
    torch.export.save(
        torch.export.export(model, (samples[0]["audio"],), {"motion": samples[0]["motion"]}), path
    )
    with pytest.raises(neutrond.ModelError, match="not quantized"):
        neutrond.compile(path)
    assert neutrond.quantize(path, samples[0], samples)
    torch.export.save(neutrond.quantize(str(path), None, samples), tmp_path / "int8.pt2")
    result = neutrond.compile(tmp_path / "int8.pt2")
    assert result.report.message.label == "int8.pt2" and result.report.accuracy
    assert neutrond.verify(result, samples, model=model, min_snr_db=30)
    assert neutrond.verify(result.pte, samples, model=path, quantized=tmp_path / "int8.pt2", min_snr_db=30)
    neutrond.save(tmp_path / "int8.pt2", tmp_path / "int8.pte")
    assert neutrond.analyze(tmp_path / "int8.pte").accuracy
    with pytest.raises(neutrond.OptionError, match=r"The example is torch.float32 \[1, 5\]"):
        neutrond.quantize(path, samples[0] | {"audio": torch.ones(1, 5)}, samples)

    path.write_bytes(path.read_bytes()[:-100])
    torch.save(model.state_dict(), tmp_path / "weights.pt2")
    for wrong in (path, tmp_path / "weights.pt2"):
        with pytest.raises(neutrond.ModelError, match=r"not a whole \.pt2 file.*torch\.export\.save"):
            neutrond.quantize(wrong, None, samples)


@pytest.mark.parametrize(
    ("name", "start", "advice"),
    [
        ("model.onnx", b"\x08\x0a\x12\x07pytorch", r"onnx2torch\.convert\(path\)\.eval\(\)"),
        ("model.tflite", b"\x1c\0\0\0TFL3", "neutron-converter takes an int8 one"),
    ],
)
def test_other_formats_get_their_next_step(name: str, start: bytes, advice: str, tmp_path: Path) -> None:
    (tmp_path / name).write_bytes(start + bytes(64))
    with pytest.raises(neutrond.ModelError, match=advice):
        neutrond.quantize(tmp_path / name, None, [])
    with pytest.raises(neutrond.ModelError, match=advice):
        neutrond.compile(tmp_path / name)


def test_the_advice_for_stft_works() -> None:
    torch.manual_seed(0)
    window, samples = torch.hann_window(32), list(torch.randn(24, 1, 160))

    def power(audio: Tensor) -> Tensor:
        return torch.stft(audio, 32, 16, window=window, center=False, return_complex=True).abs() ** 2

    original = Function(power).eval()
    with pytest.raises(
        neutrond.ModelError, match=r"Node stft: .*replace torch\.stft with a convolution"
    ) as caught:
        neutrond.quantize(original, samples[0], samples)
    once, _, each_call = str(caught.value).partition("the NPU runs: ")[2].partition(", once, and then ")
    names: dict[str, Any] = {"torch": torch, "F": nn.functional, "window": window, "hop_length": 16}
    exec(once, names)

    def advised(audio: Tensor) -> Any:
        exec(each_call.removesuffix("."), found := names | {"audio": audio})
        return found["real"] ** 2 + found["imag"] ** 2

    torch.testing.assert_close(advised(samples[0]), power(samples[0]), atol=1e-3, rtol=1e-4)
    program = neutrond.quantize(Function(advised).eval(), samples[0], samples)
    result = neutrond.compile(program, require_full_npu=True)
    assert neutrond.verify(result, samples, model=original, min_snr_db=20)
